"""Takes the alert topic to one receiver, on a thread and in a consumer group of its own.

1. Alerts go out in the topic's order, and an offset is committed only once its alert is delivered or refused.
2. A new receiver gets the incidents that are open, and everything from then on; never the rest of history.
3. Starting, a rebalance and any error take one path: read the topic again for the open incidents and the ids
   already dealt with, then go on from the committed offsets.
4. The group's leader delivers from every partition. With the partitions shared out, an incident that began
   before the topic grew could end on another member, and stay open on this one.
"""

import logging
import threading
from collections import Counter, deque
from collections.abc import Mapping
from contextlib import suppress

from monitors.alert import Alert
from stream.alerts.published import AlertParser, Published
from stream.basics.clock import now_ms
from stream.basics.errors import Unavailable
from stream.cluster.admin import Admin
from stream.cluster.diagnosis import require_coordinator
from stream.cluster.election import Election
from stream.cluster.reader import NoSuchTopic, TopicReader
from stream.config.deployment import Config
from stream.config.forward import ReceiverConfig
from stream.forward.alertmanager import Alertmanager
from stream.forward.reminders import Reminder, Reminders
from stream.forward.webhooks import Slack, Webhook
from stream.service.supervised import SupervisedThread
from stream.views.incidents import Incidents
from stream.views.text import title

log = logging.getLogger(__name__)

Receiver = Alertmanager | Slack | Webhook
REMEMBERED = 1000  # resolved incidents
NEW = "the open incidents are still to be delivered"  # the note on a new receiver's first offsets


def receiver_of(settings: ReceiverConfig, page_url: str | None) -> Receiver:
    if settings.kind == "webhook":
        return Webhook(settings)
    return Slack(settings, page_url) if settings.kind == "slack" else Alertmanager(settings, page_url)


class SessionOver(Exception):
    """The group has rebalanced, or the forwarder is stopping."""


class ReceiverLoop:
    def __init__(self, config: Config, settings: ReceiverConfig, group: str) -> None:
        self.name = settings.name
        self.receiver = receiver_of(settings, config.forward.page_url if config.forward else None)
        self.lag: int | None = None  # None unless this is the forwarder that delivers
        self.outcomes = Counter({"delivered": 0, "refused": 0})
        self._config = config
        self._route, self._remind_every = settings.route, settings.remind_every
        self._group = group
        self._started_ms = now_ms()
        self._parser = AlertParser(config.alerts_topic, config.name)
        self._sent: deque[str] = deque(maxlen=10 * REMEMBERED)  # ids; a repeat follows its original closely
        self._committed: dict[int, int] = {}
        self._incidents = Incidents(keep_resolved=REMEMBERED)
        self._latest: dict[str, Published] = {}  # the last alert of each open incident
        self._lock = threading.Lock()  # Alertmanager's re-sending reads the incidents

    def open_incidents(self) -> list[Alert]:
        with self._lock:
            return [incident.cause for incident in self._incidents.open()]

    def work(self, thread: SupervisedThread) -> None:
        self._thread = thread
        with Admin(self._config.kafka) as admin:
            require_coordinator(admin, "group", self._group)
        self._election = thread.keep(Election(self._config.kafka, self._config.alerts_topic, self._group))
        while thread.going():
            role, self._term = self._election.poll(), self._election.term
            with self._open_topic() as self._reader, suppress(SessionOver):
                if self._term is None:
                    self._join()
                elif role == "leader":
                    self._lead()
                else:
                    self._stand_by()

    def _open_topic(self) -> TopicReader:
        try:
            return TopicReader(self._config.kafka, self._config.alerts_topic)
        except NoSuchTopic:
            topic = self._config.alerts_topic
            raise Unavailable(f"topic {topic!r} does not exist yet; `driftwire run` creates it") from None

    def _keep_membership(self, wait_s: float = 0) -> None:
        """Called all through a session, between tries too, so that retrying keeps the place in the group."""
        self._thread.stop.wait(wait_s)
        role = self._election.poll()
        if not self._thread.going() or self._election.term != self._term:
            raise SessionOver
        self._reader.probe()
        if role == "leader":
            self.lag = sum(max(0, end - self._committed.get(p, 0)) for p, end in self._reader.ends.items())

    def _join(self) -> None:
        while True:
            self._keep_membership(0.05)

    def _stand_by(self) -> None:
        self._incidents, self.lag = Incidents(keep_resolved=0), None
        for endpoint in self.receiver.endpoints:
            endpoint.problem = None  # the alert that it failed on is now another's to deliver
        self._thread.working()
        log.info("%s: ready, and standing by for another forwarder", self.name)
        while True:
            self._keep_membership(0.5)

    def _lead(self) -> None:
        owed = self._take_over()
        self._thread.working()
        log.info("%s: ready; open incidents: %d", self.name, len(self.open_incidents()))
        for published in owed:
            self._deliver(published)
        self._save(self._committed)  # no longer as new
        while True:
            for published in self._parser.alerts(self._reader.follow()):
                if self._takes(published.alert, self._incidents):
                    with self._lock:
                        self._note(published, self._incidents)
                    self._deliver(published)
                    self._commit({published.record.partition: published.record.offset + 1})
            self._commit(self._reader.offsets)
            self._keep_membership()
            if not self.lag:  # or an incident's end may be among what is unread
                self._remind()

    def _takes(self, alert: Alert, incidents: Incidents) -> bool:
        """An incident stays with its receiver to the end, though its monitor's labels may be edited."""
        return self._route.takes(alert) or alert.incident in incidents.by_id

    def _note(self, published: Published, incidents: Incidents) -> None:
        alert = published.alert
        incidents.add(alert)
        if incidents.by_id[alert.incident].resolution:
            self._latest.pop(alert.incident, None)
        else:
            self._latest[alert.incident] = published

    def _remind(self) -> None:
        if due := self._reminders.due(self._latest.values(), now_ms=(until_ms := now_ms())):
            for published, reminder in due:
                self._send(published, reminder)
            self._reminders.sent_until_ms = until_ms
            self._save(self._committed)

    def _take_over(self) -> list[Published]:
        """Restore from the group and the topic. Returns what a new receiver is owed from before its start."""
        self._committed, note = self._group_offsets()
        self._reminders, self._latest = Reminders(self._remind_every, note, now_ms=now_ms()), {}
        self._reader.seek(self._committed)
        incidents = Incidents(keep_resolved=REMEMBERED)
        owed: dict[str, Published] = {}  # by incident
        for published in filter(self._recalls, self._parser.alerts(self._reader.records())):
            alert, _, record = published
            if not self._takes(alert, incidents):
                continue
            self._note(published, incidents)  # the undelivered too, or one that has ended would be re-sent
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

    def _group_offsets(self) -> tuple[dict[int, int], str]:
        """Where delivery goes on, and the note that was committed with that."""
        member, ends = self._election.member, self._reader.ends
        commits = {partition: commit for partition in ends if (commit := member.committed(partition))}
        if not commits:
            member.commit(ends, NEW)
            return dict(ends), NEW
        offsets = {partition: commit.offset for partition, commit in commits.items()}
        return offsets, commits[0].note if 0 in commits else ""

    def _recalls(self, published: Published) -> bool:
        """Not for a monitor that had left the config by this start: nothing would end its incidents."""
        alert, _, record = published
        watched = any(monitor.name == alert.monitor for monitor in self._config.monitors)
        return watched or record.time_ms > self._started_ms

    def _deliver(self, published: Published) -> None:
        if published.alert.id not in self._sent:
            self._send(published)
            self._sent.append(published.alert.id)

    def _send(self, published: Published, reminder: Reminder | None = None) -> None:
        self._keep_membership()
        while (outcome := self.receiver.send(published, reminder)) == "later":
            self._keep_membership(0.1)
        self.outcomes[outcome] += 1
        alert, level = published.alert, logging.INFO if outcome == "delivered" else logging.ERROR
        state = "a reminder" if reminder else alert.state
        log.log(level, "%s: %s alert %s (%s, %s)", self.name, outcome, alert.id, title(alert), state)

    def _commit(self, offsets: Mapping[int, int]) -> None:
        if not offsets.items() <= self._committed.items():
            self._save(offsets)

    def _save(self, offsets: Mapping[int, int]) -> None:
        self._election.member.commit(offsets, self._reminders.note)
        self._committed.update(offsets)
