"""A whole replay: its monitors, and where their results go."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click
from rich.console import Console

from monitors.alert import Alert
from monitors.monitor import Monitor
from stream.config.monitor import MonitorConfig
from stream.replay.baseline import baseline, sample_of
from stream.replay.drill import Drill, Injection
from stream.replay.engine import replay_feed
from stream.replay.summary import Summary
from stream.replay.targets import write
from stream.replay.terminal import Bar, print_facts
from stream.sources.feed import Feed
from stream.sources.inputs import Inputs
from stream.sources.span import Span, bound_of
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
        feeds = self.inputs.feeds(self.span, in_order=True)
        summaries = {m.name: self._prepare(feed, m) for feed in feeds for m in feed.monitors}
        report = _report(feeds) if self.report_path else None
        for feed in feeds:
            self._replay(feed, summaries, report)
        notes = self._sum_up(summaries)
        if report and self.report_path:
            write(self.report_path, report.html(notes=notes))
        for summary in summaries.values():
            if failure := summary.failure():
                raise failure

    def _prepare(self, feed: Feed, settings: MonitorConfig) -> Summary:
        normal = baseline(self.reference, settings, self.inputs.narrowed(settings.name))
        kind: Callable[..., Monitor] = Monitor
        if self.inject:
            file, at, share = self.inject
            injection = Injection(file, sample_of(self.inputs.file_feed(file), settings), bound_of(at), share)
            kind = partial(Drill, injection=injection)
        windows = bool(self.report_path)  # a month of them costs more than all the rest
        monitor = kind(
            settings, deployment=self.inputs.deployment, references=normal.references, windows=windows
        )
        return Summary(feed, monitor, normal.references, normal.origin)

    def _replay(self, feed: Feed, summaries: dict[str, Summary], report: "ReplayReport | None") -> None:
        monitors, bar = {m.name: summaries[m.name].monitor for m in feed.monitors}, Bar(feed)
        with bar.following(replay_feed(feed, monitors)) as steps:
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
            click.echo("\n".join(alert.model_dump_json() for alert in alerts).encode())
        else:
            Console(soft_wrap=True).print(*map(line, alerts), sep="\n")

    def _sum_up(self, summaries: dict[str, Summary]) -> list[str]:
        """Print each monitor's facts, and return those that a report does not show by itself."""
        console, notes = Console(stderr=self.as_json), []
        for name, summary in summaries.items():
            facts, source = summary.facts(), summary.feed.name
            console.print()
            print_facts(console, f"{name} on {source}" if self.inputs.config else source, facts)
            whose = f" ({name})" if len(summaries) > 1 else ""
            notes += [f"{key.title()}{whose}: {fact}." for key, fact in facts if key not in SHOWN_BY_REPORT]
        return notes


def _report(feeds: list[Feed]) -> "ReplayReport":
    from stream.views.replay_report import ReplayReport  # loads jinja2

    monitors = [monitor for feed in feeds for monitor in feed.monitors]
    return ReplayReport(monitors, source=", ".join(feed.name for feed in feeds), unit=feeds[0].unit)


def _when(alert: Alert) -> float:
    return alert.time.timestamp() if alert.time else 0
