"""The merge and the monitors of one source. Live running and replay both go through this."""

from collections.abc import Iterable

from monitors.monitor import Monitor, Verdict
from monitors.signals.accuracy.signal import NO_EVENTS
from stream.pipeline.block import Block
from stream.pipeline.merge import FOREVER, Merge


class Judge:
    def __init__(self, monitors: dict[str, Monitor], partitions: Iterable[int]) -> None:
        self.monitors = monitors
        self.merge = Merge(partitions)

    def add(self, block: Block) -> None:
        """Take a partition's next block."""
        self.merge.add(block)

    def finish(self, partition: int) -> None:
        """No more blocks will come from this partition."""
        self.merge.partitions[partition].idle_ms = FOREVER

    def wanted(self) -> list[int]:
        """The partitions worth reading; reading only these keeps memory flat."""
        return self.merge.wanted()

    def advance(self) -> dict[str, Verdict]:
        """Judge every event whose place in the order is certain."""
        released, verdicts = self.merge.release(), {}
        for name, monitor in self.monitors.items():
            if actuals := released.get(f"{name}/actuals"):  # the name of its `actuals_reader`
                monitor.offer(actuals)
            if actuals or name in released:
                verdicts[name] = monitor.judge(released.get(name, NO_EVENTS))
        return verdicts
