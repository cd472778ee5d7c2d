"""`replay --actuals`, `fields.actual` and `calibrate`, on files."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.actuals.files import ACTUALS, FIELDS, MONITOR, history, without, written
from tests.replay.samples import configure, printed, run, said

PREDICTIONS, LATE = history()
TRUTH = {int(actual["txn"]): actual["is_fraud"] for actual in LATE}
JOINED = [prediction | {"y": TRUTH.get(prediction["txn"])} for prediction in PREDICTIONS]
PAGE_AND_END = [("accuracy", "firing", "critical"), ("accuracy", "resolved", "critical")]


@pytest.fixture(autouse=True)
def _in_a_folder_with_the_predictions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written("in.jsonl", PREDICTIONS)
    configure(MONITOR | {"actuals": ACTUALS})


def replayed(actuals, name="actuals.jsonl"):
    return printed("replay", "in.jsonl", "--actuals", written(name, actuals), "--json")


def story(alerts):
    return [(alert["kind"], alert["state"], alert["severity"]) for alert in alerts]


def test_a_file_of_actuals_gives_the_same_alerts_in_any_format_and_order():
    alerts = replayed(LATE)
    assert story(alerts) == PAGE_AND_END
    assert replayed(LATE, "actuals.csv") == replayed(sorted(LATE, key=lambda actual: actual["txn"])) == alerts


def test_the_summary_counts_what_became_of_the_actuals():
    strange = [
        LATE[-1] | {"txn": "nobody"},
        LATE[-1],
        LATE[-1] | {"at": LATE[-1]["at"] + 400_000, "txn": None},
    ]
    text = " ".join(said("replay", "in.jsonl", "--actuals", written("a.jsonl", LATE + strange)).split())
    assert "5,337; 5,334 matched; 1 repeated; 1 matched no prediction; 1 could not be read" in text
    right = sum(TRUTH[each["txn"]] == (each["p"] > 0.5) for each in PREDICTIONS if each["txn"] in TRUTH)
    assert f"accuracy {right / len(TRUTH):.0%} (95% interval" in text


def test_a_file_in_order_is_not_said_to_be_sorted_and_its_incidents_can_be_explained():
    firing, _ = replayed(LATE)
    assert "order of their times" not in said("replay", "in.jsonl", "--actuals", "actuals.jsonl")
    (found,) = printed("explain", firing["incident"], "in.jsonl", "--actuals", "actuals.jsonl", "--json")
    assert found["causes"] == []
    assert found["rate"] - found["rate_before"] == pytest.approx(0.35, abs=0.1)


def test_actuals_after_the_end_of_a_span_are_left_out():
    end_ms = PREDICTIONS[8000]["ts"]
    end = datetime.fromtimestamp(end_ms / 1000, UTC).isoformat()
    text = " ".join(said("replay", "in.jsonl", "--actuals", written("a.jsonl", LATE), "--to", end).split())
    assert f"actuals {sum(actual['at'] < end_ms for actual in LATE):,};" in text
    assert "incidents none" in text


def test_actuals_with_no_times_count_as_if_they_were_in_the_predictions():
    alerts = replayed(without(LATE, "at"))
    configure(MONITOR | {"fields": FIELDS | {"actual": "y"}})
    assert printed("replay", written("joined.jsonl", JOINED), "--json") == alerts
    assert story(alerts) == PAGE_AND_END


@pytest.mark.parametrize("dropped", [(), ("at",)])
def test_positives_that_have_not_come_yet_are_no_fall(dropped):
    configure(MONITOR | {"actuals": ACTUALS | {"default": False}})
    positives = [
        {"txn": each["txn"], "at": each["ts"], "is_fraud": 1} for each in PREDICTIONS if each["p"] > 0.5
    ]
    reported = [actual for actual in positives if actual["at"] < PREDICTIONS[-3000]["ts"]]
    assert [alert for alert in replayed(without(reported, *dropped)) if alert["kind"] == "accuracy"] == []


@pytest.mark.parametrize("dropped", [(), ("at",)])
def test_ids_that_match_nothing_are_an_alert(dropped):
    configure(MONITOR | {"actuals": ACTUALS | {"within": "7d"}})
    (alert,) = replayed([actual | {"txn": f"case-{actual['txn']}"} for actual in without(LATE, *dropped)])
    assert (alert["kind"], "actuals.fields.id" in alert["summary"]) == ("actuals", True)


def test_with_no_config_the_id_and_the_class_are_worked_out_or_asked_for():
    Path("config.yaml").unlink()
    assert story(replayed(without(LATE, "at"), "labels.csv")) == PAGE_AND_END
    noted = [actual | {"source": "bank", "note": ""} for actual in without(LATE, "at")]
    assert story(replayed(noted, "noted.csv")) == PAGE_AND_END
    doubtful = written("two.csv", [actual | {"is_refund": 0} for actual in LATE])
    assert "which field of the actuals is the true class" in said(
        "replay", "in.jsonl", "--actuals", doubtful, code=2
    )


def test_a_file_without_the_named_fields_is_refused_and_no_file_is_remarked_on():
    refused = said("replay", "in.jsonl", "--actuals", written("a.csv", without(LATE, "is_fraud")), code=2)
    assert "is_fraud" in refused
    result = run("replay", "in.jsonl", "--json")
    assert (result.stdout, "give its actuals with --actuals" in result.stderr) == ("", True)


def test_calibrate_writes_the_bands_that_a_later_replay_is_held_to():
    configure(MONITOR | {"fields": FIELDS | {"actual": "y"}})
    run("calibrate", written("normal.jsonl", JOINED[:9000]), "--output", "reference.json")
    (accuracy,) = (
        each["reference"]["accuracy"] for each in json.loads(Path("reference.json").read_text())["references"]
    )
    assert sum(accuracy["actuals"]) == 3000
    (alert,) = printed(
        "replay", written("bad.jsonl", JOINED[9000:11_000]), "--reference", "reference.json", "--json"
    )
    assert alert["expected_accuracy"] == pytest.approx(sum(accuracy["right"]) / 3000, abs=0.01)
