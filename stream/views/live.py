"""The live page. `?monitor=NAME` shows one monitor in full, and `&segment=TEXT` finds its segments."""

from collections.abc import Mapping

from stream.basics import clock
from stream.service.health import WorkerHealth
from stream.service.http import Reply
from stream.views.pages import policy, render
from stream.views.status import status_of
from stream.views.watcher import KEEP_WINDOWS, BoardState, Watcher

BRIEF_WINDOWS = 180


def page(template: str, watcher: Watcher, health: WorkerHealth, query: Mapping[str, str]) -> Reply:
    chosen = query.get("monitor")
    with watcher.look() as state:
        monitors = state.board.monitors
        if chosen and chosen not in monitors:
            return Reply(f"No such monitor. There are: {', '.join(monitors)}\n", 404)
        now_ms = clock.now_ms()
        statuses = {
            name: status_of(
                history, now_ms=now_ms, current=state.current and bool(state.complete or history.latest)
            )
            for name, history in monitors.items()
        }
        windows = KEEP_WINDOWS if chosen else BRIEF_WINDOWS
        html = render(
            template,
            live=True,
            deployment=state.board.deployment,
            banners=_banners(state, health),
            statuses=statuses.values(),
            panels=[
                (statuses[name], monitors[name].panel(windows)) for name in ([chosen] if chosen else monitors)
            ],
            chosen=chosen,
            find=query.get("segment", ""),
        )
    return Reply(html, content_type="text/html", policy=policy(live=True))


def _banners(state: BoardState, health: WorkerHealth) -> list[tuple[str, str]]:
    """The tone and the text of each."""
    if state.problem:
        return [("critical", f"This page cannot be kept up to date: {state.problem}")]
    if not state.current:
        return [("warning", "Waiting for Kafka. What is shown may be out of date.")]
    return [
        ("warning", f"This worker reports: {problem}") for problem in sorted(set(health.problems.values()))
    ]
