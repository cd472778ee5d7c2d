"""Each monitor, tried on the latest messages of its topic, and the outcome in words."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.text import Text

from stream.basics import clock
from stream.basics.errors import Failure, Unavailable
from stream.check.trial import Trial
from stream.config.deployment import Config, Source
from stream.pipeline.references import file_references
from stream.pipeline.scoring.scorer import Scorer
from stream.sources.guessing.sample import latest_messages

_BARS = " ▁▂▃▄▅▆▇█"
_BINS = 40
_COLOURS = {"invalid": "red", "warning": "yellow"}


def check(config: Config) -> None:
    """Fails if anything would keep a monitor from working."""
    for monitor in config.monitors:
        file_references(monitor)
    if problems := [problem for source in config.sources for problem in _check(config, source)]:
        raise Failure("; ".join(dict.fromkeys(problems)))


def _check(config: Config, source: Source) -> Iterator[str]:
    """Print what each monitor of a topic makes of it, and yield what would keep one from working."""
    scorer, now_ms = Scorer(source.monitors, config.schema_registry), clock.now_ms()
    try:
        fetched = [messages for messages in latest_messages(config.kafka, source.topic) if messages.values]
    except Unavailable:
        raise
    except Failure as failure:  # such as a topic that does not exist, while others may
        yield str(failure)
        return
    batches = [scorer.decode(messages, now_ms=now_ms) for messages in fetched]
    console = Console(soft_wrap=True)
    for monitor in source.monitors:
        console.print(
            Text.assemble((monitor.name, "bold"), f": {monitor.score.kind} on topic {source.topic}")
        )
        trial = Trial(monitor, [decoded[monitor.format] for decoded in batches]) if batches else None
        for label, text in _lines(trial) if trial else [("warning", "the topic has no messages to try yet")]:
            console.print(Text.assemble((f"  {label:9} ", _COLOURS.get(label, "")), text))
        console.print()
        if trial and not len(trial.events):
            yield f"monitor {monitor.name} can score none of the latest messages"


def _lines(trial: Trial) -> Iterator[tuple[str, str]]:
    events, invalid = trial.events, sum(failed.count for failed in trial.failures.values())
    scored = trial.messages - trial.skipped - invalid
    yield (
        "messages",
        f"{trial.messages:,} read: {scored:,} scored, {trial.skipped:,} skipped, {invalid:,} invalid",
    )
    if len(events):
        facts = [f"{len(events):,}"]
        if events.width is not None and (widths := np.unique(events.width)).all():
            facts.append(f"K = {widths[0]}" + f" to {widths[-1]}" * (len(widths) > 1))
        if events.segment:
            facts.append(f"segments: {len(np.unique(events.segment.codes)):,}")
        yield "events", ", ".join(facts)
        yield from _distribution(events.score.astype(np.float64))
        yield "flagged", _flagged(trial)
    for reason, failed in trial.failures.items():
        yield "invalid", f"{failed.count:,} {reason}: {failed.detail}"
        yield "", f"partition {failed.partition}, offset {failed.offset}: {failed.excerpt}"
    for warning in trial.warnings():
        yield "warning", warning


def _distribution(scores: NDArray[np.float64]) -> Iterator[tuple[str, str]]:
    low, fifth, median, high, top = np.quantile(scores, [0, 0.05, 0.5, 0.95, 1])
    yield "scores", f"min {low:.4g}, 5% {fifth:.4g}, median {median:.4g}, 95% {high:.4g}, max {top:.4g}"
    if low < top:
        counts = np.histogram(scores, _BINS)[0]
        bars = "".join(_BARS[height] for height in np.ceil(8 * counts / counts.max()).astype(int))
        yield "", f"{low:.4g} {bars} {top:.4g}"


def _flagged(trial: Trial) -> str:
    rule = trial.monitor.flagging
    if isinstance(rule, float):
        return f"{(trial.events.score < rule).mean():.1%}, below the fixed threshold of {rule:.4g}"
    if trial.monitor.reference.file and len(flagged := trial.flagged()):
        return f"{flagged.mean():.1%} against the reference file, where {rule.rate:.1%} is normal"
    threshold = np.quantile(trial.events.score, rule.rate)
    share = (trial.events.score < threshold).mean()
    return (
        f"{share:.1%}, below {threshold:.4g}; a running monitor learns its own {100 * rule.rate:g}% threshold"
    )
