"""Whether messages can be scored."""

import numpy as np

from monitors.alert import Excess
from monitors.baseline.baseline import Run
from monitors.events import OTHER_WIDTH
from monitors.incidents.incident import Incident
from monitors.incidents.watch import Watch
from monitors.incidents.wording import MOST_NAMED, Facts, Sentence
from monitors.ledger import Finding
from monitors.saved import keys
from monitors.statistics.charts import BLANK, large_rate, rate_charts
from monitors.statistics.rows import Bins, Bools, Floats, Rows
from monitors.words import percent

ODDS = (3.0, 30.0)


class InvalidRate(Watch):
    name = kind = "invalid_rate"
    saved = Watch.saved | keys("last_message")
    charts = len(ODDS)
    recovered = "messages can be scored again"
    dispersion = 1
    last_message = [-1, -1]  # noqa: RUF012 (partition and offset; replaced, never changed)

    def update(self, run: Run) -> list[Finding]:
        return self.judge(run, self._symbols(run.rows)).found if self.whole else []

    def tune(self) -> None:
        self.whole = rate_charts(self.rules.max_invalid_rate, ODDS, self.patience, 1)
        self.large = large_rate(self.rules.max_invalid_rate, 0.1)

    def suspects(self, rows: Rows, incident: Incident) -> Bools:
        return rows.invalid

    def badness(self, rows: Rows) -> Floats:
        return np.zeros(len(rows))

    def version(self, incident: Incident) -> str:
        return ""

    def causes(self, incident: Incident) -> Facts:
        counts, names = incident.tally.counts, self.baseline.reasons.names
        found = incident.tally.labels.tolist()
        ranked = sorted((-count, names[code] or "unknown") for code, count in enumerate(found) if count)
        reasons = [
            Excess(name=name, share=round(-count / sum(found), 3)) for count, name in ranked[:MOST_NAMED]
        ]
        return {"affected_share": round(counts.invalid / int(counts.events.sum()), 3), "reasons": reasons}

    def describe(self, facts: Facts, incident: Incident) -> Sentence:
        reason, advice = facts["reasons"][0].name, "check the examples and their producer"
        if reason == OTHER_WIDTH:
            advice = "rebaseline if the number of classes was meant to change"
        trouble = f"{percent(facts['affected_share'])} of messages could not be scored"
        return Sentence(trouble, f"mostly as {reason}", advice)

    def _symbols(self, rows: Rows) -> Bins:
        """One message counts once, however many invalid events it holds."""
        symbols: Bins = rows.invalid.view(np.uint8)
        at = np.flatnonzero(symbols)
        if len(at):
            messages = np.stack((rows.partition[at], rows.offset[at]), axis=1)
            symbols[at[(messages == np.vstack((self.last_message, messages[:-1]))).all(axis=1)]] = BLANK
            self.last_message = messages[-1].tolist()
        return symbols
