"""A whole replay: its monitors, and where their results go."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import click
from rich.console import Console

from monitors.alert import Alert
from monitors.monitor import Monitor
from stream.alerts.text import line
from stream.config.monitor import MonitorConfig
from stream.replay.baseline import baseline, sample_of
from stream.replay.drill import Drill, Injection
from stream.replay.engine import replay_feed
from stream.replay.feed import Feed
from stream.replay.inputs import Inputs
from stream.replay.span import Span, bound_of
from stream.replay.summary import Summary
from stream.replay.targets import write
from stream.replay.terminal import Bar, print_facts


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
        monitors = [monitor for feed in feeds for monitor in feed.monitors]
        summaries = {m.name: self._prepare(feed, m) for feed in feeds for m in feed.monitors}
        report = None
        if self.report_path:
            from stream.web.replay_report import ReplayReport  # loads jinja2

            report = ReplayReport(monitors, source=", ".join(feed.name for feed in feeds))
        for feed in feeds:
            bar = Bar(feed)
            with bar.following(
                replay_feed(feed, {m.name: summaries[m.name].monitor for m in feed.monitors})
            ) as steps:
                for verdicts in steps:
                    for name, v in verdicts.items():
                        summaries[name].add(v)
                        if report:
                            report.add(
                                name,
                                events=v.events,
                                windows=v.windows,
                                alerts=v.alerts,
                                positions=v.positions,
                            )
                    if alerts := list(heapq.merge(*(v.alerts for v in verdicts.values()), key=_when)):
                        bar.hide()
                        self._announce(alerts)
        notes = self._sum_up(summaries)
        if report and self.report_path:
            for name, summary in summaries.items():
                report.add(name, windows=summary.monitor.finish())
            write(self.report_path, report.html(notes=notes))
        for summary in summaries.values():
            if failure := summary.failure():
                raise failure

    def _prepare(self, feed: Feed, settings: MonitorConfig) -> Summary:
        normal, deployment = (
            baseline(self.reference, settings, self.inputs.narrowed(settings.name)),
            self.inputs.deployment,
        )
        if self.inject:
            file, at, share = self.inject
            injection = Injection(file, sample_of(self.inputs.file_feed(file), settings), bound_of(at), share)
            monitor: Monitor = Drill(settings, injection, deployment=deployment, references=normal.references)
        else:
            monitor = Monitor(settings, deployment=deployment, references=normal.references)
        return Summary(feed, monitor, normal.references, normal.origin)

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
            facts = summary.facts()
            console.print()
            print_facts(
                console, f"{name} on {summary.feed.name}" if self.inputs.config else summary.feed.name, facts
            )
            whose = f" ({name})" if len(summaries) > 1 else ""
            notes += [
                f"{label.title()}{whose}: {fact}."
                for label, fact in facts
                if label not in ("events", "incidents")
            ]
        return notes


def _when(alert: Alert) -> float:
    return alert.time.timestamp() if alert.time else 0
