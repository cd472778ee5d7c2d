"""A replay's sources and monitors. It judges, and says nothing of its alerts."""

from collections.abc import Callable, Generator
from functools import partial

from monitors.monitor import Monitor
from stream.cluster.bounds import parse_bound
from stream.config.monitor import MonitorConfig
from stream.replay.actuals import JoinedSource
from stream.replay.drill import Drill, Injection
from stream.replay.engine import Verdicts, replaying
from stream.replay.references import given_references, sample_of
from stream.replay.summary import Summary
from stream.sources.inputs import Inputs
from stream.sources.source import EventSource
from stream.sources.span import Span
from stream.views.console import ProgressBar

DrillPlan = tuple[str, str, float]  # the file of outliers, where they start, and their share


class Replay:
    def __init__(
        self, inputs: Inputs, span: Span, reference: str | None, *, drill: DrillPlan | None = None,
        windows: bool = False,
    ) -> None:  # fmt: skip
        """`windows` are off unless they are needed: a month of them costs more than all the rest."""
        self._inputs, self._reference, self._drill, self._windows = inputs, reference, drill, windows
        self._joined = [JoinedSource(source).open(inputs) for source in inputs.sources(span, by_time=True)]
        self.sources = [joined.source for joined in self._joined]
        self.summaries = {
            monitor.name: self._prepare(joined.source, joined.rules(monitor))
            for joined in self._joined
            for monitor in joined.source.monitors
        }

    def steps(self) -> Generator[Verdicts, None, None]:
        """Each source to its end. The progress bar makes way whenever there are alerts."""
        for joined in self._joined:
            monitors = {each.name: self.summaries[each.name].monitor for each in joined.source.monitors}
            with replaying(joined, monitors, bar := ProgressBar(joined)) as steps:
                for verdicts in steps:
                    for name, verdict in verdicts.items():
                        self.summaries[name].add(verdict)
                        if verdict.alerts:
                            bar.hide()
                    yield verdicts

    def remarks(self) -> list[str]:
        return [text for joined in self._joined for text in joined.remarks()]

    def _prepare(self, source: EventSource, settings: MonitorConfig) -> Summary:
        normal = given_references(self._reference, settings, self._inputs.narrowed(settings.name))
        kind: Callable[..., Monitor] = Monitor
        remarks = []
        if self._drill:
            file, at, share = self._drill
            outliers = self._inputs.open_file(file)
            injection = Injection(file, sample_of(outliers, settings), parse_bound(at), share)
            kind, remarks = partial(Drill, injection=injection), outliers.remarks()
        deployment = self._inputs.deployment
        monitor = kind(settings, deployment=deployment, references=normal.references, windows=self._windows)
        monitor.windows.only_drawn = True
        return Summary(source, monitor, normal, remarks)
