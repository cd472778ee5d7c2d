"""The live page. `?monitor=NAME` shows one monitor in full, and `&segment=TEXT` finds its segments."""

from collections.abc import Mapping

from stream.basics import clock
from stream.service.health import WorkerHealth
from stream.service.http import Reply
from stream.views.pages import policy, render
from stream.views.status import status_of
from stream.views.watcher import KEEP_WINDOWS, Reading, Watcher

BRIEF_WINDOWS = 180


def page(template: str, watcher: Watcher, health: WorkerHealth, query: Mapping[str, str]) -> Reply:
    chosen = query.get("monitor")
    with watcher.look() as reading:
        monitors = reading.board.monitors
        if chosen and chosen not in monitors:
            return Reply(f"No such monitor. There are: {', '.join(monitors)}\n", 404)
        now_ms = clock.now_ms()
        statuses = {
            name: status_of(
                recent, now_ms=now_ms, current=reading.current and bool(reading.complete or recent.latest)
            )
            for name, recent in monitors.items()
        }
        windows = KEEP_WINDOWS if chosen else BRIEF_WINDOWS
        html = render(
            template,
            live=True,
            deployment=reading.board.deployment,
            banners=_banners(reading, health),
            statuses=statuses.values(),
            panels=[
                (statuses[name], monitors[name].panel(windows)) for name in ([chosen] if chosen else monitors)
            ],
            chosen=chosen,
            find=query.get("segment", ""),
        )
    return Reply(html, content_type="text/html", policy=policy(live=True))


def _banners(reading: Reading, health: WorkerHealth) -> list[tuple[str, str]]:
    """The tone and the text of each."""
    if reading.problem:
        return [("critical", f"This page cannot be kept up to date: {reading.problem}")]
    if not reading.current:
        return [("warning", "Waiting for Kafka. What is shown may be out of date.")]
    return [
        ("warning", f"This worker reports: {problem}") for problem in sorted(set(health.problems.values()))
    ]
