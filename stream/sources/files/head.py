"""A file's first rows, and the monitor that reads it: worked out from them, or a given one fitted to them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from monitors.scoring.settings import AlignmentScore, Score
from stream.basics.errors import BadUsage, Failure
from stream.basics.faults import brief
from stream.basics.paths import PREDICTED, in_payload, is_plural, parse_path, spell
from stream.config.monitor import Format, MonitorConfig
from stream.config.registry import RegistryConfig
from stream.sources.files.chunks import Chunk, FileKind
from stream.sources.files.table import Table
from stream.sources.guessing.guess import Hints, guess, valid
from stream.sources.guessing.sample import SAMPLE_SIZE, Sample, sample_of


@dataclass
class Head:
    name: str
    kind: FileKind
    chunk: Chunk
    registry: RegistryConfig | None
    hints: Hints
    notes: list[str] = field(default_factory=list)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Those that the rows suggest."""
        try:
            return guess(self._sample(self.hints.format), self.hints)
        except Failure as failure:
            raise type(failure)(f"{self.name}: {failure}") from None

    def guessed_monitor(self, score: Score | None) -> MonitorConfig:
        """It takes the file as one stream of events, with no segments or versions."""
        settings = self.settings.copy()
        settings.update(segment_by=[], fields=settings["fields"] | {"version": None})
        what = settings.get("values", "alignment")
        if score and isinstance(score, AlignmentScore) != (what == "alignment"):
            raise BadUsage(f"{self.name} holds {what}, which does not go with the score {score.kind}")
        settings |= {"name": "file", "topic": "file"} | ({"score": score} if score else {})
        monitor = valid(MonitorConfig, settings)
        arrays = " and ".join(brief(spell(path)) if path else "each row" for path in monitor.reading.arrays)
        timed = f", and times from {brief(monitor.fields.time)}" if monitor.fields.time else ""
        self.notes.append(f"reading {what} from {'the array' if self._bare_column else arrays}{timed}")
        return monitor

    def fitted_monitor(self, monitor: MonitorConfig) -> MonitorConfig:
        """The monitor, less what its topic has and this file lacks."""
        if self.kind == "binary" and monitor.format == "json":
            raise Failure(
                f"{self.name} is not JSON, CSV, Parquet or NumPy; for another encoding, set `format`"
            )
        if self.kind in ("binary", "kcat dump"):
            return monitor
        asked = filter(None, [monitor.fields.time, *monitor.where, *monitor.segment_by])
        if lacking := [field for field in asked if field != PREDICTED and not self._may_hold(field)]:
            self.notes.append(f"{self.name} has no {', '.join(lacking)}")
        fields = self._output_fields(monitor) | ({"time": None} if monitor.fields.time in lacking else {})
        where = {field: allowed for field, allowed in monitor.where.items() if field not in lacking}
        changes = {"format": "json", "where": where, "fields": monitor.fields.model_copy(update=fields)}
        return monitor.model_copy(update=changes)

    def _output_fields(self, monitor: MonitorConfig) -> dict[str, Any]:
        """Where the outputs are, if this kind of file cannot hold them where the topic does."""
        key = "alignment" if isinstance(monitor.score, AlignmentScore) else "logits"
        if (self._bare_column, key) == ("alignment", "logits") and not monitor.binary:
            raise BadUsage(f"{self.name} has one number a row; if it is a logit, set binary: true")
        if self._bare_column:
            return {key: self._bare_column, "embeddings": None}
        rows = self.chunk if isinstance(self.chunk, Table) else self._sample("json")
        if (missing := next((path for path in monitor.reading.arrays if not rows.holds(path)), None)) is None:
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
            found = self.settings["fields"].get(key)
        except Failure:
            return None
        if isinstance(self.chunk, Table):
            is_foreign = len(monitor.reading.arrays[0]) != 1 or (found and is_plural(parse_path(found)[0]))
        else:
            is_foreign = monitor.format != "json" or (
                found == "$" and isinstance(self._sample("json").documents[0], list)
            )
        return found if is_foreign else None

    @property
    def _bare_column(self) -> str | None:
        """The name given to an array that had none."""
        return self.chunk.bare if isinstance(self.chunk, Table) else None

    def _may_hold(self, field: str) -> bool:
        path = parse_path(field)
        return in_payload(path) and (not isinstance(self.chunk, Table) or self.chunk.holds(path))

    def _sample(self, format: Format | None) -> Sample:
        if isinstance(self.chunk, Table):
            documents = self.chunk.documents(SAMPLE_SIZE)
            return Sample("json", documents, [[]] * len(documents), tabular=True)
        return sample_of([self.chunk], format or (None if self.kind == "binary" else "json"), self.registry)
