"""A source through the same judge as a worker's, to its end."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from monitors.events import OTHER_WIDTH, Events
from monitors.monitor import Monitor, Verdict
from stream.basics.errors import BadUsage
from stream.pipeline.block import Block
from stream.pipeline.clock import LAST_JUMP_MS
from stream.pipeline.judge import Judge
from stream.pipeline.merge import FOREVER
from stream.replay.actuals import ActualsReader, JoinedSource
from stream.sources.source import EventSource, Portion
from stream.views.console import ProgressBar

SORTED_BLOCK = 2**16  # events
Verdicts = dict[str, Verdict]  # by monitor


@contextmanager
def replaying(
    joined: JoinedSource, monitors: dict[str, Monitor], bar: ProgressBar
) -> Iterator[Iterator[Verdicts]]:
    """The verdicts that each block allows; and at the end, those of all that still waited."""
    source = joined.source
    judge = Judge(monitors, source.partitions)
    with bar.following(source.read(judge.wanted)) as portions, joined.readers(judge, _in_order) as readers:
        blocks = map(joined.filled, _of_the_given_width(_in_order(source, portions), monitors))
        yield _judged(judge, joined, blocks, readers)


def _judged(
    judge: Judge, joined: JoinedSource, blocks: Iterable[Block], readers: list[ActualsReader]
) -> Iterator[Verdicts]:
    def advancing(until: int) -> Iterator[Verdicts]:
        yield _advance(judge, source)
        while sum(reader.read(until) for reader in readers):
            yield _advance(judge, source)

    source = joined.source
    for block in blocks:
        judge.add(block)
        if source.has_ended(block.partition):
            judge.finish(block.partition)
        yield from advancing(max(judge.merge.partitions[each].watermark for each in source.partitions))
    for partition in source.partitions:
        judge.finish(partition)
    yield from advancing(FOREVER)
    yield joined.last_verdicts(judge.monitors)


def _advance(judge: Judge, source: EventSource) -> Verdicts:
    """Only a monitor knows its usual K, so events of another are counted among the bad rows here."""
    verdicts = judge.advance()
    for name, verdict in verdicts.items():
        if (reason := verdict.events.reason) and OTHER_WIDTH in reason.names:
            source.count_other_widths(name, verdict.events[reason.codes == reason.names.index(OTHER_WIDTH)])
    return verdicts


def _in_order(source: EventSource, portions: Iterable[Portion]) -> Iterator[Block]:
    held: list[Events] = []
    for portion in portions:
        if source.unsorted:
            held += portion.block.events.values()
        else:
            yield portion.block
    if held:
        events = Events.join(held)
        order = np.argsort(events.time, kind="stable")
        if len(order) > 1 and events.time[order[-1]] > events.time[order[-2]] + LAST_JUMP_MS:  # a stray time
            events.time[order[-1]] = events.time[order[-2]]
        for start in range(0, len(order), SORTED_BLOCK):
            run = events[order[start : start + SORTED_BLOCK]]
            yield Block(0, 0, 0, int(run.time[-1]), {source.monitors[0].name: run})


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
