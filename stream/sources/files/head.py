"""A file's first rows, and the monitor that reads it: worked out from them, or a given one fitted to them."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from monitors.scoring.settings import Score
from stream.basics.dates import DateOrder, date_order_of
from stream.basics.errors import BadUsage, Failure
from stream.basics.faults import brief
from stream.basics.paths import PREDICTED, Path, in_payload, is_plural, parse_path, spell
from stream.config.monitor import Format, MonitorConfig
from stream.config.registry import RegistryConfig
from stream.decoding.decoded import Wanted
from stream.sources.files.chunks import Chunks
from stream.sources.files.kinds import DUMPS
from stream.sources.files.table import Table
from stream.sources.guessing.guess import Guess, Hints, guess
from stream.sources.guessing.rule import Values
from stream.sources.guessing.sample import SAMPLE_SIZE, Sample, sample_of
from stream.sources.guessing.settings import valid


class Head:
    def __init__(self, chunks: Chunks, registry: RegistryConfig | None, hints: Hints) -> None:
        self.chunks, self.rest = chunks, iter(chunks)
        if (first := next(self.rest, None)) is None:
            raise Failure(f"{chunks.name} holds no rows")
        self.name, self.kind, self.chunk, self.registry = chunks.name, chunks.kind, first, registry
        self._hints = replace(hints, field=None) if self._bare_column else hints
        self.notes: list[str] = []  # what was worked out or left out

    @cached_property
    def guessed(self) -> Guess:
        try:
            return guess(self.sample(self._hints.format), self._hints)
        except Failure as failure:
            raise type(failure)(f"{self.name}: {failure}") from None

    def guessed_monitor(self, score: Score | None) -> MonitorConfig:
        """It takes the file as one stream of events, with no segments or versions."""
        settings: dict[str, Any] = self.guessed.only() | {"name": "file", "topic": "file", "segment_by": []}
        monitor = valid(MonitorConfig, settings | {"fields": settings["fields"] | {"version": None}})
        what = {"value": "values", "class": "classes", "percent": "per cent"}.get(
            _values_of(monitor), _values_of(monitor)
        )
        if score and type(score) is not type(monitor.score):
            raise BadUsage(f"{self.name} holds {what}, which does not go with the score {score.kind}")
        fields = monitor.fields
        named = fields.embeddings or [getattr(fields, _output_key(monitor))]
        place = " and ".join("each row" if text == "$" else brief(text) for text in named)
        timed = f", and times from {brief(fields.time)}" if fields.time else ""
        actual = f", true classes from {brief(fields.actual)}" if fields.actual else ""
        masked = f", with {settings['masked_at']:g} as a mask" if "masked_at" in settings else ""
        self.notes += [
            f"reading {what} from {'the array' if self._bare_column else place}{masked}{actual}{timed}"
        ]
        self.notes += self.guessed.notes
        return monitor.model_copy(update={"score": score}) if score else monitor

    def fitted_monitor(self, monitor: MonitorConfig) -> MonitorConfig:
        """The monitor, less what its topic has and this file lacks."""
        if self.kind == "binary" and monitor.format == "json":
            raise Failure(
                f"{self.name} is not JSON, CSV, Parquet or NumPy; for another encoding, set `format`"
            )
        if self.kind in ("binary", *DUMPS):
            return monitor
        named = monitor.fields.model_dump(include={"time", "actual", "predicted"}, exclude_none=True)
        optional = {key: path for key, path in named.items() if key != _output_key(monitor)}
        asked = [*optional.values(), *monitor.where, *monitor.segment_by]
        if lacking := [field for field in asked if field != PREDICTED and not self._may_hold(field)]:
            self.notes.append(f"{self.name} has no {', '.join(lacking)}")
        fields = self._output_fields(monitor) | {key: None for key in optional if optional[key] in lacking}
        where = {field: allowed for field, allowed in monitor.where.items() if field not in lacking}
        changes = {"format": "json", "where": where, "fields": monitor.fields.model_copy(update=fields)}
        return monitor.model_copy(update=changes | {"date_order": self._date_order(monitor)})

    def _date_order(self, monitor: MonitorConfig) -> DateOrder | None:
        """In a table, one date such as 13/01/2026 settles it for the whole column."""
        if monitor.date_order or not monitor.fields.time or not isinstance(self.chunk, Table):
            return monitor.date_order
        path = parse_path(monitor.fields.time)
        return date_order_of(self.chunk.decode(Wanted((), (path,))).fields[path])

    def _output_fields(self, monitor: MonitorConfig) -> dict[str, Any]:
        """Where the outputs are, if this kind of file cannot hold them where the topic does."""
        key = _output_key(monitor)
        if self._bare_column in ("alignment", "prediction") and key == "logits" and not monitor.binary:
            raise BadUsage(f"{self.name} has one number a row; if it is a logit, set binary: true")
        if self._bare_column:
            return {key: self._bare_column, "embeddings": None}
        rows = self.chunk if isinstance(self.chunk, Table) else self.sample("json")
        if (missing := next((path for path in output_paths(monitor) if not rows.holds(path)), None)) is None:
            return {}
        if found := self._stand_in(monitor, key):
            self.notes.append(
                f"{self.name} has no {spell(missing)}; reading {brief(spell(parse_path(found)))}"
            )
            return {key: found, "embeddings": None}
        if isinstance(rows, Table):
            raise BadUsage(f"{self.name} has no column {spell(missing)}; it has {brief(list(rows.columns))}")
        return {}

    def _stand_in(self, monitor: MonitorConfig, key: str) -> Any:
        """The guess, unless the file could have used the monitor's own path, which is then a mistake."""
        try:
            found = guess(self.sample("json"), Hints(values=_values_of(monitor))).only()["fields"].get(key)
        except Failure:
            return None
        if isinstance(self.chunk, Table):
            is_foreign = len(output_paths(monitor)[0]) != 1 or (found and is_plural(parse_path(found)[0]))
        else:
            is_foreign = monitor.format != "json" or (
                found == "$" and isinstance(self.sample("json").documents[0], list)
            )
        return found if is_foreign else None

    @property
    def _bare_column(self) -> str | None:
        """The name given to an array that had none."""
        return self.chunk.bare if isinstance(self.chunk, Table) else None

    def _may_hold(self, field: str) -> bool:
        path = parse_path(field)
        return in_payload(path) and (not isinstance(self.chunk, Table) or self.chunk.holds(path))

    def sample(self, format: Format | None) -> Sample:
        if isinstance(self.chunk, Table):
            if not (documents := self.chunk.documents(SAMPLE_SIZE)):
                row, fault = min(self.chunk.faults.items())
                raise Failure(f"no row is whole; line {self.chunk.offsets[row]}: {fault.detail}")
            return Sample(
                "json", documents, [[]] * len(documents), tabular=True, unnamed=bool(self.chunk.bare)
            )
        return sample_of([self.chunk], format or (None if self.kind == "binary" else "json"), self.registry)


def _values_of(monitor: MonitorConfig) -> Values:
    """What the monitor takes its outputs for."""
    by_score: dict[str, Values] = {"alignment_likelihood": "alignment", "value": "value", "none": "class"}
    return by_score.get(monitor.score.kind, monitor.values)


def output_paths(monitor: MonitorConfig) -> tuple[Path, ...]:
    return monitor.reading.arrays or (monitor.reading.predicted or (),)


def _output_key(monitor: MonitorConfig) -> str:
    """The key under `fields` that names its outputs."""
    return {"alignment": "alignment", "value": "value", "class": "predicted"}.get(
        _values_of(monitor), "logits"
    )
