"""The merge and the monitors of one source. Live running and replay both go through this."""

from collections.abc import Iterable

from monitors.monitor import Monitor, Verdict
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
        released = self.merge.release()
        return {
            name: monitor.judge(released[name]) for name, monitor in self.monitors.items() if name in released
        }
