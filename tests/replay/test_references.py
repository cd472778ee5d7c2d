import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

from tests.replay.samples import BLURRED, NORMAL, configure, jsonl, npy, printed, run

FORMAT_1 = Path(__file__).with_name("reference-format-1.json")
ITS_MONITOR = {"score": {"kind": "logit_gap", "top_n": 5}, "segment_by": ["locale"]}


def test_a_file_of_format_1_still_tells_normal_from_drifted():
    configure(ITS_MONITOR | {"reference": {"file": str(FORMAT_1)}})
    normal, drifted = (
        jsonl(n, rows[-1000:], locale=["de", "é"]) for n, rows in [("a", NORMAL), ("b", BLURRED)]
    )
    assert np.mean([line["flagged"] for line in printed("score", normal)]) == pytest.approx(0.05, abs=0.02)
    assert printed("replay", normal, "--json") == []
    assert printed("replay", drifted, "--json")[0]["kind"] == "drift"


def test_a_file_of_format_2_holds_the_class_mix_and_accuracy():
    file = str(FORMAT_1.with_name("reference-format-2.json"))
    configure({"fields": {"logits": "logits", "actual": "y"}, "reference": {"file": file}})
    normal = NORMAL[-2000:]
    right, rolled = normal.argmax(axis=1), np.sort(normal, axis=1)
    cases = {
        (): (normal, right),
        ("class_mix",): (rolled, 0 * right + 6),
        ("accuracy",): (normal, right[::-1]),
    }
    for kinds, (rows, actuals) in cases.items():
        np.savez("in.npz", logits=rows, y=actuals)
        assert tuple(alert["kind"] for alert in printed("replay", "in.npz", "--json")) == kinds


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            {"score": {"kind": "logit_gap"}},
            "made for the score logit_gap, top 5, and monitor classifier takes",
        ),
        ({"score": {"kind": "energy"}}, "takes energy"),
        ({"segment_by": []}, "segment_by: ['locale']"),
        ({"classes": 6}, "made for K = 7"),
        ({}, "made for K = 7, and the events of monitor classifier have K = 6"),
    ],
)
def test_a_file_made_for_other_scores_is_refused(change, cause):
    configure(ITS_MONITOR | {"reference": {"file": str(FORMAT_1)}} | change)
    assert cause in run("replay", jsonl("day", NORMAL[:50, :6], locale=["de"]), code=2).stderr


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (
            lambda text: text.replace('reference": 1', 'reference": 3'),
            "has format 3, and this release reads up to 2",
        ),
        (lambda text: text[:2000], "not a whole one"),
        (lambda text: "[]", "not a reference file"),
        (lambda text: text.replace('"quantiles": [', '"quantiles": [1, '), "damaged at 'references.0"),
    ],
)
def test_a_newer_or_damaged_file_is_refused_with_the_way_out(edit, cause):
    Path("edited.json").write_text(edit(FORMAT_1.read_text()))
    configure(ITS_MONITOR | {"reference": {"file": "edited.json"}})
    error = run("replay", jsonl("day", NORMAL[:50]), code=2).stderr
    assert cause in error
    assert "driftwire calibrate" in error


def test_a_file_saved_again_by_an_editor_reads_the_same():
    text = json.dumps(json.loads(FORMAT_1.read_text()), indent=4, sort_keys=True, ensure_ascii=False)
    Path("saved.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    configure(ITS_MONITOR)
    replay = "replay", jsonl("day", BLURRED[:1000], locale=["é"]), "--json", "--reference"
    assert printed(*replay, "saved.json") == printed(*replay, FORMAT_1) != []


def test_each_segment_with_enough_data_has_its_own_reference_and_the_rest_warm_up():
    locales, scales = ["de"] * 10 + ["fr"] * 9 + ["rare"], np.tile([1] * 10 + [3] * 9 + [1], 750)[:, None]
    rows = NORMAL * scales
    configure({"segment_by": ["locale"]})
    run("calibrate", jsonl("normal", rows[:8000], locale=locales), "--output", "normal.json")
    configure({"segment_by": ["locale"], "reference": {"file": "normal.json"}})
    lines = printed("score", jsonl("day", rows[8000:], locale=locales))
    assert ["flagged" in line for line in lines[:20]] == [True] * 19 + [False]
    for place in 0, 10:
        flags = [line["flagged"] for line in lines if place <= line["index"] % 20 < place + 9]
        assert np.mean(flags) == pytest.approx(0.05, abs=0.015)


def test_a_file_without_the_segment_field_gives_no_reference_that_could_never_apply():
    configure({"segment_by": ["locale"]})
    assert "500 normal events with one value of locale" in " ".join(
        run("calibrate", npy("a", NORMAL)).stdout.split()
    )
    assert not list(Path().glob("*.json"))


@pytest.mark.parametrize("burst", [5, 20, 100])
def test_a_shuffled_reference_causes_no_false_incident_on_bursty_traffic(burst):
    run("calibrate", npy("normal", NORMAL[:5000]))
    for seed in range(5):
        random = np.random.default_rng(seed)
        sessions = random.choice(NORMAL[5000:], 20_000 // burst)
        rows = sessions.repeat(random.geometric(1 / burst, len(sessions)), axis=0)
        day = npy("day", rows + random.normal(0, 0.1, rows.shape))
        assert printed("replay", day, "--reference", "reference.json", "--json") == []


def test_logits_and_probabilities_share_a_reference_only_for_scores_that_ignore_the_difference():
    day = npy("day", softmax(NORMAL[5000:7000], axis=1))
    for kind in "logit_gap", "energy":
        run("calibrate", npy("normal", NORMAL[:5000]), "--score", kind, "--output", f"{kind}.json")
    configure({"values": "probabilities", "reference": {"file": "logit_gap.json"}})
    assert printed("replay", day, "--json") == []
    configure({"values": "probabilities", "score": {"kind": "energy"}, "reference": {"file": "energy.json"}})
    assert "made for energy of logits" in run("replay", day, code=2).stderr
