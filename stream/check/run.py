"""Each monitor, tried on the latest messages of its topic, and the outcome in words."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.text import Text

from monitors.events import Categorical
from stream.basics import clock
from stream.basics.errors import Failure, Unavailable
from stream.check.actuals import PROBLEM, actuals_lines
from stream.check.trial import Trial
from stream.cluster.diagnosis import cluster_problems
from stream.config.deployment import Config, Source
from stream.decoding.encodings import check_schemas
from stream.pipeline.references import file_references
from stream.pipeline.scoring.scorer import Scorer
from stream.sources.guessing.sample import latest_messages
from stream.views.text import printable

_BARS = " ▁▂▃▄▅▆▇█"
_BINS = 40
_CLASSES = 5
_COLOURS = {"invalid": "red", "warning": "yellow"}


def check(config: Config) -> None:
    """Fails if anything would keep a monitor from working."""
    for monitor in config.monitors:
        file_references(monitor)
    problems = [problem for source in config.sources for problem in _check(config, source)]
    if problems := [*problems, *_check_cluster(config)]:
        raise Failure("; ".join(dict.fromkeys(problems)))


def _check_cluster(config: Config) -> Iterator[str]:
    """A missing ACL is only a warning, since `check` may run under a login that only reads."""
    for problem in cluster_problems(config):
        if isinstance(problem, Unavailable):
            yield str(problem)
        else:
            Console(soft_wrap=True).print(Text.assemble(("warning", _COLOURS["warning"]), f": {problem}"))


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
    if any(monitor.format == "schema_registry" for monitor in source.monitors):
        try:
            check_schemas(config.schema_registry, source.topic, fetched)
        except Failure as failure:
            yield str(failure)
            return
    batches = [scorer.decode(messages, now_ms=now_ms) for messages in fetched]
    console = Console(soft_wrap=True)
    for monitor in source.monitors:
        watched = "classes" if monitor.score.kind == "none" else monitor.score.kind
        console.print(Text.assemble((monitor.name, "bold"), f": {watched} on topic {source.topic}"))
        trial = Trial(monitor, [decoded[monitor.format] for decoded in batches]) if batches else None
        untried = [("warning", "the topic has no messages to try yet")]
        for label, text in [*_lines(trial), *actuals_lines(config, trial)] if trial else untried:
            if label == PROBLEM:
                yield f"monitor {monitor.name} {text}"
            else:
                console.print(Text.assemble((f"  {label:9} ", _COLOURS.get(label, "")), text))
        console.print()
        yield from (f"monitor {monitor.name} {problem}" for problem in (trial.problems() if trial else ()))


def _lines(trial: Trial) -> Iterator[tuple[str, str]]:
    events, invalid = trial.events, sum(failed.count for failed in trial.failures.values())
    scored = trial.messages - trial.skipped - invalid
    yield (
        "messages",
        f"{trial.messages:,} read: {scored:,} scored, {trial.skipped:,} skipped, {invalid:,} invalid",
    )
    if trial.unscorable:
        yield "", f"{trial.unscorable:,} of the skipped are tool calls or refusals, which have no logprobs"
    if len(events):
        facts = [f"{len(events):,}"]
        if events.width is not None and (widths := np.unique(events.width)).all():
            facts.append(f"K = {widths[0]}" + f" to {widths[-1]}" * (len(widths) > 1))
        if events.segment:
            facts.append(f"segments: {len(np.unique(events.segment.codes)):,}")
        yield "events", ", ".join(facts)
        if events.predicted and events.predicted.names[events.predicted.codes[0]]:  # a completion has none
            yield "classes", _mix(events.predicted)
        if trial.has_score:
            yield from _distribution(events.score.astype(np.float64))
            yield "flagged", _flagged(trial)
    for reason, failed in trial.failures.items():
        yield "invalid", f"{failed.count:,} {reason}: {failed.detail}"
        yield "", f"partition {failed.partition}, offset {failed.offset}: {failed.excerpt}"
    for warning in trial.warnings():
        yield "warning", warning


def _mix(classes: Categorical) -> str:
    counts = Counter(classes.names[code] for code in classes.codes.tolist()).most_common()
    shares = [f"{printable(name)}: {count / len(classes.codes):.1%}" for name, count in counts[:_CLASSES]]
    return ", ".join(shares) + f", and {len(counts) - _CLASSES:,} more" * (len(counts) > _CLASSES)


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
