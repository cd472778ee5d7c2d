"""What a monitor asks of each thing that it watches."""

from collections.abc import Mapping
from typing import Any, ClassVar

from monitors.alert import Alert
from monitors.baseline.baseline import Baseline, Run
from monitors.events import Events
from monitors.ledger import Finding, Ledger
from monitors.reference import Reference
from monitors.saved import Saved
from monitors.settings import Rules


class Signal(Saved):
    """One thing that is watched about events. It reads the baseline and the ledger, and changes neither.

    A signal must judge every event of a run alike, and so may learn only in `end_epoch`, in `tune` and at
    boundaries of its own. Only `update` is required.
    """

    name: ClassVar[str]  # its stored key

    def __init__(self, rules: Rules, baseline: Baseline, ledger: Ledger) -> None:
        self.rules, self.baseline, self.ledger = rules, baseline, ledger

    def until_boundary(self, events: Events) -> int:
        """How many of these next events it can judge before it must learn; at least one."""
        return len(events)

    def update(self, run: Run) -> list[Finding]:
        raise NotImplementedError

    def offer(self, actuals: Events) -> None:
        """Actuals have come, which belong among the next batch's events by their times."""

    def settle(self) -> list[Finding]:
        """The batch has ended. What the actuals that came after its last event show."""
        return []

    def comment(self, finding: Finding) -> Mapping[str, Any]:
        """Further fields for what any signal has found in the run that all have just judged."""
        return {}

    def note(self, finding: Finding, alert: Alert) -> None:
        """The ledger has written this alert."""

    def end_epoch(self) -> None:
        pass

    def tune(self) -> None:
        """Follow a change in the baseline. What is worked out here need not be saved."""

    def review(self) -> list[Finding]:
        """What the baseline itself shows, each time that it has learned."""
        return []

    def resume(self) -> list[Finding]:
        """After a restore, under rules that may have been edited."""
        return []

    def quiet_for(self, ms: int, now_ms: int, unmatched: int) -> list[Finding]:
        """See `Monitor.quiet_for`."""
        return []

    def rebaseline(self, slots: list[int] | None) -> list[Finding]:
        """These slots, or all, are about to learn anew. The ledger closes what this leaves open."""
        return []

    def begin(self, references: Mapping[str, Reference]) -> None:
        """The whole monitor starts again, with these references by segment, or none."""

    def added_to(self, references: dict[str, Reference]) -> dict[str, Reference]:
        """The baseline's references, with what the signal has learned by itself."""
        return references

    def current(self) -> list[Finding]:
        """What its open incidents would say now."""
        return []

    def window_figures(self, *, latest: bool) -> Mapping[str, Any]:
        """Fields of a window. A run may close many, so only the `latest` shows what changes within one."""
        return {}

    def busy_slots(self) -> list[int]:
        """Those that an open incident names, and that must not expire."""
        return []
