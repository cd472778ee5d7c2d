"""Blocks through a judge, to their end."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from monitors.events import OTHER_WIDTH
from monitors.monitor import Monitor, Verdict
from stream.basics.errors import BadUsage
from stream.pipeline.block import Block
from stream.pipeline.judge import Judge
from stream.sources.feed import Feed


def replay(judge: Judge, blocks: Iterable[Block]) -> Iterator[dict[str, Verdict]]:
    """The verdicts, by monitor, that each block allows; and at the end, those of all that still waited."""
    for block in blocks:
        judge.add(block)
        yield judge.advance()
    for lane in judge.merge.partitions:
        judge.finish(lane)
    yield judge.advance()


def replay_feed(feed: Feed, monitors: dict[str, Monitor]) -> Iterator[dict[str, Verdict]]:
    """`replay`, which also counts events of a changed K among the feed's bad rows."""
    judge = Judge(monitors, feed.partitions)
    for verdicts in replay(judge, _of_the_given_width(feed.blocks(judge), monitors)):
        for name, verdict in verdicts.items():
            if (reason := verdict.events.reason) and OTHER_WIDTH in reason.names:
                feed.count_other_widths(name, verdict.events[reason.codes == reason.names.index(OTHER_WIDTH)])
        yield verdicts


def _of_the_given_width(blocks: Iterable[Block], monitors: Mapping[str, Monitor]) -> Iterator[Block]:
    """A reference names its K, but only the first events can show whether that is the model's."""
    unchecked = {name: {r.width for r in monitor.references().values()} for name, monitor in monitors.items()}
    for block in blocks:
        for name, events in block.events.items():
            if unchecked.get(name) and (valid := np.isfinite(events.score)).any():
                given, found = unchecked.pop(name), [0] if events.width is None else events.width[valid]
                if given.isdisjoint(found):
                    raise BadUsage(
                        f"the reference was made for K = {min(given)}, and the events of monitor {name} "
                        f"have K = {found[0]}; use one that was made from this model's outputs"
                    )
        yield block
