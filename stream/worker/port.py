"""A worker's HTTP port."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from stream.config.deployment import Config
from stream.service.health import WorkerHealth
from stream.service.http import Route, health_reply, listen, metrics
from stream.views.live import page
from stream.views.metrics import HealthCollector
from stream.views.watcher import Watcher

DEFAULT_PORT = 7468


@contextmanager
def serve(config: Config, health: WorkerHealth, address: str | None) -> Iterator[str]:
    """Serve the probes, the metrics and the live page, and yield their URL."""
    watcher = Watcher(config)
    routes: dict[str, Route] = {
        "/": partial(page, "live.html", watcher, health),
        "/monitors": partial(page, "live_main.html", watcher, health),
        "/metrics": metrics(HealthCollector(config, health)),
        "/livez": lambda _: health_reply({}),
        "/healthz": lambda _: health_reply(health.problems),
        "/readyz": lambda _: health_reply(health.unready()),
    }
    with closing(watcher), listen(routes, address, default_port=DEFAULT_PORT) as url:
        yield url
