"""Models that give no logits, through `replay`, `score` and `calibrate`."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.replay.samples import NORMAL, npy, printed, run, said
from tests.sources.layouts import table

NAMES = np.array(["a", "b", "c", "d", "e", "f", "g"])
USUAL = NAMES[NORMAL.argmax(axis=1)]
SKEWED = np.where(np.arange(2000) % 2, "c", USUAL[:2000])


def saved(name, **columns):
    Path(name).write_text(table(**columns))
    return name


def firing(*arguments):
    return [(alert["kind"], alert["direction"]) for alert in printed("replay", *arguments, "--json")][:1]


def test_classes_alone_are_judged_by_their_mix():
    day = saved("day.csv", prediction=np.r_[USUAL[:7000], SKEWED])
    first, *_ = printed("replay", day, "--json")
    assert (first["kind"], first["events_seen"] > 7000) == ("class_mix", True)
    assert "judged     4,000 events\n" in said("replay", day, "--report", "day.html")
    assert printed("score", day)[-1] == {"index": 8999, "predicted": "c"}


@pytest.mark.parametrize("form", ["classes", "logits"])
def test_a_reference_file_holds_the_mix_so_that_it_is_judged_from_the_first_event(form):
    winners, skewed = NORMAL.argmax(axis=1), NORMAL[5000:7000].copy()
    skewed[::2] = np.sort(skewed[::2], axis=1)  # the same scores
    normal, day = (rows if form == "logits" else rows.argmax(axis=1) for rows in (NORMAL[:5000], skewed))
    run("calibrate", npy("normal", normal))
    [entry] = json.loads(Path("reference.json").read_text())["references"]
    assert entry["reference"]["classes"]["counts"] == {
        str(k): n for k, n in enumerate(np.bincount(winners[:5000]))
    }
    assert firing(npy("day", day), "--reference", "reference.json")[0][0] == "class_mix"


def test_a_drill_can_inject_classes():
    drill = "--inject", saved("odd.csv", prediction=["c"] * 50), "--at", 6001
    assert " as class_mix" in said("replay", saved("day.csv", prediction=USUAL[:9000]), *drill)


def test_classes_alone_have_no_threshold_to_choose():
    files = saved("normal.csv", prediction=USUAL[:500]), "--outliers", saved("odd.csv", prediction=SKEWED)
    assert "holds classes alone" in run("calibrate", *files, code=2).stderr


@pytest.mark.parametrize(("before", "direction"), [(-1, "high"), (1, "low")])
def test_a_number_that_changes_its_sign_is_seen_with_its_direction(before, direction):
    values = np.random.default_rng(0).normal(before, 0.3, 7000) * np.repeat([1, -1], [6000, 1000])
    assert firing(saved("day.csv", y_pred=values)) == [("drift", direction)]
    run("calibrate", saved("normal.csv", y_pred=values[:5000]))
    assert firing(saved("late.csv", y_pred=values[6000:]), "--reference", "reference.json") == [
        ("drift", direction)
    ]
