"""`driftwire forward`: a thread for each receiver, and one HTTP port for their health."""

import logging
import threading
from collections import ChainMap
from collections.abc import Callable, Sequence
from functools import partial

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from stream.basics.errors import BadUsage
from stream.cluster.admin import Admin
from stream.config.deployment import Config
from stream.forward.alertmanager import Alertmanager
from stream.forward.loop import ReceiverLoop
from stream.service.http import Route, health_reply, listen, metrics
from stream.service.supervised import Supervisor, ThreadHealth

log = logging.getLogger(__name__)

DEFAULT_PORT = 7469


def forward(config: Config, http: str | None, stop: threading.Event) -> None:
    """Deliver until stopped. Trouble with Kafka is a failure at the start, and is waited out later."""
    loops, health = _loops(config), ThreadHealth()
    supervisor = Supervisor(health, stop)
    for loop in loops:  # no trouble of one receiver may end delivery to the others
        supervisor.add(_thread_name(loop), loop.work, waits_out=Exception)
        if isinstance(loop.receiver, Alertmanager):
            resend = partial(loop.receiver.keep_open, loop.open_incidents)
            supervisor.add(f"re-sending to {loop.name}", resend, waits_out=Exception)
    with listen(ForwarderHealth(config.name, loops, health).routes(), http, default_port=DEFAULT_PORT) as url:
        with Admin(config.kafka) as admin:
            admin.partition_count(config.alerts_topic, needs={"READ"})
        log.info("metrics at %s/metrics", url)
        supervisor.run(ready=f"forwarding {config.alerts_topic}")


def _loops(config: Config) -> list[ReceiverLoop]:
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
        if not any(receiver.route.takes_labels(monitor.labels) for monitor in config.monitors):
            wanted = ", ".join(
                f"{name}={' or '.join(values)}" for name, values in receiver.route.labels.items()
            )
            raise BadUsage(f"receiver {receiver.name} routes on the labels {wanted}, which no monitor has")
    groups = config.forward.groups(config.name)
    return [ReceiverLoop(config, receiver, groups[receiver.name]) for receiver in config.forward.receivers]


def _thread_name(loop: ReceiverLoop) -> str:
    return f"delivery to {loop.name}"


class ForwarderHealth(Collector):
    """Ready while Kafka answers, and healthy while the receivers do too."""

    def __init__(self, deployment: str, loops: Sequence[ReceiverLoop], threads: ThreadHealth) -> None:
        self._deployment, self._loops, self._threads = deployment, loops, threads

    def routes(self) -> dict[str, Route]:
        def probe(problems: Callable[[ReceiverLoop], dict[str, str]]) -> Route:
            return lambda _: health_reply(ChainMap(*map(problems, self._loops)))

        return {
            "/metrics": metrics(self),
            "/livez": lambda _: health_reply({}),
            "/readyz": probe(self._unready),
            "/healthz": probe(self._problems),
        }

    def _unready(self, loop: ReceiverLoop) -> dict[str, str]:
        problem = self._threads.unready().get(_thread_name(loop))
        return {loop.name: problem} if problem else {}

    def _problems(self, loop: ReceiverLoop) -> dict[str, str]:
        failing = {
            endpoint.name: endpoint.problem for endpoint in loop.receiver.endpoints if endpoint.problem
        }
        return failing | self._unready(loop)

    def collect(self) -> list[Metric]:
        name, labels = "driftwire_forward_{}".format, ["deployment", "receiver"]
        healthy = GaugeMetricFamily(name("healthy"), "1 while Kafka and the receiver answer.", labels=labels)
        lag = GaugeMetricFamily(name("lag"), "Offsets of the alert topic that wait.", labels=labels)
        failures = CounterMetricFamily(name("failures"), "Requests that must be tried again.", labels=labels)
        alerts = CounterMetricFamily(name("alerts"), "Alerts dealt with.", labels=[*labels, "outcome"])
        for loop in self._loops:
            who = [self._deployment, loop.name]
            healthy.add_metric(who, not self._problems(loop))
            failures.add_metric(who, sum(endpoint.failures for endpoint in loop.receiver.endpoints))
            for outcome, count in loop.outcomes.items():
                alerts.add_metric([*who, outcome], count)
            if (waiting := loop.lag) is not None:
                lag.add_metric(who, waiting)
        return [healthy, lag, failures, alerts]
