import json
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm
from sklearn import metrics

from monitors import logit_gap
from monitors.calibration.boundary import Boundary, Goal
from tests.replay.samples import (
    BLURRED,
    FASHION,
    MATCHED,
    MISMATCHED,
    NORMAL,
    UNSEEN,
    configure,
    jsonl,
    npy,
    printed,
    run,
)


def figures(*arguments, **options):
    (document,) = printed("calibrate", "--json", *arguments, **options)
    return document


def both(normal, outliers):
    return "--normal", npy("normal", normal), "--outliers", npy("outliers", outliers)


def paste(output, path="config.yaml"):
    lines = output.partition("in the config:\n")[2]
    Path(path).write_text(f"monitors:\n  - name: pasted\n    topic: outputs\n{lines}")


@pytest.mark.parametrize(
    ("normal", "outliers"),
    [(MATCHED, MISMATCHED), (NORMAL[:6000], UNSEEN[:3000]), (MATCHED[:200] + 0.1, MISMATCHED[:200] - 0.02)],
    ids=["alignment", "logits", "separated"],
)
def test_the_pasted_lines_flag_what_the_figures_say_from_the_first_event(normal, outliers):
    found = figures(*both(normal, outliers))
    paste(run("calibrate", *both(normal, outliers)).stdout)
    lines = printed("score", npy("all", np.concatenate([normal, outliers])))
    flags, scores = ([line[key] for line in lines] for key in ("flagged", "score"))
    odd = np.arange(len(lines)) >= len(normal)
    precision, recall, _ = metrics.precision_recall_curve(odd, -np.array(scores))
    best = np.max(2 * precision * recall / (precision + recall + 1e-300))
    assert metrics.f1_score(odd, flags) == pytest.approx(best) == found["in_sample"]["f1"]
    assert flags == [score < found["threshold"] for score in scores]
    assert found["auroc"] == pytest.approx(metrics.roc_auc_score(odd, -np.array(scores)))
    assert best - 0.01 < found["f1"] <= best
    assert printed("replay", "normal.npy", "--json") == []


def test_the_pasted_lines_work_from_a_config_in_another_folder():
    Path("deploy").mkdir()
    paste("", "deploy/config.yaml")
    for output in [], ["--output", "odd: name #1.json"]:
        arguments = npy("normal", NORMAL), "--config", "deploy/config.yaml", *output
        paste(run("calibrate", *arguments).stdout, "deploy/config.yaml")
        alerts = printed("replay", npy("bad", BLURRED[:1000]), "--config", "deploy/config.yaml", "--json")
        assert [alert["kind"] for alert in alerts] == ["drift"]


def test_with_normal_data_alone_the_plain_gap_is_kept_and_the_threshold_is_a_quantile():
    found = figures(npy("normal", NORMAL))
    assert (found["top_n"], found["f1"], found["auroc"]) == (None, None, None)
    assert found["threshold"] == pytest.approx(np.quantile(logit_gap(NORMAL), 0.05), rel=1e-3)


def test_a_configured_monitor_keeps_its_score_until_asked_for_the_best():
    configure({"score": {"kind": "energy"}, "reference": {"events": 2000, "matures_for": "2d"}})
    own, best = (figures(*both(NORMAL, UNSEEN), *extra) for extra in ([], ["--score", "best"]))
    assert (own["score"], own["recommended"]) == ("energy", {"kind": "logit_gap", "top_n": 5})
    assert (best["score"], best["top_n"]) == ("logit_gap", 5)
    assert (
        "reference: {events: 2000, matures_for: 172800000ms, file: classifier.reference.json}"
        in own["config"]
    )


@pytest.mark.parametrize(
    ("labels", "extra"),
    [((0, 1), []), ((False, True), []), (("ID", "OOD "), []), (("ok", "bad"), ["--outlier-label", "bad"])],
)
def test_one_labelled_file_gives_the_same_figures_as_two_files(labels, extra):
    order = np.random.default_rng(0).permutation(1500)
    rows, marks = np.concatenate([NORMAL[:1000], UNSEEN[:500]]), [labels[int(row >= 1000)] for row in order]
    labelled = figures(jsonl("all", rows[order], odd=marks), "--label", "odd", *extra)
    assert labelled == figures(*both(NORMAL[:1000], UNSEEN[:500]))


def test_a_required_precision_holds_at_the_share_expected_in_production():
    found = figures(*both(MATCHED, MISMATCHED), "--outlier-share", 0.02, "--precision", 0.5)
    recall, rate = ((scores < found["threshold"]).mean() for scores in (MISMATCHED, MATCHED))
    assert found["in_sample"]["precision"] == pytest.approx(0.02 * recall / (0.02 * recall + 0.98 * rate))
    assert 0.5 <= found["in_sample"]["precision"] < 0.52


@pytest.mark.parametrize(("normal", "outliers"), [(MISMATCHED, MATCHED), (NORMAL, FASHION["scale_logits"])])
def test_flipped_labels_give_their_figures_and_no_settings(normal, outliers):
    result = run("calibrate", *both(normal, outliers), "--json", "--report", "page.html", code=1)
    found = json.loads(result.stdout)
    assert "look flipped" in result.stderr
    assert "look flipped" in Path("page.html").read_text(encoding="utf-8")
    assert found["auroc"] < 0.1
    assert not found["config"]
    assert not Path("reference.json").exists()


def test_a_requirement_that_only_a_stray_outlier_meets_fails():
    random = np.random.default_rng(0)
    normal, outliers = random.normal(0.3, 0.05, 6000), np.r_[random.normal(0.28, 0.05, 5999), 0.01]
    result = run("calibrate", *both(normal, outliers), "--outlier-share", 0.02, "--precision", 0.8, code=1)
    assert "no threshold can be trusted to reach a precision of at least 0.8" in result.stderr
    assert not Path("reference.json").exists()


def test_the_intervals_cover_what_the_threshold_does_on_new_events():
    covered = []
    for seed in range(25):
        random = np.random.default_rng(seed)
        normal, outliers = np.float32(random.normal(2, 1, 2000)), np.float32(random.normal(0, 1, 300))
        boundary = Boundary.choose(normal, outliers, Goal(), 0.05)
        recall, rate = norm.cdf(boundary.gap.middle - np.array([0, 2]))
        truth = [0.05 * recall / (0.05 * recall + 0.95 * rate), recall, rate]
        covered.append(
            [e.low <= t <= e.high for e, t in zip(boundary.estimates.values(), truth, strict=True)]
        )
    assert np.mean(covered, axis=0).min() > 0.85
    found = figures(*both(normal, outliers), "--outlier-share", 0.05)
    assert all(low < found[name] < high for name, (low, high) in found["intervals"].items())


def test_a_missing_class_is_named():
    found = figures(jsonl("normal", NORMAL[:200], odd=[0]), "--label", "odd")
    assert found["warnings"][0].startswith("One class is missing")
    error = run("calibrate", jsonl("outliers", UNSEEN[:200], odd=[1]), "--label", "odd", code=1).stderr
    assert "one class is missing" in error


def test_rows_of_another_k_an_older_version_or_no_label_are_left_out_and_counted():
    configure({"fields": {"time": "ts", "version": "model"}})
    file = Path(jsonl("all", NORMAL[:900], model=["v1"] * 300 + ["v2"] * 600, odd=[0, 0, None]))
    file.write_text('{"logits": [1, 2], "model": "v2", "odd": 0}\n' + file.read_text())
    result = run("calibrate", file, "--label", "odd", "--json")
    assert json.loads(result.stdout)["normal"] == 400
    for remark in "line 1: K = 2", "300 events of earlier model versions", "200 events with no odd":
        assert remark in result.stderr


def test_the_output_fits_a_narrow_terminal():
    for data in (NORMAL[:2000], UNSEEN[:500]), (MATCHED, MISMATCHED):
        output = run("calibrate", *both(*data), env={"COLUMNS": "80"}).stdout
        assert max(map(len, output.partition("in the config")[0].splitlines())) <= 80


def test_the_report_has_the_three_charts():
    run("calibrate", *both(MATCHED, MISMATCHED), "--report", "page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    for title in "Score distribution", "Precision against recall", "Outlier likelihood":
        assert title in page


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("normal.npy --outliers cosines.npy", 2, "logits with K = 7, and cosines.npy alignment scores"),
        ("normal.npy --outliers narrow.npy", 2, "narrow.npy logits with K = 3"),
        ("normal.npy --outliers normal.npy", 2, "the same file"),
        ("normal.npy --outliers one.npy", 1, "1 outlier is too few"),
        ("normal.npy --outliers odd.npy --precision 1 --outlier-share 0.001", 1, "the most that any gives"),
        ("normal.npy --outliers odd.npy --precision 0.9 --recall 0.9", 2, "only one of"),
        ("normal.npy --outliers odd.npy --outlier-share 5", 2, "not in the range"),
        ("normal.npy --recall 0.9", 2, "need outliers"),
        ("normal.npy --top-n 8", 2, "K = 7"),
        ("normal.npy --output odd.npy", 2, "exists and is not a reference file"),
        ("normal.npy --output x.html --report x.html", 2, "the same file"),
        ("cosines.npy --score energy", 2, "needs rows of logits"),
        ("classes.jsonl --label class", 2, "say which mean an outlier"),
        ("classes.jsonl --label typo", 2, "no row has a label in 'typo'"),
        ("classes.jsonl --label class --outlier-label 9", 2, "holds ['0', '1', '2']"),
        ("classes.jsonl --label a.*", 2, "--label"),
        ("", 2, "--normal"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(arguments, code, cause):
    npy("normal", np.r_[NORMAL[:300], np.zeros((1, 7))]), npy("odd", UNSEEN[:50]), npy("one", UNSEEN[:1])
    (
        npy("narrow", UNSEEN[:50, :3]),
        npy("cosines", MATCHED),
        jsonl("classes", NORMAL[:30], **{"class": [0, 1, 2]}),
    )
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cause in run("calibrate", *arguments.split(), code=code).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
