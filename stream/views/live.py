"""The live page: all monitors, or `?monitor=NAME`, or `?incident=ID`.

A monitor's page also takes `segment=TEXT` to find segments, and the page numbers `segments` and `incidents`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from stream.basics import clock
from stream.service.health import WorkerHealth
from stream.service.http import Reply
from stream.views.board import Board
from stream.views.pages import policy, render
from stream.views.status import MonitorStatus, in_words, status_of, trouble_first
from stream.views.watcher import KEEP_WINDOWS, BoardState, Watcher

CARDS, CARD_WINDOWS = 3, 180  # the overview's first monitors have charts too
PAGE_ROWS = 20


@dataclass(frozen=True)
class ListPage:
    """Some of a long list's rows. The query's `key` holds the page's number."""

    items: Sequence[Any]
    query: Mapping[str, str]
    key: str

    @property
    def pages(self) -> int:
        return max(1, -(-len(self.items) // PAGE_ROWS))

    @property
    def number(self) -> int:
        asked = self.query.get(self.key, "")[:9]
        return min(max(int(asked), 1), self.pages) if asked.isdecimal() else 1

    @property
    def skipped(self) -> int:
        return (self.number - 1) * PAGE_ROWS

    @property
    def rows(self) -> Sequence[Any]:
        return self.items[self.skipped :][:PAGE_ROWS]

    def link(self, number: int) -> str:
        return f"?{urlencode({**self.query, self.key: number})}#{self.key}"


def page(template: str, watcher: Watcher, health: WorkerHealth, query: Mapping[str, str]) -> Reply:
    with watcher.look() as state:
        now_ms = clock.now_ms()
        statuses = {
            name: status_of(
                history, now_ms=now_ms, current=state.current and bool(state.complete or history.latest)
            )
            for name, history in state.board.monitors.items()
        }
        view = _view(state.board, statuses, query)
        summary = in_words(list(statuses.values()))
        trouble = ", ".join(words for tone, words in summary if tone != "normal")
        html = render(
            template,
            live=True,
            title=" · ".join(filter(None, [trouble, view.get("subject"), state.board.deployment])),
            deployment=state.board.deployment,
            banners=_banners(state, health),
            summary=summary,
            current=state.current,
            now_ms=now_ms,
            query=query,
            **view,
        )
    missing = "missing" in view and (state.current or "incident" not in query)
    return Reply(html, 404 if missing else 200, content_type="text/html", policy=policy(live=True))


def _view(board: Board, statuses: Mapping[str, MonitorStatus], query: Mapping[str, str]) -> dict[str, Any]:
    """The template that the query asks for, and its values. What is not found leaves the overview."""
    wanted, name = query.get("incident"), query.get("monitor")
    if wanted:
        name = next((name for name, each in board.monitors.items() if wanted in each.incidents.by_id), None)
    if name not in board.monitors:
        ranked = trouble_first(list(statuses.values()))
        drawn = [status for status in ranked if status.updated or status.open_incidents or len(ranked) == 1]
        cards = [(status, board.monitors[status.monitor].panel(CARD_WINDOWS)) for status in drawn[:CARDS]]
        rows = [(status, board.monitors[status.monitor].incidents.open()) for status in ranked]
        missing = {"missing": wanted or name} if wanted or name else {}
        return {"view": "overview.html", "rows": rows, "cards": cards, **missing}
    panel = board.monitors[name].panel(KEEP_WINDOWS)
    view = {"status": statuses[name], "panel": panel, "subject": name}
    if wanted:
        incident = panel.incidents.by_id[wanted]
        return view | {"view": "incident.html", "incident": incident, "subject": f"{incident.title} · {name}"}
    segments = panel.matching(query.get("segment", "")) if panel.points else []
    return view | {
        "view": "monitor.html",
        "incidents": ListPage(panel.incidents.ranked(), query, "incidents"),
        "segments": ListPage(segments, query, "segments"),
    }


def _banners(state: BoardState, health: WorkerHealth) -> list[tuple[str, str]]:
    """The tone and the text of each."""
    if state.problem:
        return [("critical", f"This page cannot be kept up to date: {state.problem}")]
    if not state.current:
        return [("warning", "Waiting for Kafka. What is shown may be out of date.")]
    return [
        ("warning", f"This worker reports: {problem}") for problem in sorted(set(health.problems.values()))
    ]
