"""A worker's HTTP port."""

from collections.abc import Iterator
from contextlib import contextmanager

from stream.config.deployment import Config
from stream.web.listener import Route, health, listen, metrics
from stream.web.metrics import VitalsCollector
from stream.worker.vitals import Vitals

DEFAULT_PORT = 7468


@contextmanager
def serve(config: Config, vitals: Vitals, address: str | None) -> Iterator[str]:
    """Serve the probes, the metrics and the live page, and yield their URL."""
    routes: dict[str, Route] = {
        "/metrics": metrics(VitalsCollector(config, vitals)),
        "/livez": lambda _: health({}),
        "/healthz": lambda _: health(vitals.problems),
        "/readyz": lambda _: health(dict.fromkeys(vitals.starting, "starting") | vitals.problems),
    }
    with listen(routes, address, default_port=DEFAULT_PORT) as url:
        yield url
