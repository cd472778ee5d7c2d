"""`driftwire replay`: where a replay's results go."""

import heapq
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from rich.console import Console

from monitors.alert import Alert
from stream.basics.errors import BadUsage, Failure
from stream.config.monitor import MonitorConfig
from stream.replay.engine import Verdicts
from stream.replay.replay import DrillPlan, Replay
from stream.replay.scores import emit
from stream.sources.inputs import Inputs
from stream.sources.span import Span
from stream.sources.targets import write
from stream.views.console import print_facts
from stream.views.text import line

if TYPE_CHECKING:
    from stream.views.replay_report import ReplayReport


class Explainer(Protocol):
    """Says, for a report, what the events of each incident have in common."""

    def add(self, verdicts: Verdicts) -> None: ...

    def sentences(self, incidents: Collection[str]) -> Mapping[str, Sequence[str]]: ...


@dataclass(frozen=True, kw_only=True)
class Backtest:
    inputs: Inputs
    span: Span
    reference: str | None
    drill: DrillPlan | None
    as_json: bool
    report_path: Path | None
    publish: Callable[[list[Alert]], None] | None
    arguments: Sequence[str]  # those with which another command finds the same incidents
    explainer: Callable[[Replay, Inputs], Explainer] | None = None

    def run(self) -> None:
        try:
            replay = Replay(
                self.inputs, self.span, self.reference, drill=self.drill, windows=bool(self.report_path)
            )
            report = _report(replay) if self.report_path else None
            explainer = self.explainer(replay, self.inputs) if self.explainer else None
            self._follow(replay, report, explainer)
        except Failure as failure:
            if self.report_path and not isinstance(failure, BadUsage):
                write(self.report_path, self._page_of(failure))  # or an older report would pass for this one
            raise
        self._sum_up(replay, report)
        if report and self.report_path:
            page = report.html(
                warnings=replay.remarks(),
                explain=lambda shown: explainer.sentences([each.id for each in shown]) if explainer else {},
                arguments=self.arguments,
            )
            write(self.report_path, page)
        for summary in replay.summaries.values():
            if failed := summary.failure():
                raise failed

    def _follow(self, replay: Replay, report: "ReplayReport | None", explainer: Explainer | None) -> None:
        with closing(replay.steps()) as steps:
            for verdicts in steps:
                if explainer:
                    explainer.add(verdicts)
                for name, verdict in verdicts.items():
                    if report:
                        report.add(
                            name, events=verdict.events, windows=verdict.windows,
                            alerts=verdict.alerts, positions=verdict.positions,
                        )  # fmt: skip
                if alerts := list(heapq.merge(*(each.alerts for each in verdicts.values()), key=_when)):
                    self._announce(alerts)

    def _announce(self, alerts: list[Alert]) -> None:
        if self.publish:
            self.publish(alerts)
        if self.as_json:
            emit("".join(f"{alert.model_dump_json()}\n" for alert in alerts).encode())
        else:
            Console(soft_wrap=True).print(*map(line, alerts), sep="\n")

    def _sum_up(self, replay: Replay, report: "ReplayReport | None") -> None:
        console = Console(stderr=self.as_json)
        for name, summary in replay.summaries.items():
            facts, drill, source = summary.facts(), summary.drill(), summary.source.name
            drilled = [("injected", drill.injected), ("drill", drill.result)] if drill else []
            console.print()
            print_facts(console, f"{name} on {source}" if self.inputs.config else source, facts + drilled)
            if report:
                failure = str(summary.failure() or "") or None
                report.add(name, windows=summary.monitor.finish())
                report.conclude(name, facts=facts, warnings=summary.warnings(), failure=failure, drill=drill)

    def _page_of(self, failure: Failure) -> str:
        from stream.views.replay_report import ReplayReport  # loads jinja2

        config = self.inputs.config
        monitors = config.monitors if config else [MonitorConfig(name="file", topic="file")]
        report = ReplayReport(monitors, source=self.inputs.file or "the topics")
        for monitor in monitors:
            report.conclude(monitor.name, failure=str(failure))
        return report.html()


def _report(replay: Replay) -> "ReplayReport":
    from stream.views.replay_report import ReplayReport  # loads jinja2

    monitors = [monitor for source in replay.sources for monitor in source.monitors]
    name = ", ".join(source.name for source in replay.sources)
    return ReplayReport(monitors, source=name, unit=replay.sources[0].unit)


def _when(alert: Alert) -> float:
    return alert.time.timestamp() if alert.time else 0
