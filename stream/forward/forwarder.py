"""`driftwire forward`: a courier for each receiver, and one HTTP port for their health."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from stream.basics.errors import BadUsage, Failure
from stream.cluster import clients
from stream.cluster.failures import explained
from stream.cluster.topics import partition_count
from stream.config.deployment import Config
from stream.forward.alertmanager import Alertmanager
from stream.forward.loop import ReceiverLoop
from stream.service.http import Route, health_reply, listen, metrics

log = logging.getLogger(__name__)

DEFAULT_PORT = 7469
STUCK_S = 300  # well past every timeout that the clients are given
STOPPING_S = 15  # for a request in flight and its commit


def forward(config: Config, http: str | None, stop: threading.Event) -> None:
    """Deliver until stopped. Trouble with Kafka is a failure at the start, and is waited out later."""
    couriers = _couriers(config, stop)
    with listen(_routes(config.name, couriers), http, default_port=DEFAULT_PORT) as url:
        with clients.admin(config.kafka) as admin, explained(admin):
            partition_count(admin, config.alerts_topic, needs={"READ"})
        log.info("forwarding %s; metrics at %s/metrics", config.alerts_topic, url)
        threads = [thread for courier in couriers for thread in _threads(courier, stop)]
        for thread in threads:
            thread.start()
        while not stop.wait(1):
            _watch(couriers)
        deadline = time.monotonic() + STOPPING_S
        for thread in threads:
            thread.join(deadline - time.monotonic())


def _couriers(config: Config, stop: threading.Event) -> list[ReceiverLoop]:
    if config.forward is None:
        raise BadUsage(
            "the config has no `forward` section. Add one, such as:\n"
            'forward:\n  receivers:\n    - {name: chat, kind: slack, url: "${SLACK_WEBHOOK_URL}"}'
        )
    monitors = [monitor.name for monitor in config.monitors]
    for receiver in config.forward.receivers:
        if unknown := set(receiver.route.monitor) - set(monitors):
            raise BadUsage(
                f"receiver {receiver.name} routes on monitor {min(unknown)!r}, "
                f"but the config's monitors are {', '.join(monitors)}"
            )
    groups = config.forward.groups(config.name)
    return [
        ReceiverLoop(config, receiver, groups[receiver.name], stop) for receiver in config.forward.receivers
    ]


def _watch(couriers: Sequence[ReceiverLoop]) -> None:
    for courier in couriers:
        courier.silent_s += 1
        if courier.silent_s > STUCK_S:
            raise Failure(f"delivery to {courier.name} has hung for {STUCK_S} s; exiting to be restarted")


def _threads(courier: ReceiverLoop, stop: threading.Event) -> Iterator[threading.Thread]:
    yield threading.Thread(target=courier.run, daemon=True)
    if isinstance(courier.receiver, Alertmanager):
        yield threading.Thread(
            target=courier.receiver.keep_open, args=(courier.open_incidents, stop), daemon=True
        )


def _routes(deployment: str, couriers: Sequence[ReceiverLoop]) -> dict[str, Route]:
    return {
        "/metrics": metrics(ReceiverCollector(deployment, couriers)),
        "/livez": lambda _: health_reply({}),
        "/readyz": lambda _: health_reply({c.name: problem for c in couriers if (problem := c.problem)}),
        "/healthz": lambda _: health_reply({k: v for c in couriers for k, v in _problems(c).items()}),
    }


def _problems(courier: ReceiverLoop) -> dict[str, str]:
    problems = {
        endpoint.name: endpoint.problem for endpoint in courier.receiver.endpoints if endpoint.problem
    }
    return problems | ({courier.name: courier.problem} if courier.problem else {})


class ReceiverCollector(Collector):
    def __init__(self, deployment: str, couriers: Sequence[ReceiverLoop]) -> None:
        self._deployment = deployment
        self._couriers = couriers

    def collect(self) -> list[Metric]:
        name, labels = "driftwire_forward_{}".format, ["deployment", "receiver"]
        healthy = GaugeMetricFamily(name("healthy"), "1 while Kafka and the receiver answer.", labels=labels)
        lag = GaugeMetricFamily(name("lag"), "Offsets of the alert topic that wait.", labels=labels)
        failures = CounterMetricFamily(name("failures"), "Requests that must be tried again.", labels=labels)
        alerts = CounterMetricFamily(name("alerts"), "Alerts dealt with.", labels=[*labels, "outcome"])
        for courier in self._couriers:
            who = [self._deployment, courier.name]
            healthy.add_metric(who, not _problems(courier))
            failures.add_metric(who, sum(endpoint.failures for endpoint in courier.receiver.endpoints))
            for outcome, count in courier.outcomes.items():
                alerts.add_metric([*who, outcome], count)
            if (waiting := courier.lag) is not None:
                lag.add_metric(who, waiting)
        return [healthy, lag, failures, alerts]
