"""A file of model outputs, read by a monitor. Offsets are its line or row numbers, from 1."""

import time
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from monitors.events import NO_TIME
from stream.config.monitor import Format, MonitorConfig
from stream.config.registry import RegistryConfig
from stream.decoding.faults import brief
from stream.decoding.paths import in_payload, is_plural, parse_path, spell
from stream.decoding.times import DayOrMonthFirst, parse_time
from stream.errors import BadUsage, Failure
from stream.files.chunks import Chunk, Chunks
from stream.files.table import Table
from stream.onboarding.guess import Hints, guess
from stream.onboarding.sample import SAMPLE_SIZE, Sample, sample_of
from stream.scoring.batch import Batch
from stream.scoring.raw import RawRows, raw_rows
from stream.scoring.scorer import Reject, Scored, Scorer


class EventFile:
    """Read it once, by `scored` or by `raw_rows`. Both fail at the end if no row could be scored."""

    def __init__(
        self, source: str, monitor: MonitorConfig | None, registry: RegistryConfig | None, hints: Hints
    ) -> None:
        self._chunks = Chunks(source, named=list(map(spell, monitor.reading.arrays)) if monitor else [])
        self._registry, self._hints, self._label = registry, hints, hints.ignored
        self.name = self._chunks.name
        self.notes: list[str] = []  # what was worked out or left out, for stderr
        self._rest = iter(self._chunks)
        if (first := next(self._rest, None)) is None:
            raise Failure(f"{self.name} holds no rows")
        self._first: Chunk = first
        self.unit = "line" if self._chunks.kind in ("JSON Lines", "kcat dump", "CSV") else "row"
        self.monitor = self._fitted(monitor) if monitor else self._guessed_monitor()
        self._scorer = Scorer([self.monitor], registry, also=[self._label] if self._label else [])
        self._scored_any = False
        self._first_reject: Reject | None = None

    @property
    def progress(self) -> float | None:
        """From 0 to 1; None for a pipe."""
        return self._chunks.progress

    def scored(self) -> Iterator[Scored]:
        for batch in self._batches():
            scored = self._scorer.scored({self.monitor.format: batch})
            self._count(len(scored.block.events[self.monitor.name]) - len(scored.rejects), scored.rejects)
            yield scored

    def raw_rows(self) -> Iterator[RawRows]:
        for batch in self._batches():
            for rows in raw_rows(batch, self.monitor, label=self._label):
                self._count(len(rows.events), rows.rejects)
                yield rows

    def _batches(self) -> Iterator[Batch]:
        format = self.monitor.format
        for chunk in chain([self._first], self._rest):
            now_ms = time.time_ns() // 10**6
            if isinstance(chunk, Table):
                batch = Batch(chunk.messages(), chunk.decode(self._scorer.wanted[format]), now_ms)
            else:
                batch = self._scorer.decode(chunk, now_ms=now_ms)[format]
            if self.monitor.fields.time:
                self._check_times(batch, self.monitor.fields.time, first=chunk is self._first)
            yield batch
        if not self._scored_any:
            reject = self._first_reject
            why = (
                f"{self.unit} {reject.offset}: {reject.detail}"
                if reject
                else "`where` or a null skips every one"
            )
            raise Failure(f"no row of {self.name} can be scored; {why}")

    def _count(self, events: int, rejects: list[Reject]) -> None:
        self._scored_any |= events > 0
        self._first_reject = self._first_reject or next(iter(rejects), None)

    def _check_times(self, batch: Batch, field: str, *, first: bool) -> None:
        """A stray bad time is counted. A spelling that is ambiguous, or that no row gets right, stops the file."""
        untimed = np.flatnonzero(batch.times(field) == NO_TIME)
        for at in untimed.tolist():
            if (value := batch.values(parse_path(field))[at]) is None or value == "":
                continue
            try:
                parse_time(value)
            except ValueError as error:
                if isinstance(error, DayOrMonthFirst) or (
                    first and len(untimed) == len(batch.messages.values)
                ):
                    raise Failure(
                        f"{self.name}, {self.unit} {batch.messages.offsets[at]}: {field}: {error}"
                    ) from None

    @cached_property
    def guessed(self) -> dict[str, Any]:
        """The settings that the first rows suggest."""
        try:
            return guess(self._sample(self._hints.format), self._hints)
        except Failure as failure:
            raise type(failure)(f"{self.name}: {failure}") from None

    def _sample(self, format: Format | None) -> Sample:
        if isinstance(self._first, Table):
            documents = self._first.documents(SAMPLE_SIZE)
            return Sample("json", documents, [[]] * len(documents))
        return sample_of(
            [self._first], format or (None if self._chunks.kind == "binary" else "json"), self._registry
        )

    def _guessed_monitor(self) -> MonitorConfig:
        # With no config, a file is one stream of events.
        settings = self.guessed | {"segment_by": [], "fields": self.guessed["fields"] | {"version": None}}
        monitor = MonitorConfig.model_validate({"name": "file", "topic": "file", **settings})
        arrays = " and ".join(brief(spell(path)) for path in monitor.reading.arrays)
        what = monitor.values if "logits" in settings["fields"] else "alignment"
        timed = f", and times from {brief(monitor.fields.time)}" if monitor.fields.time else ""
        self.notes.append(f"reading {what} from {'the array' if self._is_bare else arrays}{timed}")
        return monitor

    @property
    def _is_bare(self) -> bool:
        return (
            self._chunks.kind in ("npy", "npz")
            and isinstance(self._first, Table)
            and len(self._first.columns) == 1
        )

    def _fitted(self, monitor: MonitorConfig) -> MonitorConfig:
        """The monitor, less what a topic has and this file lacks."""
        first, kind = self._first, self._chunks.kind
        if kind == "kcat dump" or (kind == "binary" and monitor.format != "json"):
            return monitor
        if kind == "binary":
            raise Failure(f"{self.name} is not JSON, CSV, Parquet or NumPy, and the monitor's format is json")

        def is_here(field: str) -> bool:
            return in_payload(path := parse_path(field)) and (
                not isinstance(first, Table) or first.holds(path)
            )

        fields = self._array_fields(monitor)
        where = {field: allowed for field, allowed in monitor.where.items() if is_here(field)}
        if monitor.fields.time and not is_here(monitor.fields.time):
            fields["time"] = None
        asked = [
            monitor.fields.time,
            *monitor.where,
            *(key for key in monitor.segment_by if key != "$predicted"),
        ]
        if lacking := [field for field in asked if field and not is_here(field)]:
            self.notes.append(f"{self.name} has no {', '.join(lacking)}")
        return monitor.model_copy(
            update={"format": "json", "where": where, "fields": monitor.fields.model_copy(update=fields)}
        )

    def _array_fields(self, monitor: MonitorConfig) -> dict[str, Any]:
        """Where the outputs are, if this kind of file cannot hold them as the topic does."""
        first, paths = self._first, monitor.reading.arrays
        key = "alignment" if monitor.score.kind == "alignment_likelihood" else "logits"
        if not isinstance(first, Table):
            if monitor.format == "json" or all(map(self._sample("json").holds, paths)):
                return {}
        elif all(map(first.holds, paths)):
            return {}
        elif self._chunks.kind in ("npy", "npz") and next(iter(first.columns)) in ("logits", "alignment"):
            if "alignment" in first.columns and key == "logits" and not monitor.binary:
                raise BadUsage(
                    f"{self.name} has one axis, and logits need two; for one logit a row, set binary: true"
                )
            return {key: next(iter(first.columns)), "embeddings": None}
        try:
            found = self.guessed["fields"].get(key)
        except Failure:
            found = None
        if found and (monitor.format != "json" or len(paths[0]) != 1 or is_plural(parse_path(found)[0])):
            self.notes.append(
                f"{self.name} has no {spell(paths[0])}; reading {brief(spell(parse_path(found)))}"
            )
            return {key: found, "embeddings": None}
        if isinstance(first, Table):
            raise BadUsage(
                f"{self.name} has no column {' or '.join(map(spell, paths))}; it has {brief(list(first.columns))}"
            )
        return {}


def open_file(
    source: str,
    monitor: MonitorConfig | None = None,
    registry: RegistryConfig | None = None,
    *,
    label: str | None = None,
) -> EventFile:
    """Open a path, `FILE.npz:ARRAY` or `-`. With no monitor, one is worked out from the first rows."""
    return EventFile(source, monitor, registry, Hints(ignored=label))
