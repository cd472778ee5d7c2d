"""Incidents that a replay raises."""

from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path

from monitors.alert import Alert
from stream.explain.analysis import Depth, explain, without_events
from stream.explain.choosing import chosen
from stream.explain.explanation import Explanation
from stream.explain.file_samples import FileRequest, PackedColumn, filled
from stream.explain.joining import joined, needs_join
from stream.explain.sample import EVENTS, EventSample
from stream.explain.wording import basis, sentences
from stream.replay.engine import Verdicts
from stream.replay.replay import Replay
from stream.sources.actuals import ActualsTable
from stream.sources.files.source import FileSource
from stream.sources.inputs import Inputs
from stream.views.incidents import to_ms

REPORT_EVENTS, FEWEST_EVENTS = 60_000, 2500  # shared by a report's incidents, and the least for each
PIPE = "a pipe cannot be read a second time, to find an incident's messages; save it to a file first"


class ReplayExplainer:
    """Takes a replay's verdicts as they come."""

    def __init__(self, replay: Replay, inputs: Inputs) -> None:
        self._replay, self._inputs = replay, inputs
        self._file = source if isinstance(source := replay.sources[0], FileSource) else None
        self._offsets, self._times = PackedColumn(), PackedColumn()  # a file has one monitor
        self._alerts: dict[str, Alert] = {}  # the last of each incident
        self._spans: dict[str, tuple[int, int]] = {}  # positions of its onset and of its last alert

    @property
    def reads_a_pipe(self) -> bool:
        if (actuals := self._inputs.actuals) and (actuals == "-" or Path(actuals).is_fifo()):
            return True
        return bool(self._file and (self._inputs.file == "-" or self._file.progress is None))

    def add(self, verdicts: Verdicts) -> None:
        for verdict in verdicts.values():
            if self._file:
                self._offsets.add(verdict.events.offset)
                self._times.add(verdict.events.time)
            for alert, (at, onset, *_) in zip(verdict.alerts, verdict.positions, strict=True):
                self._alerts[alert.incident] = alert
                self._spans[alert.incident] = self._spans.get(alert.incident, [onset])[0], at

    def find(self, wanted: str) -> Alert:
        """Replay until the incident whose id starts so is over."""
        with closing(self._replay.steps()) as steps:
            for verdicts in steps:
                self.add(verdicts)
                alerts = (alert for verdict in verdicts.values() for alert in verdict.alerts)
                if len(wanted) >= 8 and any(
                    a.state == "resolved" and a.incident.startswith(wanted) for a in alerts
                ):
                    break
        names = ", ".join(source.name for source in self._replay.sources)
        advice = "give the config and options of the replay that raised it"
        return chosen(wanted, self._alerts.values(), f"a replay of {names}", advice)

    def sentences(self, incidents: Collection[str]) -> dict[str, list[str]]:
        """For a report, by incident."""
        if self.reads_a_pipe:
            return {incident: [f"Not examined: {PIPE}."] for incident in incidents}
        depth = Depth(min(max(REPORT_EVENTS // max(len(incidents), 1), FEWEST_EVENTS), EVENTS))
        found = self.explanations([self._alerts[incident] for incident in incidents], depth)
        return {each.incident: [*sentences(each), *filter(None, [basis(each)])] for each in found}

    def explanations(self, alerts: Collection[Alert], depth: Depth) -> Iterator[Explanation]:
        plain = {alert.incident: found for alert in alerts if (found := without_events(alert))}
        yield from plain.values()
        alerts = [alert for alert in alerts if alert.incident not in plain]
        actuals = self._actuals(alerts)
        if self._file:
            yield from self._in_file(alerts, self._file, depth, actuals)
            return
        from stream.explain.live import explain_on_topic  # loads the Kafka client

        config = self._inputs.needed_config("a topic")
        yield from (explain_on_topic(alert, config, depth, actuals) for alert in alerts)

    def _actuals(self, alerts: Collection[Alert]) -> ActualsTable | None:
        """Those of `--actuals`, if an incident needs them."""
        path, monitor = self._inputs.actuals, self._replay.sources[0].monitors[0]
        if not (path and any(needs_join(alert, monitor) for alert in alerts)):
            return None
        return ActualsTable(FileSource(path, monitor.actuals_reader, self._inputs.registry))

    def _in_file(
        self, alerts: Collection[Alert], file: FileSource, depth: Depth, actuals: ActualsTable | None
    ) -> Iterator[Explanation]:
        requests = [FileRequest.of(a, self._positions(a), self._offsets, depth.events) for a in alerts]
        for alert, pieces in filled(requests, iter(file.head.chunks)):
            sample = EventSample.of(pieces, file.monitor, file.head.registry)
            if sample and actuals is not None and needs_join(alert, file.monitor):
                sample = joined(sample, actuals, alert)
            yield explain(alert, sample, depth)

    def _positions(self, alert: Alert) -> range:
        (onset, last), count = self._spans[alert.incident], len(self._offsets)
        if alert.state != "resolved":
            return range(onset, count)
        end = self._times.first_above(to_ms(alert.end)) if alert.end else count
        return range(onset, min(end, last + 1))
