"""What the windows and alerts topics say of a deployment. Records come in; nothing here opens anything."""

from dataclasses import dataclass

import msgspec
from pydantic import ValidationError

from monitors.actuals.figures import AccuracyFigures
from monitors.alert import Alert
from monitors.window import Window
from stream.config.deployment import Config
from stream.config.monitor import MonitorConfig
from stream.views.accuracy import AccuracyView
from stream.views.incidents import Incidents
from stream.views.panel import Panel
from stream.views.segments import SegmentIndex
from stream.views.timeline import ChartPoint, point_of

KEEP_RESOLVED = 2000


@dataclass(frozen=True)
class LatestWindow:
    window: Window
    offset: int
    published_ms: int


class LiveHistory:
    """One monitor's incidents and its last `keep` windows, whose records may come in any order."""

    def __init__(self, config: MonitorConfig, keep: int) -> None:
        self.config = config
        self.incidents = Incidents(keep_resolved=KEEP_RESOLVED)
        self.latest: LatestWindow | None = None
        self._accuracy: tuple[int, AccuracyFigures | None] = -1, None  # and its window's offset
        self._keep = keep
        self._index = SegmentIndex()
        self._points: dict[int, ChartPoint] = {}  # by offset
        self._offsets: dict[tuple[int, int], int] = {}  # by start and end

    @property
    def full(self) -> bool:
        return len(self._points) >= self._keep

    @property
    def accuracy(self) -> AccuracyView | None:
        """Only an open window has these figures."""
        figures = self._accuracy[1]
        return AccuracyView(figures, figures.recent) if figures else None

    def add(self, window: Window, offset: int, published_ms: int) -> None:
        if window.accuracy and offset > self._accuracy[0]:
            self._accuracy = offset, window.accuracy
        if self.full and offset < min(self._points):
            return
        point = point_of(window, self._index, steps=self.config.window.steps)
        replaced = self._offsets.get((point.start, point.end), -1)
        if replaced > offset:
            return
        self._points.pop(replaced, None)
        self._points[offset], self._offsets[point.start, point.end] = point, offset
        if len(self._points) > self._keep:
            oldest = self._points.pop(min(self._points))
            del self._offsets[oldest.start, oldest.end]
        if self.latest is None or offset > self.latest.offset:
            self.latest = LatestWindow(window, offset, published_ms)
            self.incidents.follow(window)

    def last(self, count: int) -> list[ChartPoint]:
        points = (self._points[offset] for offset in sorted(self._points)[-count:])
        return sorted(points, key=lambda point: (point.last_event, point.start))

    def panel(self, windows: int) -> Panel:
        return Panel(self.config, self.last(windows), self._index.names, self.incidents, self.accuracy)


class Board:
    """Records of other deployments and of removed monitors are passed over, as are other people's."""

    def __init__(self, config: Config, *, keep: int) -> None:
        self.deployment = config.name
        self.monitors = {monitor.name: LiveHistory(monitor, keep) for monitor in config.monitors}

    @property
    def full(self) -> bool:
        return all(history.full for history in self.monitors.values())

    def add_window(self, value: bytes, offset: int, published_ms: int) -> None:
        try:
            window = msgspec.json.decode(value, type=Window)
        except msgspec.DecodeError:
            return
        if history := self.monitors.get(window.monitor):
            history.add(window, offset, published_ms)

    def add_alert(self, value: bytes) -> None:
        try:
            alert = Alert.model_validate_json(value)
        except ValidationError:
            return
        if alert.deployment == self.deployment and (history := self.monitors.get(alert.monitor)):
            history.incidents.add(alert)
