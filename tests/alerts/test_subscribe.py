"""`subscribe()` and `driftwire alerts` on a real broker."""

import signal
import subprocess
import sys
import time
from datetime import timedelta
from itertools import islice

import pytest
from click.testing import CliRunner

from stream import subscribe
from stream.alerts.published import AlertParser
from stream.basics.errors import Failure
from stream.cli.main import main
from stream.cluster import clients
from stream.cluster.reader import StoredRecord
from stream.views.text import line
from tests.forward.samples import NOON, alert, lifetime
from tests.live import DRIFTWIRE, create_topic, produce, write_config


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, stream.cli.main; print({'kafka', 'pydantic', 'numpy'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_line_holds_no_control_codes_and_no_markup():
    odd = alert(monitor="m", summary="m: ([red]\x1b[2J): two\nlines\u202e.")
    assert line(odd).plain == (
        r"2026-03-01T12:00:00Z  firing    warning   drift low     m: ([red]\x1b[2J): two\nlines\u202e.  [a]"
    )
    colon = alert(segment={"url": "a: b"}, summary="classifier (url=a: b): scores fell.")
    assert "[bold]classifier (url=a: b)[/bold]: scores fell." in line(colon).markup
    assert line(alert(time=None)).plain.startswith("event 6,000  ")


def test_a_topic_full_of_other_records_floods_no_log(caplog):
    assert list(AlertParser("t", None).alerts(StoredRecord(0, n, 0, None, b"{}") for n in range(1500))) == []
    assert len(caplog.messages) == 12
    assert caplog.messages[0] == "passed over t[0]@0, which is not an alert (incident: Field required)"
    assert caplog.messages[-1] == "passed over 1000 records of t that are not alerts"


def test_subscribe_gives_committed_alerts_from_the_call_on_or_from_a_start(topic, kafka):
    (old,) = topic.publish(alert("old", kind="of_a_later_release"))
    only_new, since = subscribe(topic.broker, topic.name), subscribe(kafka, topic.name, start="0")
    judge = clients.producer(kafka, transactional_id=topic.name)
    judge.init_transactions()
    judge.begin_transaction()
    judge.send(topic.name, alert("aborted").model_dump_json().encode(), partition=0).get(30)
    judge.abort_transaction()
    judge.close()
    news = topic.publish(*lifetime("new"), partition=0)
    assert list(islice(only_new, 3)) == news
    assert list(islice(since, 4)) == [old, *news]
    assert list(subscribe(kafka, topic.name, follow=False)) == [old, *news]
    assert list(subscribe(kafka, topic.name, follow=False, deployment="other")) == []


def test_subscribe_follows_a_topic_that_is_made_anew(topic, kafka, quick_clients):
    alerts = subscribe(kafka, topic.name)
    assert topic.publish(alert("old"), partition=0) == [next(alerts)]
    with clients.admin(kafka) as admin:
        admin.delete_topics([topic.name])
    create_topic(topic.broker, topic.name)
    first, *_ = topic.publish(*lifetime("new"))
    time.sleep(1)
    assert next(alerts) == first


def test_subscribe_fails_at_once_on_a_topic_that_does_not_exist(broker, name):
    with pytest.raises(Failure, match="does not exist"):
        subscribe(broker, name)


def test_from_and_to_select_by_the_time_shown(topic, tmp_path, monkeypatch):
    monkeypatch.setattr("stream.basics.logs.configure", lambda: None)
    config = write_config(tmp_path, **topic.settings())
    alerts = [topic.publish(alert(time=NOON + timedelta(hours=n)), partition=2 - n)[0] for n in range(3)]

    def run(*options):
        return CliRunner().invoke(main, ["alerts", "--config", str(config), *options])

    assert run().stdout.splitlines() == [line(a).plain for a in alerts]
    assert (
        run("--from", "2026-03-01T13:00:00Z", "--to", "2026-03-01T14:00:00Z").stdout == f"{line(alerts[1])}\n"
    )
    topic.publish(alert("b", "resolved", time=None, onset=None, recap="Fell.\n", events=1200, flag_rate=0.5))
    facts = run("--from", "1h", "--details").stdout.splitlines()[-4:]
    assert facts == ["    recap: Fell.\\n", "    events: 1,200", "    flag rate: 50.00%", "    incident: b"]
    assert run("--to", "2026-01-01").stderr.startswith("No alerts")
    assert [run("--from", "soon").exit_code, run("--follow", "--to", "1h").exit_code] == [2, 2]


def test_json_is_the_exact_bytes_and_other_records_are_passed_over(topic, tmp_path):
    newer = (
        alert(deployment=topic.deployment, kind="later", summary="é").model_dump_json()[:-1].encode()
        + b', "later": 1.50}'
    )
    others = [b"\xff", None, b'{"order": 1}', alert().model_dump_json().encode()]
    produce(topic.broker, topic.name, [{"key": b"k", "value": v, "partition": 0} for v in (*others, newer)])
    command = [
        *DRIFTWIRE,
        "alerts",
        "--json",
        "--follow",
        "--config",
        write_config(tmp_path, **topic.settings()),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == newer + b"\n"
            (live,) = topic.publish(alert("live"))
            assert process.stdout.readline().decode() == live.model_dump_json() + "\n"
            process.send_signal(signal.SIGINT)
            rest, log = process.communicate(timeout=30)
        finally:
            process.kill()
    assert (process.returncode, rest, log.count(b"passed over"), log.count(b"\n")) == (0, b"", 3, 3)
