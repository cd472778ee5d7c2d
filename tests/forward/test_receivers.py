"""What each kind of receiver is sent, and how its answers are taken."""

import json
import logging
import threading
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import pairwise

import pytest

from monitors.alert import Example, Excess
from stream.alerts.published import Published
from stream.basics.errors import BadUsage
from stream.config.forward import ForwardConfig
from stream.forward import endpoint
from stream.forward.loop import receiver_of
from stream.forward.reminders import Reminder
from stream.service.supervised import SupervisedThread, ThreadHealth
from tests.forward.samples import alert, lifetime
from tests.forward.servers import RealAlertmanager
from tests.live import eventually


def receiver(kind, url, page_url=None, **settings):
    config = ForwardConfig(receivers=[{"name": "r", "kind": kind, "url": url, **settings}], page_url=page_url)
    return receiver_of(config.receivers[0], config.page_url)


def send(to, alert, value=b"{}"):
    return to.send(Published(alert, value, None))


@pytest.fixture
def pager(tmp_path):
    with RealAlertmanager(tmp_path / "pager") as running:
        yield running


def test_a_webhook_gets_the_exact_bytes_and_no_alert_can_add_a_header(inbox):
    hook = receiver("webhook", f"{inbox.url}/in?key=1", headers={"Authorization": "Bearer t\n"})
    assert send(hook, alert().model_copy(update={"id": "1\r\nX-Added: 2"}), b'{"later": 1.0}') == "delivered"
    (request,) = inbox.requests
    assert (request.path, request.body) == ("/in?key=1", b'{"later": 1.0}')
    assert [request.headers.get(name) for name in ("Authorization", "Idempotency-Key", "X-Added")] == [
        "Bearer t",
        "1%0D%0AX-Added%3A%202",
        None,
    ]


def test_slack_gets_plain_text_that_mentions_nobody_and_is_paced(inbox):
    slack = receiver("slack", inbox.url)
    noisy = alert(
        segment={"locale": "<!channel>\n"},
        summary='R&D "fell" for <@U1>.',
        flag_rate=0.125,
        threshold=0.0,
        examples=[Example(topic="in", partition=1, offset=7)],
        labels={"team": "vision"},
    )
    assert [send(slack, noisy), send(slack, noisy)] == ["delivered", "later"]
    (message,) = inbox.taken()
    assert message.pop("text").splitlines() == [
        "🟡 Firing (warning): classifier{locale=&lt;!channel&gt;\\n} drift low",
        'R&amp;D "fell" for &lt;@U1&gt;.',
        "deployment: prod · onset: 2026-03-01T12:00:00Z · flag rate: 12.50% · threshold: 0"
        " · examples: in[1]@7 · causes: driftwire explain a · incident: a",
        "team: vision",
    ]
    assert message == {"mrkdwn": False, "unfurl_links": False}


def test_slack_is_told_that_a_reminder_is_one_and_alertmanager_takes_none(inbox):
    receiver("slack", inbox.url).send(Published(alert(), b"", None), Reminder(3, 3 * 86_400_000))
    assert inbox.taken()[0]["text"].startswith("🟡 Still open 3d after this alert (warning): classifier")
    with pytest.raises(ValueError, match="repeat_interval"):
        receiver("alertmanager", inbox.url, remind_every="1d")


def test_classes_accuracy_and_rows_reach_slack_and_alertmanager(inbox, pager):
    worse = alert(
        kind="class_mix",
        direction=None,
        accuracy=0.0,
        expected_accuracy=0.95,
        estimated_accuracy=0.5,
        classes=[Excess(name="fraud", share=0.036, expected_share=0.012), Excess(name="x" * 900, share=0.5)],
        examples=[Example(topic="in", partition=1, offset=7, row=3)],
    )
    for to in receiver("slack", inbox.url), receiver("alertmanager", pager.url):
        assert send(to, worse) == "delivered"
    facts = {
        "accuracy": "0.00%",
        "expected_accuracy": "95.00%",
        "estimated_accuracy": "50.00%",
        "examples": "in[1]@7 row 3",
    }
    (held,), text = pager.alerts(), inbox.taken()[0]["text"]
    assert held["labels"]["alertname"] == "DriftwireClassMix"
    assert held["annotations"].items() >= facts.items()
    assert held["annotations"]["classes"].startswith("fraud at 3.6% (usually 1.2%), xx")
    assert "estimated accuracy: 50.00% · classes: fraud at 3.6% (usually 1.2%), xx" in text
    assert text.endswith("xx · examples: in[1]@7 row 3 · causes: driftwire explain a · incident: a")


@pytest.mark.parametrize(
    ("status", "outcome"),
    [
        (204, "delivered"),
        (400, "refused"),
        (413, "refused"),
        *((s, "later") for s in (302, 401, 404, 429, 500)),
    ],
)
def test_only_an_answer_that_blames_the_alert_ends_its_retries(inbox, caplog, status, outcome):
    caplog.set_level(logging.DEBUG)
    inbox.status, inbox.reply_headers = status, {"Location": f"{inbox.url}/s3cret/elsewhere"}
    assert send(receiver("webhook", f"{inbox.url}/s3cret", headers={"Key": "s3cret"}), alert()) == outcome
    assert len(inbox.requests) == 1
    assert "s3cret" not in caplog.text


def test_waits_double_up_to_a_limit_and_honour_retry_after(inbox, monkeypatch):
    class Clock:
        now_s = 0.0
        monotonic = time = staticmethod(lambda: Clock.now_s)

    monkeypatch.setattr(endpoint, "time", Clock)
    hook, inbox.status, tried_s = receiver("webhook", inbox.url), 503, []
    while len(tried_s) < 10:
        if len(tried_s) == 8:
            inbox.status, inbox.reply_headers = 429, {"Retry-After": "120"}
        send(hook, alert())
        tried_s += [Clock.now_s] * (len(inbox.requests) - len(tried_s))
        Clock.now_s += 0.01
    waits = [later - earlier for earlier, later in pairwise(tried_s)]
    assert waits[:-1] == pytest.approx([0.9 * wait for wait in (0.5, 1, 2, 4, 8, 16, 30, 30)], rel=0.14)
    assert waits[-1] == pytest.approx(120, abs=0.02)


def test_a_receiver_that_never_answers_is_tried_again(inbox, monkeypatch):
    monkeypatch.setattr(endpoint, "TIMEOUT_S", 0.05)
    inbox.open.clear()
    hook = receiver("webhook", inbox.url)
    assert (send(hook, alert()), hook.endpoints[0].problem) == ("later", "no reply: ReadTimeout")


def test_a_missing_ca_file_is_named(inbox, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
    with pytest.raises(BadUsage, match="SSL_CERT_FILE"):
        receiver("webhook", inbox.url)


def test_an_incident_is_one_alertmanager_alert_at_every_step(pager):
    to, seen = receiver("alertmanager", pager.url), []
    for step in lifetime("a"):
        assert send(to, step) == "delivered"
        seen.append(pager.active())
    assert seen == [[("a", "warning")], [("a", "critical")], []]


def test_alertmanager_accepts_any_label_and_any_event_time(pager):
    to = receiver("alertmanager", f"{pager.url}/api/v2/alerts/")
    odd = {"segment": {"meta.país": "é\n"}, "labels": {"on-call": "ml", "1st": "x", "monitor": "mine"}}
    for onset in (None, datetime.now(UTC) + timedelta(hours=1)):
        assert send(to, alert(kind="flag_rate", time=onset, onset=onset, flag_rate=0.2, **odd)) == "delivered"
        (held,) = pager.alerts()
        assert held["labels"] == {
            "alertname": "DriftwireFlagRate",
            "deployment": "prod",
            "monitor": "classifier",
            "kind": "flag_rate",
            "severity": "warning",
            "incident": "a",
            "segment_meta_pa_s": "é\n",
            "on_call": "ml",
            "_1st": "x",
        }
        assert (
            held["annotations"].items()
            >= {"summary": "classifier: scores fell.", "flag_rate": "20.00%"}.items()
        )
        assert 230 < datetime.fromisoformat(held["endsAt"]).timestamp() - time.time() <= 240
        assert send(to, alert(state="resolved", kind="flag_rate", onset=onset, **odd)) == "delivered"
        assert pager.alerts() == []


@pytest.mark.parametrize("page_url", ["https://ml.example/drift", "https://ml.example/drift/"])
def test_slack_and_alertmanager_link_to_the_incident(pager, inbox, page_url):
    for to in receiver("slack", inbox.url, page_url), receiver("alertmanager", pager.url, page_url):
        assert send(to, alert("a|b> &c")) == "delivered"
    link = "https://ml.example/drift/?incident=a%7Cb%3E+%26c"
    assert (inbox.taken()[0]["text"].splitlines()[-1], pager.alerts()[0]["generatorURL"]) == (link, link)


@pytest.mark.parametrize(
    "page_url", ["ml.example", "javascript:x", "http://u:s3cret@a/", "http://a/?b", "http://a/#"]
)
def test_a_page_url_that_no_link_can_be_made_of_is_refused(inbox, page_url):
    with pytest.raises(ValueError, match="page_url") as refusal:
        receiver("slack", inbox.url, page_url)
    assert "s3cret" not in str(refusal.value)


def test_every_replica_is_told_and_one_that_was_away_catches_up(pager, inbox, monkeypatch, quick_retries):
    monkeypatch.setattr("stream.forward.alertmanager.RESEND_S", 0.1)
    to, stop, inbox.status = (
        receiver("alertmanager", [f"{inbox.url}/prefix", pager.url]),
        threading.Event(),
        502,
    )
    alerts = [alert(str(n)) for n in range(150)]
    assert send(to, alerts[0]) == "delivered"
    assert [replica.problem for replica in to.endpoints] == ["HTTP 502 Bad Gateway", None]
    inbox.status = 200
    resending = SupervisedThread("", partial(to.keep_open, lambda: alerts), ThreadHealth(), stop)
    resending.start()
    eventually(lambda: len({a["labels"]["incident"] for batch in inbox.taken() for a in batch}) == 150)
    eventually(lambda: len(pager.active()) == 150)
    alerts = []
    eventually(lambda: inbox.taken()[-1] == [])
    stop.set()
    resending.join()
    assert to.endpoints[1].failures == 0
    assert {request.path for request in inbox.requests} == {"/prefix/api/v2/alerts"}


def test_a_critical_route_ends_no_warning_that_it_never_sent(inbox):
    send(receiver("alertmanager", inbox.url, route={"severity": "critical"}), alert(state="escalated"))
    assert [a["labels"]["severity"] for a in json.loads(inbox.requests[0].body)] == ["critical"]
