"""tau, k and epsilon from labelled alignment scores.

A precision-recall curve identifies only the cut tau + ln((1 - epsilon) / epsilon) / k. So tau and k come
from logistic regression, which makes the likelihood a probability, and epsilon is its value at the cut.
"""

import math

import numpy as np

from monitors.calibration.boundary import CutRange
from monitors.calibration.curve import Array, Curve
from monitors.scoring.alignment import alignment_likelihood
from monitors.scoring.settings import AlignmentScore

FENCE = 3  # times the range of all but the outer percents
LARGEST_LOG_ODDS = 15  # at the cut; beyond it, epsilon is too close to 1 for a float to place the cut


def fit_likelihood(curve: Curve, gap: CutRange) -> AlignmentScore | None:
    """Settings that cut in the gap. None if outliers do not grow likelier as alignment falls."""
    slope, intercept = _log_odds(curve)
    if slope >= 0:
        return None
    tau = round(float(-intercept / slope), 3 + math.ceil(math.log10(-slope)))  # to a thousandth of 1 / k
    k = float(f"{min(-slope, LARGEST_LOG_ODDS / (abs(gap.middle - tau) or math.ulp(1))):.4g}")

    def cut_of(epsilon: float) -> float:
        return tau + math.log((1 - epsilon) / epsilon) / k if epsilon < 1 else -math.inf

    epsilon = gap.shortened(float(alignment_likelihood(gap.middle, tau=tau, k=k)), cut_of)
    return AlignmentScore(kind="alignment_likelihood", tau=tau, k=k, epsilon=epsilon)


def _log_odds(curve: Curve) -> tuple[float, float]:
    """The slope and intercept of an outlier's log odds, in traffic with the curve's share of them."""
    scores, events = curve.scores.astype(np.float64), curve.normal + curve.outliers
    if len(scores) < 2:
        return 0, 0
    normal, outliers, targets = curve.normal.sum(), curve.outliers.sum(), curve.outliers
    if scores[curve.outliers > 0].max() <= scores[curve.normal > 0].min():
        # Separated classes have no finite best fit. Platt's (1999) softened labels give them one.
        targets = curve.outliers * (outliers + 1) / (outliers + 2) + curve.normal / (normal + 2)
    low, high = scores[(events.cumsum() / events.sum()).searchsorted([0.01, 0.99])]
    if high > low:  # one wild value, such as a -9999 for "none", would otherwise decide the fit
        scores = scores.clip(low - FENCE * (high - low), high + FENCE * (high - low))
    centre, spread = scores.mean(), scores.std()
    slope, intercept = _logistic_regression((scores - centre) / spread, events, targets)
    prior = math.log(curve.outlier_share / (1 - curve.outlier_share) * normal / outliers)
    return slope / spread, intercept - slope * centre / spread + prior


def _logistic_regression(x: Array, trials: Array, successes: Array) -> Array:
    """Newton's method, halving any step that makes the fit worse."""
    design = np.stack([x, np.ones_like(x)])

    def loss(weights: Array) -> float:
        log_odds = weights @ design
        return float(trials @ np.logaddexp(0, log_odds) - successes @ log_odds)

    weights = np.zeros(2)
    least = loss(weights)
    for _ in range(100):
        chance = (1 + np.tanh(weights @ design / 2)) / 2
        curvature = (design * (trials * chance * (1 - chance))) @ design.T
        step = np.linalg.lstsq(curvature, design @ (successes - trials * chance))[0]
        while (reached := loss(weights + step)) > least:
            step /= 2
        weights, gain, least = weights + step, least - reached, reached
        if gain <= 1e-10 * least:
            break
    return weights
