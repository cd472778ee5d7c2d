from dataclasses import astuple

import numpy as np
import pytest
from scipy.stats import norm
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from monitors import alignment_likelihood
from monitors.calibration.boundary import CutRange, Goal, held_out
from monitors.calibration.candidates import GAP, candidates, compare, recommend, score_all
from monitors.calibration.curve import Curve
from monitors.calibration.likelihood import fit_likelihood
from monitors.scoring.logits import score_rows
from monitors.scoring.settings import LogitScore
from tests.replay.samples import FASHION, MATCHED, MISMATCHED


def sample(seed, normal=400, outliers=150, shift=1.5, decimals=6):
    random = np.random.default_rng(seed)
    return [random.normal(m, 1, n).round(decimals).astype("f4") for m, n in [(shift, normal), (0, outliers)]]


def pooled(normal, outliers):
    return np.r_[np.zeros(len(normal)), np.ones(len(outliers))], np.r_[normal, outliers].astype(float)


def table(normal, outliers):
    scores = candidates(normal.shape[1])
    keep = [LogitScore(top_n=3)]
    return compare(score_all(normal, scores), score_all(outliers, scores), keep=keep)


@pytest.mark.parametrize("decimals", [0, 1, 6])
@pytest.mark.parametrize("seed", range(5))
def test_figures_agree_with_scikit_learn_with_and_without_ties(seed, decimals):
    normal, outliers = sample(seed, decimals=decimals)
    odd, scores = pooled(normal, outliers)
    fpr, tpr, _ = metrics.roc_curve(1 - odd, scores, drop_intermediate=False)
    curve = Curve.of(normal, outliers)
    assert [curve.auroc, curve.fpr95, curve.average_precision] == pytest.approx(
        [
            metrics.roc_auc_score(odd, -scores),
            fpr[tpr >= 0.95][0],
            metrics.average_precision_score(odd, -scores),
        ]
    )


@pytest.mark.parametrize(
    ("shifted", "normal_rows", "published"),
    [
        ("near_logits", 19000, "0.825/0.633 0.826/0.643 0.830/0.644 0.828/0.652 0.799/0.755"),
        ("blur_logits", 15000, "0.923/0.455 0.840/0.729 0.880/0.547 0.884/0.537 0.785/0.877"),
    ],
)
def test_the_table_matches_figures_worked_out_independently(shifted, normal_rows, published):
    rows = table(FASHION["id_logits"][:normal_rows], FASHION[shifted])
    del rows[2]  # the searched N
    assert [
        f"{r.separation.auroc.value:.3f}/{r.separation.fpr95.value:.3f}" for r in rows
    ] == published.split()


def test_intervals_cover_the_truth_about_as_often_as_they_claim():
    grid = norm.ppf(np.linspace(0, 1, 100_001)[1:-1]).astype("f4")
    truth = astuple(Curve.of(grid + 1.5, grid, 150 / 550).separation())
    found = np.array([astuple(Curve.of(*sample(seed)).separation()) for seed in range(100)])
    for figure, (value, _, _) in enumerate(truth):
        assert np.mean((found[:, figure, 1] <= value) & (value <= found[:, figure, 2])) >= 0.88
        assert np.mean(found[:, figure, 2] - found[:, figure, 1]) < 5 * found[:, figure, 0].std()


def test_a_small_separated_sample_is_not_called_certain():
    auroc = Curve.of(*sample(0, 10, 10, shift=50)).separation().auroc
    assert (auroc.value, auroc.high) == (1, 1)
    assert auroc.low < 0.95


@pytest.mark.parametrize("share", [None, 0.02])
@pytest.mark.parametrize(
    "goal", [Goal(), Goal("f", 2), Goal("accuracy"), Goal("precision", 0.6), Goal("recall", 0.9)], ids=str
)
def test_no_cut_meets_the_goal_better_than_the_chosen_one(goal, share):
    normal, outliers = sample(1, shift=2.5, decimals=1)
    odd, scores = pooled(normal, outliers)
    weights = np.where(odd, share / len(outliers), (1 - share) / len(normal)) if share else None

    def merit(cut):
        precision, recall, f, _ = metrics.precision_recall_fscore_support(
            odd, scores < cut, beta=goal.value, average="binary", sample_weight=weights
        )
        return {
            "f": f,
            "accuracy": np.average((scores < cut) == odd, weights=weights),
            "precision": recall * (precision >= goal.value),
            "recall": precision * (recall >= goal.value),
        }[goal.kind]

    chosen = CutRange.best(Curve.of(normal, outliers, share), goal).middle
    assert merit(chosen) == pytest.approx(max(map(merit, np.unique(scores) + 0.05)))


def test_held_out_figures_do_not_flatter_a_score_that_is_noise():
    goal, flattered, honest = Goal("accuracy"), [], []
    for seed in range(40):
        normal, outliers = sample(seed, 30, 30, shift=0)
        flattered += [goal.merit(Curve.of(normal, outliers)).max()]
        point = held_out(normal, outliers, goal, 0.5)
        honest += [(point.recall + 1 - point.normal_flag_rate) / 2]
    assert np.mean(flattered) > 0.56
    assert np.mean(honest) == pytest.approx(0.5, abs=0.03)


def fitted(normal, outliers, goal=None, share=None):
    curve = Curve.of(normal, outliers, share)
    gap = CutRange.best(curve, goal or Goal())
    return fit_likelihood(curve, gap), gap


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-4, 0), (1000, -5000)])
def test_tau_and_k_are_the_logistic_regression_on_any_scale(scale, shift):
    odd, scores = pooled(MATCHED, MISMATCHED)
    model = LogisticRegression(C=np.inf, tol=1e-10).fit(scores[:, None] * 100, odd)
    slope, intercept = model.coef_[0, 0] * 100, model.intercept_[0]
    score, gap = fitted(MATCHED * scale + shift, MISMATCHED * scale + shift)
    assert [(score.tau - shift) / scale, score.k * scale] == pytest.approx([-intercept / slope, -slope], 1e-3)
    assert gap.holds(score.cut)


def test_the_likelihood_is_a_probability_at_the_share_expected_in_production():
    score, _ = fitted(MATCHED, MISMATCHED, share=0.05)
    matched, wrong = (alignment_likelihood(s, tau=score.tau, k=score.k).mean() for s in (MATCHED, MISMATCHED))
    assert 0.95 * matched + 0.05 * wrong == pytest.approx(0.05, abs=0.005)


@pytest.mark.parametrize("margin", [1e-6, 0.1, 1000])
@pytest.mark.parametrize("events", [2, 5000])
def test_separated_classes_get_finite_settings_that_separate_them(events, margin):
    outliers = np.linspace(0, 0.1, events, dtype="f4")
    normal = outliers + np.float32(0.1 + margin)
    score, _ = fitted(normal, outliers)
    assert (alignment_likelihood(outliers, tau=score.tau, k=score.k) > score.epsilon).all()
    assert (alignment_likelihood(normal, tau=score.tau, k=score.k) < score.epsilon).all()


@pytest.mark.parametrize("goal", [Goal("precision", 1), Goal("recall", 1)], ids=str)
def test_epsilon_places_a_cut_far_out_in_a_tail(goal):
    normal, outliers = sample(0, 5000, 5000, shift=8)
    score, gap = fitted(np.r_[normal, np.float32(-3)], np.r_[outliers, np.float32(12)], goal)
    assert gap.holds(score.cut)


def test_one_wild_score_does_not_decide_the_likelihood():
    clean, wild = (fitted(normal, MISMATCHED)[0] for normal in (MATCHED, np.r_[MATCHED, np.float32(-9999)]))
    assert (wild.tau, wild.k) == pytest.approx((clean.tau, clean.k), rel=0.1)


def test_flipped_or_constant_scores_give_no_likelihood():
    assert fitted(MISMATCHED, MATCHED)[0] is None
    assert fitted(np.ones(9, "f4"), np.ones(9, "f4"))[0] is None


@pytest.mark.parametrize("classes", [2, 3, 10, 300])
def test_one_sort_gives_the_scores_that_a_monitor_takes(classes):
    rows = np.random.default_rng(0).normal(0, 5, (200, classes)).astype("f4")
    rows[::3, 2 + classes // 4 :] = -np.inf
    for score, values in score_all(rows, candidates(classes)).items():
        np.testing.assert_allclose(values, score_rows(rows, score), rtol=2e-7)


def test_the_gap_is_recommended_unless_another_score_is_clearly_better():
    normal, unseen = FASHION["id_logits"], FASHION["near_logits"]
    assert recommend(table(normal, unseen)) == LogitScore(top_n=5)
    assert recommend(table(normal[:300], unseen[:300])) == GAP
