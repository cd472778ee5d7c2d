import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from monitors import alignment_likelihood, energy, logit_gap, max_logit, max_softmax
from monitors.scoring.alignment import cosine
from monitors.scoring.logits import score_rows
from monitors.scoring.settings import AlignmentScore, LogitScore
from tests.monitors.traffic import logits

SCORES = [logit_gap, max_logit, energy, max_softmax]


def test_scores_agree_with_their_definitions_on_real_logits():
    rows = logits("id")[:500]
    ranked = np.sort(rows.astype(float), axis=1)[:, ::-1]
    assert logit_gap(rows) == pytest.approx(ranked[:, 0] - ranked[:, 1:].mean(axis=1), rel=1e-6)
    assert logit_gap(rows, top_n=3) == pytest.approx(ranked[:, 0] - ranked[:, 1:3].mean(axis=1), rel=1e-6)
    assert max_logit(rows).tolist() == ranked[:, 0].tolist()
    assert energy(rows) == pytest.approx(logsumexp(ranked, axis=1), rel=1e-6)
    assert max_softmax(rows) == pytest.approx(softmax(ranked, axis=1)[:, 0], rel=1e-6)


def test_the_gap_is_accurate_between_huge_logits():
    assert logit_gap([[1e8 + 1, 1e8, 1e8], [3e38] * 3]).tolist() == [1, 0]


@pytest.mark.parametrize("score", SCORES)
def test_scores_are_finite_float32_for_any_finite_logits(score):
    for rows in [[1e308, -1e308], [0, 0]], np.int8([[127, -128], [0, 0]]), np.float16([[6e4, -6e4], [0, 0]]):
        values = score(rows)
        assert (values.dtype, values.shape, np.isfinite(values).all()) == (np.float32, (2,), True)


@pytest.mark.parametrize("score", SCORES)
def test_a_score_has_the_same_bits_in_any_batch_and_layout(score):
    rows = np.random.default_rng(0).normal(size=(20, 1000)).astype(np.float32)
    assert score(np.asfortranarray(rows)).tolist() == [score(row[None])[0] for row in rows]


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("rows", [[1, 2], [[1]], [[[1, 2]]], [[1, np.nan]], [[1, -np.inf]], [["1", "2"]]])
def test_anything_but_a_finite_matrix_is_refused(score, rows):
    with pytest.raises(ValueError, match="logits must"):
        score(rows)


@pytest.mark.parametrize("top_n", [1, 4])
def test_top_n_must_fit_the_row(top_n):
    with pytest.raises(ValueError, match="from 2 to K = 3"):
        logit_gap([[1, 2, 3]], top_n=top_n)


@pytest.mark.parametrize("kind", ["logit_gap", "max_logit", "energy", "max_softmax"])
def test_a_masked_class_is_left_out(kind):
    masked, plain = np.array([[5, -np.inf, 1, 0.5]]), np.array([[5, 1, 0.5]])
    assert score_rows(masked, LogitScore(kind=kind)) == score_rows(plain, LogitScore(kind=kind))


def test_the_likelihood_is_the_published_formula():
    s = np.linspace(0, 0.1, 11)
    assert alignment_likelihood(s, tau=0.05, k=100) == pytest.approx(1 - 1 / (1 + np.exp(-100 * (s - 0.05))))


def test_the_likelihood_exceeds_epsilon_just_where_alignment_is_below_the_cut():
    cut = AlignmentScore(kind="alignment_likelihood", tau=0.05, epsilon=0.8).cut
    below, above = alignment_likelihood([cut - 1e-6, cut + 1e-6], tau=0.05, k=100)
    assert below > 0.8 > above


def test_a_zero_embedding_has_no_cosine():
    assert np.isnan(cosine(np.zeros((1, 2)), np.ones((1, 2)))).all()


def test_a_bad_row_is_named_however_far_down_it_lies():
    rows = np.zeros((100_000, 4))
    rows[99_998, 2] = np.nan
    with pytest.raises(ValueError, match="row 99998 is not"):
        logit_gap(rows)
