"""Edits of a running deployment's config, and commands to it."""

import numpy as np
from kafka import TopicPartition

from stream.cluster import clients
from tests.live import create_topic, driftwire, eventually, produce, worker
from tests.worker.deployment import CLASSIFIER, INCIDENT, START_MS, WARM_UP, Deployment, outputs
from tests.worker.test_crashes import crashing


def test_edits_during_an_incident_leave_nothing_open_for_good_and_can_be_undone(broker, name, tmp_path):
    others = {
        case: CLASSIFIER | {"name": case, "topic": f"{name}-{case}"} for case in ("moved", "removed", "lost")
    }
    for monitor in others.values():
        create_topic(broker, monitor["topic"])
        produce(broker, monitor["topic"], outputs([*WARM_UP, INCIDENT[0]], np.random.default_rng(0)))
    monitors, start = [CLASSIFIER, *others.values()], {"start": "earliest"}
    deployment = Deployment(broker, name, tmp_path, monitors=monitors, kafka=start)
    with worker(deployment.path) as process:
        deployment.feed([*WARM_UP, INCIDENT[0]])
        eventually(lambda: all(deployment.judged(m["name"]) == deployment.fed for m in monitors))
        process.stop()
    before = deployment.open_incidents()
    assert {monitor for monitor, _ in before} == {"classifier", *others}

    with clients.admin(deployment.kafka) as admin:
        lost = deployment.config.sources[-1]
        admin.delete_topics([lost.checkpoint_topic])
        admin.delete_records({TopicPartition(lost.scores_topic, 0): -1})
    edited = [CLASSIFIER | {"segment_by": ["region"]}, CLASSIFIER | {"name": "moved"}, others["lost"]]
    deployment.configure(edited, kafka=start)
    with worker(deployment.path) as process:
        eventually(lambda: deployment.open_incidents() == [("classifier", "data_gap")])
        deployment.feed([("drifted", 6000)])
        eventually(lambda: deployment.judged("moved") >= 6000)
        process.stop()

    deployment.configure([CLASSIFIER], kafka=start)
    with worker(deployment.path):
        eventually(
            lambda: deployment.open_incidents() == [each for each in before if each[0] == "classifier"]
        )
        count = len(deployment.alerts())
        deployment.feed([("clean", 8000)])
        eventually(lambda: deployment.open_incidents() == [])
    assert {alert["state"] for alert in deployment.alerts()[count:]} == {"resolved"}


def test_a_rollout_that_stalls_with_two_configs_is_a_data_gap(deployment):
    with worker(deployment.path, command=crashing("impatient")):
        deployment.configure([CLASSIFIER | {"segment_by": ["region"]}])
        with worker(deployment.path, command=crashing("impatient")):
            deployment.feed([("clean", 100)])
            gaps = eventually(lambda: deployment.alerts(monitor="classifier", kind="data_gap"))
    assert "workers with another config" in gaps[0]["summary"]


def test_rebaseline_takes_the_next_events_or_a_past_span_and_survives_a_restart(deployment):
    def rebaseline(*span):
        return driftwire("rebaseline", "classifier", *span, "--config", deployment.path)

    def is_drifting():
        return ("classifier", "drift") in deployment.open_incidents()

    with worker(deployment.path) as process:
        deployment.feed([*WARM_UP, ("drifted", 1500)])
        deployment.catch_up()
        assert rebaseline().returncode == 0
        eventually(lambda: deployment.alerts(monitor="classifier", resolution="rebaselined"))
        assert deployment.windows()[-1]["warm_up"] == 0
        process.kill()
    deployment.evict()
    with worker(deployment.path) as process:
        deployment.feed([("drifted", 8000)])
        deployment.catch_up()
        assert (is_drifting(), deployment.windows()[-1]["warm_up"]) == (False, 1)
        assert not deployment.alerts(monitor="captions", state="resolved")

        short = rebaseline("--from", f"@{START_MS}", "--to", f"@{START_MS + 20}")
        assert (short.returncode, "has 10 events" in short.stderr) == (1, True)
        assert rebaseline("--from", f"@{START_MS}", "--to", f"@{START_MS + 14_000}").returncode == 0
        eventually(lambda: process.log.count("taking a new reference"))
        process.stop()
    with worker(deployment.path):
        deployment.feed([("drifted", 500)])
        eventually(is_drifting)


def test_rebaseline_names_what_is_wrong(deployment):
    for arguments, code, message in [
        (["clasifier"], 2, "it has classifier, captions"),
        (["classifier", "--segment", "shop=1"], 2, "segmented by nothing"),
        (["classifier", "--to", "1d"], 2, "--to needs --from"),
        (["classifier"], 1, "has never run"),
    ]:
        result = driftwire("rebaseline", *arguments, "--config", deployment.path)
        assert (result.returncode, message in result.stderr) == (code, True)
