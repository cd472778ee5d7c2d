"""What a monitor asks of each thing that it watches."""

from collections.abc import Mapping
from typing import Any, ClassVar

from monitors.baseline.baseline import Baseline, Run
from monitors.events import Events
from monitors.ledger import Finding, Ledger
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

    def window_figures(self, *, latest: bool) -> Mapping[str, Any]:
        """Fields of a window. A run may close many, so only the `latest` shows what changes within one."""
        return {}

    def busy_slots(self) -> list[int]:
        """Those that an open incident names, and that must not expire."""
        return []
