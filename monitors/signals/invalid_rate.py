"""Whether messages can be scored."""

from dataclasses import replace

import numpy as np

from monitors.alert import Excess
from monitors.baseline.baseline import Baseline, Run
from monitors.baseline.recent import RecentRows
from monitors.events import OTHER_WIDTH
from monitors.incidents.incident import Incident
from monitors.incidents.watch import Watch
from monitors.incidents.wording import MOST_NAMED, Facts, Sentence
from monitors.ledger import Finding, Ledger
from monitors.saved import keys
from monitors.settings import Rules
from monitors.statistics.charts import large_rate, rate_charts
from monitors.statistics.ranks import noise_at
from monitors.statistics.rows import Bools, Floats, Rows
from monitors.words import percent

ODDS = (3.0, 30.0)


class InvalidRate(Watch):
    name = kind = "invalid_rate"
    saved = Watch.saved | keys("recent")
    charts = len(ODDS)
    recovered = "messages can be scored again"
    dispersion = 1

    def __init__(self, rules: Rules, baseline: Baseline, ledger: Ledger) -> None:
        super().__init__(rules, baseline, ledger)
        self.recent = RecentRows()

    def update(self, run: Run) -> list[Finding]:
        if not self.whole or not len(rows := _one_of_each_message(run)):
            return []
        found = self.judge(replace(run, rows=rows), rows.invalid.view(np.uint8)).found
        if self.whole_sums.sums.any():
            self.recent.add(rows)
        else:  # no onset can lie among them
            self.recent = RecentRows()
        return found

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


def _one_of_each_message(run: Run) -> Rows:
    """A message counts once, however many events it holds: by one of them, chosen at random."""
    rows, sizes = run.rows, run.events.batch_size
    if sizes is None:
        return rows
    return rows[rows.row == noise_at(rows.position - rows.row).astype(np.int64) % sizes.clip(1)]
