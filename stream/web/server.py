"""A worker's HTTP port."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from stream.config.deployment import Config
from stream.web.listener import Route, health, listen, metrics
from stream.web.live import page
from stream.web.metrics import VitalsCollector
from stream.web.watcher import Watcher
from stream.worker.vitals import Vitals

DEFAULT_PORT = 7468


@contextmanager
def serve(config: Config, vitals: Vitals, address: str | None) -> Iterator[str]:
    """Serve the probes, the metrics and the live page, and yield their URL."""
    watcher = Watcher(config)
    routes: dict[str, Route] = {
        "/": partial(page, "live.html", watcher, vitals),
        "/monitors": partial(page, "monitors.html", watcher, vitals),
        "/metrics": metrics(VitalsCollector(config, vitals)),
        "/livez": lambda _: health({}),
        "/healthz": lambda _: health(vitals.problems),
        "/readyz": lambda _: health(dict.fromkeys(vitals.starting, "starting") | vitals.problems),
    }
    with closing(watcher), listen(routes, address, default_port=DEFAULT_PORT) as url:
        yield url
