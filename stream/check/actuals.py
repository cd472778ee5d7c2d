"""What a monitor makes of the latest actuals."""

import time
from collections.abc import Iterator
from itertools import takewhile

import numpy as np

from monitors.events import Categorical, Events
from monitors.signals.accuracy.classes import UNKNOWN, KnownClasses
from monitors.signals.accuracy.predictions import codes_of
from stream.basics.clock import now_ms
from stream.basics.errors import Failure, Unavailable
from stream.basics.faults import brief
from stream.check.trial import Trial
from stream.cluster.reader import TopicReader
from stream.config.deployment import Config
from stream.config.monitor import MonitorConfig
from stream.pipeline.scoring.scorer import Scorer
from stream.sources.guessing.sample import latest_messages

SEARCHED_MESSAGES, SEARCH_S = 200_000, 5
Line = tuple[str, str]
PROBLEM = "problem"  # the label of a line that fails the check


def actuals_lines(config: Config, trial: Trial) -> Iterator[Line]:
    monitor, events = trial.monitor, trial.events
    if monitor.fields.actual and len(events):
        given = _known(events.actual)
        yield "actuals", f"{len(given.codes):,} of the {len(events):,} events have one"
        yield from _strange_classes(trial, given)
    elif monitor.actuals and len(events):
        try:
            yield from _joined(config, trial)
        except Unavailable:
            raise
        except Failure as failure:
            yield PROBLEM, f"cannot read its actuals: {failure}"


def _joined(config: Config, trial: Trial) -> Iterator[Line]:
    reader, ours = trial.monitor.actuals_reader, _ids(trial.events)
    if not ours:
        yield PROBLEM, f"finds no id at fields.id ({trial.monitor.fields.id}), so no actual could be joined"
    scorer = Scorer([reader], config.schema_registry)
    fetched = [messages for messages in latest_messages(config.kafka, reader.topic) if messages.values]
    if not fetched:
        yield "warning", f"topic {reader.topic} has no actuals to try yet"
        return
    read = Trial(reader, [scorer.decode(messages, now_ms=now_ms())[reader.format] for messages in fetched])
    theirs = _ids(read.events)
    if ours and not theirs <= ours:
        ours |= _earlier_ids(config, trial.monitor)
    matching = f"{len(ours & theirs):,} of their ids are among the latest {len(ours):,} events'"
    yield "actuals", f"{len(read.events):,} read from {reader.topic}; {matching}"
    for reason, failed in read.failures.items():
        yield "invalid", f"{failed.count:,} actuals, {reason}: {failed.detail}"
    if read.skipped == read.messages:
        yield (
            "warning",
            f"none of the latest {read.messages:,} messages of {reader.topic} passes actuals.where",
        )
    elif not theirs:
        yield PROBLEM, f"can read an id and a class from none of the latest messages of {reader.topic}"
    elif ours and ours.isdisjoint(theirs):
        examples = f"the events have {_shown(ours)}, and the actuals {_shown(theirs)}"
        yield (
            "warning",
            f"no id matches, which is normal only if the actuals are for older events: {examples}",
        )
    yield from _strange_classes(trial, _known(read.events.predicted))


def _earlier_ids(config: Config, monitor: MonitorConfig) -> set[bytes]:
    """Actuals come late, so their predictions are looked for further back than the sample goes."""
    scorer, ids, deadline = (
        Scorer([monitor], config.schema_registry),
        set[bytes](),
        time.monotonic() + SEARCH_S,
    )
    with TopicReader(config.kafka, monitor.topic, last=SEARCHED_MESSAGES) as reader:
        for messages in takewhile(lambda _: time.monotonic() < deadline, reader):
            ids |= _ids(scorer.score(messages, now_ms=now_ms()).block.events[monitor.name])
    return ids


def _strange_classes(trial: Trial, actuals: Categorical) -> Iterator[Line]:
    classes, events = KnownClasses(), trial.events
    classes.admit(trial.monitor.declared_classes, 0)
    classes.learn(events, np.arange(len(events)), 0)
    if (strange := classes.numbers(codes_of(actuals), np.array(len(events))) == UNKNOWN).any():
        example = actuals.names[actuals.codes[strange][0]]
        known = f"such as {brief(repr(example))}; the model has {brief(classes.names)}"
        yield "warning", f"{strange.sum():,} actuals name no class of the sampled events, {known}"


def _known(classes: Categorical | None) -> Categorical:
    return Categorical.of(
        [name for code in classes.codes.tolist() if (name := classes.names[code])] if classes else []
    )


def _ids(events: Events) -> set[bytes]:
    return set() if events.id is None else set(events.id.tolist()) - {b""}


def _shown(ids: set[bytes]) -> str:
    return brief(repr(min(ids).decode(errors="replace")))
