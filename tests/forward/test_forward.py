"""The forwarder on a real broker."""

import signal
import subprocess
import threading
import time
from contextlib import ExitStack
from functools import partial

import pytest

from stream.basics.clock import now_ms
from stream.basics.errors import BadUsage, Failure
from stream.cluster import clients
from stream.config.deployment import Config
from stream.forward import alertmanager
from stream.forward.forwarder import forward
from tests.forward.samples import AlertTopic, alert, lifetime
from tests.forward.servers import Inbox, RealAlertmanager, answers, forwarding, free_address, get
from tests.live import DRIFTWIRE, create_topic, eventually, local_broker, produce, write_config

pytestmark = pytest.mark.usefixtures("quick_retries", "quick_clients")


def webhook(inbox, name="hook", **settings):
    return {"name": name, "kind": "webhook", "url": inbox.url, **settings}


def ids(*alerts):
    return [alert.id for alert in alerts]


def test_a_new_receiver_gets_open_incidents_and_then_each_alert_of_its_deployment_once(topic, inbox, caplog):
    *_, still_open = topic.publish(*lifetime("over"), alert("gone", monitor="removed"), *lifetime("open")[:2])
    with forwarding(topic.settings(webhook(inbox))):
        produce(topic.broker, topic.name, [b"junk", alert("theirs").model_dump_json().encode()])
        *news, _, last = topic.publish(*lifetime("new"), alert("new"), alert("last", kind="later"))
        assert inbox.ids(until=last) == ids(still_open, *news, last)
    assert "which is not an alert" in caplog.text


def test_a_restart_delivers_what_was_missed_and_repeats_nothing(topic, inbox):
    with forwarding(topic.settings(webhook(inbox))):
        (before,) = topic.publish(alert("before"))
        inbox.ids(until=before)
    _, *missed = topic.publish(alert("before"), *lifetime("missed"))
    with forwarding(topic.settings(webhook(inbox))):
        assert inbox.ids(until=missed[-1]) == ids(before, *missed)


def test_a_dead_receiver_holds_up_no_other_and_loses_nothing(topic, inbox):
    (old,) = topic.publish(alert("old"))
    with Inbox() as dead:
        dead.status = 403
        settings = topic.settings(webhook(dead, "dead"), webhook(inbox, route={"severity": "critical"}))
        with forwarding(settings) as running:
            news = topic.publish(*lifetime("new"))
            assert inbox.ids(until=news[-1]) == ids(*news[1:])
            assert [running.metric("healthy", receiver=name) for name in ("dead", "hook")] == [0, 1]
            assert get(f"{running.url}/healthz").text == "dead: HTTP 403 Forbidden\n"
            assert answers(f"{running.url}/readyz")
        with forwarding(settings) as running:
            eventually(lambda: running.metric("lag", receiver="dead") == 3)
            dead.status = 200
            assert dead.ids(until=news[-1]) == ids(old, *news)
            eventually(lambda: running.metric("lag", receiver="dead") == 0)
            assert answers(f"{running.url}/healthz")


def test_each_team_gets_its_own_alerts_and_the_end_of_an_incident_that_changed_hands(topic, inbox):
    settings = topic.settings(webhook(inbox, route={"labels": {"team": ["vision", "ml"], "tier": 1}}))
    with pytest.raises(BadUsage, match="labels team=vision or ml, tier=1, which no monitor has"):
        forward(Config.model_validate(settings), "127.0.0.1:0", threading.Event())
    ours, theirs = ({"team": team, "tier": "1"} for team in ("ml", "ads"))
    settings["monitors"][0]["labels"] = ours
    (before,) = topic.publish(alert("before", labels=ours))
    with forwarding(settings):
        *_, own, moved = topic.publish(
            alert("theirs", labels=theirs),
            alert("no tier", labels={"team": "ml"}),
            alert("own", labels=ours),
            alert("before", "resolved", labels=theirs),
        )
        assert inbox.ids(until=moved) == ids(before, own, moved)


def test_an_open_incident_is_recalled_once_an_interval_across_restarts(topic, inbox, monkeypatch):
    settings, hours_on = topic.settings(webhook(inbox, remind_every="1h")), 0
    monkeypatch.setattr("stream.forward.loop.now_ms", lambda: now_ms() + hours_on * 3_600_000)

    def keys(*, until):
        eventually(lambda: inbox.requests and inbox.requests[-1].headers["Idempotency-Key"] == until)
        return [request.headers["Idempotency-Key"] for request in inbox.requests]

    with forwarding(settings):
        stays, *over = topic.publish(alert("stays"), *lifetime("over"), partition=0)
        keys(until=over[-1].id)
        hours_on = 1
        keys(until=f"{stays.id}-1")
    hours_on = 4  # three fell due while no forwarder ran
    with forwarding(settings):
        keys(until=f"{stays.id}-4")
    with forwarding(settings):
        time.sleep(0.5)
        (end,) = topic.publish(alert("stays", "resolved"), partition=0)
        assert keys(until=end.id) == [*ids(stays, *over), f"{stays.id}-1", f"{stays.id}-4", end.id]
    reminder = inbox.requests[-2]
    assert (reminder.body, reminder.headers["Driftwire-Reminder"]) == (inbox.requests[0].body, "4")


def test_a_refused_alert_is_reported_and_passed_over(topic, inbox, caplog):
    inbox.script = [400]
    with forwarding(topic.settings(webhook(inbox))) as running:
        refused, taken = topic.publish(alert("a"), alert("b"))
        assert inbox.ids(until=taken) == ids(taken)
        assert running.metric("alerts_total", outcome="refused") == 1
    assert f"refused alert {refused.id}" in caplog.text


def test_retrying_outlasts_the_poll_interval_and_a_standby_takes_over(topic, inbox, monkeypatch, caplog):
    monkeypatch.setattr(clients, "consumer", partial(clients.consumer, max_poll_interval_ms=2500))
    caplog.set_level("INFO", "stream")
    with ExitStack() as one, ExitStack() as other:
        running = {
            stack: stack.enter_context(forwarding(topic.settings(webhook(inbox)))) for stack in (one, other)
        }
        inbox.status = 503
        (slow,) = topic.publish(alert("slow"))
        eventually(lambda: inbox.requests)
        terms = caplog.text.count("ready")
        time.sleep(3.5)
        inbox.status = 200
        assert inbox.ids(until=slow) == ids(slow)
        assert caplog.text.count("ready") == terms
        (leader,) = [stack for stack in running if running[stack].metric("lag") is not None]
        leader.close()
        (after,) = topic.publish(alert("after"), partition=2)
        assert inbox.ids(until=after) == ids(slow, after)


def test_the_topic_may_come_later_and_may_grow(broker, kafka, name, inbox):
    topic = AlertTopic(broker, name, partitions=0)
    with forwarding(topic.settings(webhook(inbox)), wait=False) as running:
        eventually(lambda: "does not exist yet" in get(f"{running.url}/healthz").text)
        create_topic(broker, topic.name)
        (first,) = topic.publish(alert())
        inbox.ids(until=first)
        with clients.admin(kafka) as admin:
            admin.create_partitions({topic.name: 2})
        (last,) = topic.publish(alert(state="resolved"), partition=1)
        assert inbox.ids(until=last) == ids(first, last)


def test_a_hung_delivery_ends_the_forwarder(topic, inbox, monkeypatch):
    monkeypatch.setattr("stream.service.supervised.STUCK_S", 1)
    monkeypatch.setattr("stream.service.supervised.STOP_S", 0)
    topic.publish(alert())
    inbox.open.clear()
    with pytest.raises(Failure, match="delivery to hook has hung"):
        forward(Config.model_validate(topic.settings(webhook(inbox))), "127.0.0.1:0", threading.Event())


def test_sigterm_lets_a_request_finish_and_commits_it_and_no_secret_is_logged(topic, inbox, kafka, tmp_path):
    receiver = webhook(inbox, url=f"{inbox.url}/s3cret", headers={"Authorization": "Bearer s3cret"})
    nobody = {"name": "nobody", "kind": "slack", "url": f"http://user:s3cret@{free_address()}/s3cret"}
    config, address = write_config(tmp_path, **topic.settings(receiver, nobody)), free_address()
    inbox.script = [500]
    command = [*DRIFTWIRE, "forward", "--config", config, "--http", address]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process, ExitStack() as stack:
        stack.callback(process.kill)
        eventually(lambda: answers(f"http://{address}/readyz"))
        topic.publish(alert("a"), partition=0)
        eventually(inbox.taken)
        inbox.open.clear()
        topic.publish(alert("b"), alert("c"), partition=0)
        eventually(lambda: len(inbox.taken()) == 2)
        shown = get(f"http://{address}/healthz").text + get(f"http://{address}/metrics").text
        process.send_signal(signal.SIGTERM)
        time.sleep(0.3)
        inbox.open.set()
        shown += process.communicate(timeout=30)[1]
    assert process.returncode == 0
    assert "hook: HTTP 500" in shown
    assert "nobody: cannot connect" in shown
    assert "s3cret" not in shown
    group = f"{topic.deployment}.forward.hook"
    with clients.admin(kafka) as admin:
        assert sum(commit.offset for commit in admin.list_group_offsets(group)[group].values()) == 2


def test_alertmanager_keeps_open_incidents_through_restarts_and_a_broker_outage(name, tmp_path, monkeypatch):
    monkeypatch.setattr(alertmanager, "RESEND_S", 0.3)
    pager = RealAlertmanager(tmp_path / "pager")
    monkeypatch.setattr(clients, "consumer", partial(clients.consumer, session_timeout_ms=2000))
    with local_broker(properties={"group.min.session.timeout.ms": 2000}) as broker:
        topic = AlertTopic(broker.address, name)
        settings = topic.settings({"name": "pager", "kind": "alertmanager", "url": pager.url})
        topic.publish(*lifetime("over"), alert("stays"), alert("ends"))
        with pager, forwarding(settings):
            eventually(lambda: pager.active() == [("ends", "warning"), ("stays", "warning")])
        topic.publish(alert("ends", "resolved"))
        with forwarding(settings) as running:
            with pager:
                eventually(lambda: pager.active() == [("stays", "warning")])
                eventually(lambda: running.metric("lag") == 0)
            broker.kill()
            eventually(lambda: not answers(f"{running.url}/readyz"))
            with pager:
                eventually(lambda: pager.active() == [("stays", "warning")])
                broker.start()
                broker.wait()
                topic.publish(alert("stays", "escalated"))
                eventually(lambda: pager.active() == [("stays", "critical")])
                eventually(lambda: answers(f"{running.url}/healthz"))
