"""Whether actuals keep coming, name known classes and find their predictions.

Without them a broken model would look healthy, so each failure raises an `actuals` incident.
"""

from operator import add

import numpy as np

from monitors.actuals.figures import ActualCounts
from monitors.ledger import Finding, Moment
from monitors.saved import Saved, keys
from monitors.settings import Rules
from monitors.signals.accuracy.classes import KnownClasses
from monitors.signals.accuracy.flow import Flow
from monitors.signals.accuracy.join import Arrivals
from monitors.statistics.rows import Ints
from monitors.words import duration, percent

KINDS = RECEIVED, SOUGHT, MATCHED, REPEATED, UNMATCHED, UNKNOWN_CLASS, UNREADABLE = range(7)
BATCH = 100  # actuals that are judged together
FEWEST_MATCHES = 0.03  # the share that is expected to match, until the usual one is known
BAD_SHARE, GOOD_SHARE = 0.1, 0.03  # of them, unreadable or unknown, to raise the incident and to end it


class Supply(Saved):
    name = "actuals"  # the key and the kind of its incident
    saved = keys("totals", "unchecked", "marks", "troubles", "usual", "tested_at", "doubted_at", "flow")

    def __init__(self, rules: Rules, classes: KnownClasses) -> None:
        self._join, self._classes, self.flow = rules.actuals, classes, Flow(rules)
        self.totals, self.unchecked = [0] * len(KINDS), [0] * len(KINDS)  # up to the last check, and since
        self.marks: dict[str, list[int]] = {}  # for each test, the totals when it was last made
        self.troubles: dict[str, str] = {}  # by test, what is wrong
        self.usual = [0, 0]  # actuals found, and sought, while all was well
        self.tested_at = 0  # events seen at the last test of that
        self.doubted_at: int | None = None  # the unmatched total when too few were first seen to match

    def by_check(self, checks: Ints, arrivals: Arrivals, *, unknown_class: Ints) -> list[list[int]]:
        """The counts, by kind, to hand to the check at each of these turns. It keeps those after the last."""
        kinds = (
            *(arrivals.received, arrivals.sought, arrivals.matched, arrivals.repeated),
            *(arrivals.unmatched, unknown_class, arrivals.unreadable),
        )
        counts = np.array(
            [np.bincount(checks.searchsorted(turns), minlength=len(checks) + 1) for turns in kinds]
        )
        counts[:, 0] += self.unchecked
        checked: list[list[int]] = counts.T.tolist()
        self.unchecked = checked.pop()
        return checked

    def check(self, counts: list[int], at: Moment) -> list[Finding]:
        was_troubled, self.totals = bool(self.troubles), list(map(add, self.totals, counts))
        if trouble := self.flow.check(counts[RECEIVED], at):
            self.troubles["stopped"] = trouble
        elif counts[RECEIVED]:
            self.troubles.pop("stopped", None)
        self._check_classes(at)
        if self._join:
            self._check_matches(at)
        if bool(self.troubles) == was_troubled:
            return []
        if was_troubled:
            return [Finding(self.name, "resolved", at, "actuals are being matched to predictions again")]
        detail = f"a fall in accuracy could be missed, since {next(iter(self.troubles.values()))}"
        return [Finding(self.name, "firing", at, detail, {"kind": self.name, "severity": "warning"})]

    def figures(self, waiting: int, share_kept: float) -> ActualCounts:
        totals = list(map(add, self.totals, self.unchecked))
        return ActualCounts(
            received=totals[RECEIVED],
            matched=totals[MATCHED],
            repeated=totals[REPEATED],
            unmatched=totals[UNMATCHED],
            unknown_class=totals[UNKNOWN_CLASS],
            unreadable=totals[UNREADABLE],
            waiting=waiting,
            share_kept=share_kept,
        )

    def forgive(self) -> None:
        """Take the actuals as they come from now on for normal."""
        self.troubles, self.usual, self.doubted_at = {}, [0, 0], None

    def _check_classes(self, at: Moment) -> None:
        if share := self._bad_share("unreadable", UNREADABLE, among=RECEIVED):
            self.troubles["unreadable"] = (
                f"{percent(share)} of the actuals have no id or no class that can be read; check "
                "actuals.format and actuals.fields"
            )
        if share := self._bad_share("unknown", UNKNOWN_CLASS, among=MATCHED):
            example = self._classes.stranger(at.seen)
            such, field = f", such as {example[:60]!r}" if example else "", "actuals." * bool(self._join)
            self.troubles["unknown"] = (
                f"{percent(share)} of the actuals name no class of this model{such}; check "
                f"{field}fields.actual, or name the classes in `classes`"
            )

    def _since(self, test: str, kind: int) -> int:
        return self.totals[kind] - (self.marks[test][kind] if test in self.marks else 0)

    def _bad_share(self, test: str, kind: int, *, among: int) -> float | None:
        """The share of a kind, if a batch is complete and it is too large. A small one ends the trouble."""
        if (count := max(self._since(test, among), self._since(test, kind))) < BATCH:
            return None
        share, self.marks[test] = self._since(test, kind) / count, self.totals
        if share <= GOOD_SHARE:
            self.troubles.pop(test, None)
        return share if share >= BAD_SHARE else None

    def _check_matches(self, at: Moment) -> None:
        """A topic may hold other models' actuals too, so the share that matches is held to its own past."""
        # Until some have been given up, they may only be ahead of their predictions.
        if self.doubted_at is not None and self.totals[UNMATCHED] >= self.doubted_at + BATCH // 2:
            self.troubles.setdefault("unmatched", self._unmatched(at))
        usual = min(self.usual[0] / self.usual[1], 1) if self.usual[1] else FEWEST_MATCHES
        if (sought := self._since("unmatched", SOUGHT)) < (BATCH / usual if self.usual[1] else BATCH):
            return
        found = self._since("unmatched", MATCHED) + self._since("unmatched", REPEATED)
        # Before the first prediction, and after the last, actuals are bound to match nothing.
        excused = at.seen == (self.tested_at if self.usual[1] else self.flow.began[0])
        self.marks["unmatched"], self.tested_at = self.totals, at.seen
        if found > sought * usual / 3:
            self.usual, self.doubted_at = [self.usual[0] + found, self.usual[1] + sought], None
            self.troubles.pop("unmatched", None)
        elif self.doubted_at is None and not excused:
            self.doubted_at = self.totals[UNMATCHED]

    def _unmatched(self, at: Moment) -> str:
        assert self._join
        which = "most actuals no longer match" if self.usual[1] else "next to no actuals match"
        text = (
            f"{which} a prediction of the last {duration(self._join.within)}; check that fields.id and "
            "actuals.fields.id hold the same ids, and that actuals.within is long enough"
        )
        if at.time - self.flow.began[1] < self._join.within and not self.usual[1]:
            text += " (if they are for predictions from before the monitor began, this will pass)"
        return text
