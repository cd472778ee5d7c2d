"""What a monitor makes of a sample: its events, its failures, and what looks wrong."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from monitors.events import Events
from monitors.scoring.settings import LogitScore
from stream.basics.paths import PREDICTED
from stream.basics.texts import plain
from stream.config.monitor import MonitorConfig
from stream.pipeline.references import build_monitor
from stream.pipeline.scoring.batch import Batch
from stream.sources.guessing.numbers import MANY, Numbers
from stream.sources.untimed import untimed

_EXCERPT_BYTES = 160
_FEWEST_ALIKE = 10


@dataclass
class Failed:
    """The messages that failed for one reason, with the first of them."""

    count: int
    detail: str
    partition: int
    offset: int
    excerpt: str


class Trial:
    def __init__(self, monitor: MonitorConfig, batches: Sequence[Batch]) -> None:
        self.monitor, self._batches = monitor, batches
        self._selections = [batch.select(monitor) for batch in batches]
        events = Events.join([selection.events for selection in self._selections])
        self.events = events[np.flatnonzero(np.isfinite(events.score))]  # those with a score
        self.messages = sum(len(batch.offsets) for batch in batches)
        taken = sum(len(np.unique(selection.message)) for selection in self._selections)
        self.skipped = self.messages - taken
        self.unscorable = sum(len(selection.skipped) for selection in self._selections)  # among the skipped
        self.failures = self._failures()

    def flagged(self) -> NDArray[np.bool_]:
        """Of the events that meet a threshold at once; none do while a reference has to be learned."""
        in_order = self.events[self.events.time.argsort(kind="stable")]
        verdict = build_monitor(self.monitor, "check").judge(in_order)
        return verdict.flagged[verdict.judged]

    def problems(self) -> Iterator[str]:
        """What would make the monitor's silence mean nothing."""
        scores, numbers = self.events.score, self._numbers if len(self.events) else None
        if not len(scores):
            yield "can score none of the latest messages"
        elif self.has_score and len(scores) >= _FEWEST_ALIKE and scores.min() == scores.max():
            yield (
                f"gives every event the score {scores[0]:.4g}. The model is stuck, or these are not its "
                "scores: for classes alone, name them under fields.predicted"
            )
        if numbers and (floor := numbers.floor) is not None:
            yield f"takes {floor:g} for a real number, though many entries share it; set masked_at: {floor:g}"
        if numbers and self._are_independent(numbers):
            yield (
                "reads independent probabilities as one row, though they sum to over 1; give each label a "
                "monitor, as `driftwire init --values independent` does"
            )

    @property
    def has_score(self) -> bool:
        return self.monitor.score.kind != "none"

    def _are_independent(self, numbers: Numbers) -> bool:
        is_sure = self.monitor.values != "logits" or len(numbers.sums) >= MANY
        return is_sure and numbers.lie_within(0, 1) and (numbers.sums > 1.05).mean() > 0.05

    def warnings(self) -> Iterator[str]:
        yield from chain(self._on_where(), self._on_times())
        if len(self.events):
            yield from chain(self._on_values(), self._on_widths(), self._on_threshold(), self._on_fields())

    def _failures(self) -> dict[str, Failed]:
        failures: dict[str, Failed] = {}
        for batch, selection in zip(self._batches, self._selections, strict=True):
            messages = batch.messages
            assert messages
            for reject in selection.rejects:
                value = messages.values[reject.row] or b""
                excerpt = repr(value[:_EXCERPT_BYTES])[2:-1] + "..." * (len(value) > _EXCERPT_BYTES)
                first = Failed(0, reject.detail, messages.partition, reject.offset, excerpt)
                failures.setdefault(reject.reason, first).count += 1
        return failures

    def _on_values(self) -> Iterator[str]:
        if (numbers := self._numbers) is None:
            return
        if self.monitor.binary and all(len(rows) == 2 for rows in numbers.arrays):
            yield "every message gives two events; if its two numbers are the two classes, remove binary"
        if self.monitor.values != "logits":
            return
        if numbers.sum_to(1):
            yield "the numbers look like probabilities, and are read as logits; set values: probabilities"
        elif numbers.sum_to(100):
            yield "the numbers look like per cent, and are read as logits; set values: percent"
        elif len(numbers.sums) >= MANY and numbers.are_whole and numbers.flat.min() >= 0:
            yield "the numbers are all whole; if they are classes, name them under fields.predicted instead"
        elif len(numbers.sums) >= MANY and numbers.lie_within(0, 1):
            yield "the numbers all lie from 0 to 1; if they are probabilities, set values: probabilities"

    @cached_property
    def _numbers(self) -> Numbers | None:
        """The rows as the messages had them; None for a monitor that takes no logits."""
        if not isinstance(self.monitor.score, LogitScore):
            return None
        stacks = chain.from_iterable(selection.outputs.stacks for selection in self._selections)
        arrays = [rows.astype(np.float64) for stack in stacks for rows in stack.numbers]
        if self.monitor.values in ("probabilities", "percent"):
            return Numbers(list(map(np.exp, arrays)))
        is_binary = all(rows.shape[1] == 2 and not rows[:, 0].any() for rows in arrays)  # z became [0, z]
        return Numbers([rows[:, 1:] for rows in arrays] if is_binary else arrays)

    def _on_widths(self) -> Iterator[str]:
        widths = Counter(self.events.width.tolist() if self.events.width is not None else [])
        if len(widths) > 1:
            counts = ", ".join(f"{width} in {count:,}" for width, count in widths.most_common(4))
            yield f"K varies ({counts} events); in each segment, all but one K count as invalid"

    def _on_threshold(self) -> Iterator[str]:
        low, high = self.events.score.min(), self.events.score.max()
        tau = getattr(self.monitor.score, "tau", None)
        name, value = ("the threshold", self.monitor.flagging) if tau is None else ("tau", tau)
        if isinstance(value, float) and not low <= value <= high:
            yield (
                f"{name} is {value:g}, outside the scores' range of {low:.4g} to {high:.4g}; "
                "it may be on another model's scale, and `driftwire calibrate` finds one for this model"
            )

    def _on_fields(self) -> Iterator[str]:
        fields = self.monitor.fields
        for field in filter(None, [*self.monitor.segment_by, fields.id, fields.version]):
            if field != PREDICTED and not self._texts(field).keys() - {""}:
                yield f"no message has {field}"
        segments = len(np.unique(self.events.segment.codes)) if self.events.segment else 0
        if 2 * segments > len(self.events) >= 100:
            yield f"segment_by gives {segments:,} segments in {len(self.events):,} events; few will warm up"

    def _on_where(self) -> Iterator[str]:
        for field, allowed in self.monitor.where.items():
            if set(map(plain, seen := self._texts(field))).isdisjoint(map(plain, allowed)):
                found = ", ".join(repr(text[:80]) for text, _ in seen.most_common(3) if text) or "none"
                yield f"no message passes where {field}; the values seen are: {found}"

    def _on_times(self) -> Iterator[str]:
        field = self.monitor.fields.time
        if bad := [each for batch in self._batches for each in untimed(batch, self.monitor)]:
            yield f"{len(bad):,} of the messages have no usable {field or 'timestamp'}: {bad[0].cause}"

    def _texts(self, field: str) -> Counter[str]:
        columns = [batch.texts(field) for batch in self._batches]
        return Counter(texts.names[code] for texts in columns for code in texts.codes.tolist())
