"""Whether one score repeats for longer than ties and retries explain."""

import numpy as np

from monitors.baseline.baseline import Run
from monitors.incidents.incident import Incident
from monitors.incidents.watch import SEGMENT_PATIENCE, Watch
from monitors.incidents.wording import Facts, Sentence
from monitors.ledger import Finding
from monitors.statistics.charts import Charts, coarse, stuck_table
from monitors.statistics.rows import Bools, Floats, Rows


class Stuck(Watch):
    name = kind = "stuck"
    recovered = "outputs vary again"

    def update(self, run: Run) -> list[Finding]:
        if not (run.count or self.open):
            return []
        work = self.judge(run, run.repeat)
        run.troubled |= work.claimed
        return work.found

    def tune(self) -> None:
        self.whole = self._charts(self.patience)
        if self.baseline.segmented:
            self.own = self._charts(SEGMENT_PATIENCE * self.patience)

    def suspects(self, rows: Rows, incident: Incident) -> Bools:
        return ~rows.invalid

    def badness(self, rows: Rows) -> Floats:
        return np.zeros(len(rows))

    def describe(self, facts: Facts, incident: Incident) -> Sentence:
        figures = f"repeating scores such as {facts['examples'][0].score:.4g}"
        return Sentence("outputs have been stuck", figures, "check for a frozen input, cache or model")

    def _charts(self, patience: float) -> Charts:
        ties = np.ceil(self.baseline.references.tie_share.clip(0.5) * 200) / 200
        burst = coarse(self.baseline.traffic.session)
        return Charts.of(ties, lambda slot: stuck_table(ties[slot], patience=patience, burst=burst))
