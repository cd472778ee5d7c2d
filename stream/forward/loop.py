"""Takes the alert topic to one receiver, on a thread and in a consumer group of its own.

1. Alerts go out in the topic's order, and an offset is committed only once its alert is delivered or refused.
2. A new receiver gets the incidents that are open, and everything from then on; never the rest of history.
3. Starting, a rebalance and any error take one path: read the topic again for the open incidents and the ids
   already dealt with, then go on from the committed offsets.
"""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Mapping
from contextlib import closing, suppress

from monitors.alert import Alert
from stream.alerts.published import AlertParser, Published
from stream.alerts.topic import Tail, ends, held
from stream.basics.clock import now_ms
from stream.basics.errors import Failure
from stream.cluster.group import Group
from stream.cluster.history import History
from stream.config.deployment import Config
from stream.config.forward import ReceiverConfig
from stream.forward.alertmanager import Alertmanager
from stream.forward.webhooks import Slack, Webhook
from stream.views.incidents import Incidents
from stream.views.text import subject

log = logging.getLogger(__name__)

Receiver = Alertmanager | Slack | Webhook
RECEIVERS: dict[str, type[Receiver]] = {"alertmanager": Alertmanager, "slack": Slack, "webhook": Webhook}
REMEMBERED = 1000  # resolved incidents
NEW = "the open incidents are still to be delivered"  # the note on a new receiver's first offsets


class SessionOver(Exception):
    """The group has rebalanced, or the forwarder is stopping."""


class ReceiverLoop:
    def __init__(
        self, config: Config, settings: ReceiverConfig, group_id: str, stop: threading.Event
    ) -> None:
        self.name = settings.name
        self.receiver = RECEIVERS[settings.kind](settings)
        self.problem: str | None = "starting"  # with Kafka; the receiver's endpoints keep their own
        self.lag: int | None = None  # None unless this is the forwarder that delivers
        self.outcomes = Counter({"delivered": 0, "refused": 0})
        self.silent_s = 0  # the watchdog counts it up, and every turn of work clears it
        self._config = config
        self._route = settings.route
        self._group_id = group_id
        self._stop = stop
        self._started_ms = now_ms()
        self._remind_s = 0.0
        self._tail = Tail(config.kafka, config.alerts_topic, {})
        self._sieve = AlertParser(config.alerts_topic, config.name)
        self._sent: deque[str] = deque(maxlen=10 * REMEMBERED)  # ids; a repeat follows its original closely
        self._committed: dict[int, int] = {}
        self._incidents = Incidents(keep_resolved=REMEMBERED)
        self._lock = threading.Lock()  # Alertmanager's re-sending reads the incidents

    def open_incidents(self) -> list[Alert]:
        with self._lock:
            return [incident.cause for incident in self._incidents.open()]

    def run(self) -> None:
        while not self._stop.is_set():
            self.silent_s = 0
            try:
                self._take_part()
            except Failure as failure:
                self._report(str(failure))
                self._stop.wait(1)
            except Exception:
                log.exception("%s: unexpected error", self.name)
                self._report("an internal error, whose cause is in the log")
                self._stop.wait(30)

    def _report(self, problem: str) -> None:
        if not self.problem or time.monotonic() > self._remind_s:
            log.warning("%s: %s", self.name, problem)
            self._remind_s = time.monotonic() + 60
        self.problem = problem

    def _take_part(self) -> None:
        self._group = Group(self._config.kafka, self._config.alerts_topic, self._group_id)
        with closing(self._group), closing(self._tail):
            while not self._stop.wait(0.05):
                self._tail.probe()
                self._term = self._group.term()
                with suppress(SessionOver):
                    if not self._term:
                        self.problem = self.problem or "joining its group"
                    elif self._group.leads:
                        self._lead()
                    else:
                        self._stand_by()

    def _tend(self, wait_s: float = 0) -> None:
        """Called all through a term, between tries too, so that retrying keeps the place in the group."""
        self.silent_s = 0
        if self._stop.wait(wait_s) or self._group.term() != self._term:
            raise SessionOver
        self._tail.probe()
        if self._group.leads:
            self.lag = sum(max(0, end - self._committed.get(p, 0)) for p, end in self._tail.ends.items())

    def _stand_by(self) -> None:
        self._incidents, self.lag, self.problem = Incidents(keep_resolved=0), None, None
        for endpoint in self.receiver.endpoints:
            endpoint.problem = None  # the alert that it failed on is now another's to deliver
        log.info("%s: ready, and standing by for another forwarder", self.name)
        while True:
            self._tend(0.5)

    def _lead(self) -> None:
        owed = self._take_over()
        self.problem = None
        log.info("%s: ready; open incidents: %d", self.name, len(self.open_incidents()))
        for published in owed:
            self._deliver(published)
        self._group.commit(self._committed)  # without the note
        while True:
            for published in self._sieve.alerts(self._tail.poll()):
                if self._route.takes(published.alert):
                    with self._lock:
                        self._incidents.add(published.alert)
                    self._deliver(published)
                    self._commit({published.record.partition: published.record.offset + 1})
            self._commit(self._tail.offsets)
            self._tend()

    def _take_over(self) -> list[Published]:
        """Restore from the group and the topic. Returns what a new receiver is owed from before its start."""
        with History(self._config.kafka, self._config.alerts_topic) as history:
            self._committed, note = self._group.committed(history.partitions)
            if not self._committed:
                self._committed, note = ends(history), NEW
                self._group.commit(self._committed, note)
            records = held(history)
        self._tail.seek(self._committed)
        incidents = Incidents(keep_resolved=REMEMBERED)
        owed: dict[str, Published] = {}  # by incident
        for published in filter(self._recalls, self._sieve.alerts(records)):
            alert, _, record = published
            incidents.add(alert)  # the undelivered too, or one that has ended would be re-sent as open
            if record.offset >= self._committed.get(record.partition, 0):
                continue
            if note != NEW:
                self._sent.append(alert.id)
            elif alert.state == "resolved":
                owed.pop(alert.incident, None)
            else:
                owed[alert.incident] = published
        self._incidents = incidents
        return list(owed.values())

    def _recalls(self, published: Published) -> bool:
        """Not for a monitor that had left the config by this start: nothing would end its incidents."""
        alert, _, record = published
        watched = any(monitor.name == alert.monitor for monitor in self._config.monitors)
        return self._route.takes(alert) and (watched or record.time_ms > self._started_ms)

    def _deliver(self, published: Published) -> None:
        alert = published.alert
        if alert.id in self._sent:
            return
        self._tend()
        while (outcome := self.receiver.send(published)) == "later":
            self._tend(0.1)
        self._sent.append(alert.id)
        self.outcomes[outcome] += 1
        level = logging.INFO if outcome == "delivered" else logging.ERROR
        log.log(level, "%s: %s alert %s (%s, %s)", self.name, outcome, alert.id, subject(alert), alert.state)

    def _commit(self, offsets: Mapping[int, int]) -> None:
        if not offsets.items() <= self._committed.items():
            self._group.commit(offsets)
            self._committed.update(offsets)
