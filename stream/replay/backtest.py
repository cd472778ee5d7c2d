"""A whole replay: its monitors, and where their results go."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from monitors.alert import Alert
from monitors.monitor import Monitor
from stream.cluster.bounds import parse_bound
from stream.config.monitor import MonitorConfig
from stream.replay.drill import Drill, Injection
from stream.replay.engine import replaying
from stream.replay.references import given_references, sample_of
from stream.replay.scores import emit
from stream.replay.summary import Summary
from stream.sources.inputs import Inputs
from stream.sources.source import EventSource
from stream.sources.span import Span
from stream.sources.targets import write
from stream.views.console import ProgressBar, print_facts
from stream.views.text import line

if TYPE_CHECKING:
    from stream.views.replay_report import ReplayReport

SHOWN_BY_REPORT = ("events", "incidents")


@dataclass(frozen=True, kw_only=True)
class Backtest:
    inputs: Inputs
    span: Span
    reference: str | None
    inject: tuple[str, str, float] | None  # the file, the point and the share
    as_json: bool
    report_path: Path | None
    publish: Callable[[list[Alert]], None] | None

    def run(self) -> None:
        sources = self.inputs.sources(self.span, by_time=True)
        summaries = {m.name: self._prepare(source, m) for source in sources for m in source.monitors}
        report = _report(sources) if self.report_path else None
        for source in sources:
            self._replay(source, summaries, report)
        notes = self._sum_up(summaries)
        if report and self.report_path:
            write(self.report_path, report.html(notes=notes))
        for summary in summaries.values():
            if failure := summary.failure():
                raise failure

    def _prepare(self, source: EventSource, settings: MonitorConfig) -> Summary:
        normal = given_references(self.reference, settings, self.inputs.narrowed(settings.name))
        kind: Callable[..., Monitor] = Monitor
        if self.inject:
            file, at, share = self.inject
            injection = Injection(
                file, sample_of(self.inputs.open_file(file), settings), parse_bound(at), share
            )
            kind = partial(Drill, injection=injection)
        windows = bool(self.report_path)  # a month of them costs more than all the rest
        monitor = kind(
            settings, deployment=self.inputs.deployment, references=normal.references, windows=windows
        )
        return Summary(source, monitor, normal.references, normal.origin)

    def _replay(
        self, source: EventSource, summaries: dict[str, Summary], report: "ReplayReport | None"
    ) -> None:
        monitors, bar = {m.name: summaries[m.name].monitor for m in source.monitors}, ProgressBar(source)
        with replaying(source, monitors, bar) as steps:
            for verdicts in steps:
                for name, verdict in verdicts.items():
                    summaries[name].add(verdict)
                    if report:
                        report.add(
                            name, events=verdict.events, windows=verdict.windows,
                            alerts=verdict.alerts, positions=verdict.positions,
                        )  # fmt: skip
                if alerts := list(heapq.merge(*(each.alerts for each in verdicts.values()), key=_when)):
                    bar.hide()
                    self._announce(alerts)
        if report:
            for name, monitor in monitors.items():
                report.add(name, windows=monitor.finish())

    def _announce(self, alerts: list[Alert]) -> None:
        if self.publish:
            self.publish(alerts)
        if self.as_json:
            emit("".join(f"{alert.model_dump_json()}\n" for alert in alerts).encode())
        else:
            Console(soft_wrap=True).print(*map(line, alerts), sep="\n")

    def _sum_up(self, summaries: dict[str, Summary]) -> list[str]:
        """Print each monitor's facts, and return those that a report does not show by itself."""
        console, notes = Console(stderr=self.as_json), []
        for name, summary in summaries.items():
            facts, source = summary.facts(), summary.source.name
            console.print()
            print_facts(console, f"{name} on {source}" if self.inputs.config else source, facts)
            whose = f" ({name})" if len(summaries) > 1 else ""
            notes += [f"{key.title()}{whose}: {fact}." for key, fact in facts if key not in SHOWN_BY_REPORT]
        return notes


def _report(sources: list[EventSource]) -> "ReplayReport":
    from stream.views.replay_report import ReplayReport  # loads jinja2

    monitors = [monitor for source in sources for monitor in source.monitors]
    return ReplayReport(monitors, source=", ".join(source.name for source in sources), unit=sources[0].unit)


def _when(alert: Alert) -> float:
    return alert.time.timestamp() if alert.time else 0
