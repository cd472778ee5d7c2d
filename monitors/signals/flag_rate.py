"""Whether more events are flagged than `max_flag_rate` allows."""

import numpy as np

from monitors.baseline.baseline import Run
from monitors.baseline.copies import Repeat
from monitors.incidents.incident import Incident
from monitors.incidents.watch import Watch
from monitors.incidents.wording import Facts, Sentence
from monitors.ledger import Finding
from monitors.statistics.charts import BLANK, coarse, large_rate, rate_charts
from monitors.statistics.ranks import NO_BIN
from monitors.words import percent

ODDS = (1.3, 4.0)


class FlagRate(Watch):
    name = kind = "flag_rate"
    charts = len(ODDS)
    recovered = "the flag rate is back under its limit"

    def update(self, run: Run) -> list[Finding]:
        if not self.whole:
            return []
        rows = run.rows
        counts = rows.judged & ((rows.bin != NO_BIN) | (run.repeat == Repeat.UNKNOWN.value))
        return self.judge(run, np.where(counts, rows.flagged, BLANK).astype(np.uint8)).found

    def tune(self) -> None:
        self.whole = rate_charts(self.rules.max_flag_rate, ODDS, self.patience, coarse(self.dispersion))
        self.large = large_rate(self.rules.max_flag_rate, self.rules.critical_share)

    def describe(self, facts: Facts, incident: Incident) -> Sentence:
        trouble = f"the flag rate has been above its limit of {percent(self.rules.max_flag_rate or 0)}"
        return Sentence(
            trouble, f"with {percent(facts['flag_rate'])} of events flagged", "check the examples"
        )
