"""Whether any measure is clearly below its reference.

Actuals come in *steps*. After each, every measure is compared with its reference over ten spans that end
now, and whose lengths roughly double. The evidence is the log likelihood ratio of two binomial samples, so
a small reference counts for as little as it should.

The reference is the actuals of the reference period, and then further calm ones until a measure has enough.
A span is compared with the reference as it was when the span began, so learning cannot hide a fall.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from monitors.actuals.figures import Share
from monitors.saved import Saved, Tree, keys, padded
from monitors.signals.accuracy.measures import ACCURACY, TRIALS, Counts, shares, widened, with_interval
from monitors.statistics.rows import Bools, Floats

SPANS = 10
# For accuracy, and for a class's precision or recall:
ENOUGH = 500, 300  # trials in a reference
TOLERANCE = 0.02, 0.05  # the fall that must be ruled out
SMALLEST = 0.03, 0.2  # the fall that must be seen
LARGE = 0.1, 0.25  # the fall that is critical
FEWEST = 0, 20  # independent trials in a span; one session can hold all of a class's few
FEWEST_CRITICAL = 25  # the same for any measure, since a fall that is first seen in fewer is overstated
LOWEST_LIMIT, LOWEST_CRITICAL_LIMIT = 4.5, 5.5  # of evidence, however slow the traffic
LOOK_TRIALS = 10  # that make a step worth a whole test
MOST_DISPERSION = 50.0
CHANGE = 0.5, 1.3  # the evidence to escalate or to resolve, and its growth with the log of the age


@dataclass(frozen=True)
class Fall:
    """The evidence that one measure is below its reference."""

    measure: int
    share: Share | None
    expected: float
    accuracy: float  # over the same span
    expected_accuracy: float
    critical: bool
    counts: Counts  # of its span
    onset: tuple[int, int]  # position and time


class Compared(NamedTuple):
    """By span and measure: the share now and in the reference, each with the trials that it is worth."""

    share: Floats
    worth: Floats
    expected: Floats
    known: Floats

    def evidence(self, fall: Floats) -> Floats:
        """That the share has fallen by more than this."""
        share, trials = (
            np.minimum(self.share + fall, self.expected),
            np.maximum(self.worth + self.known, 1e-9),
        )
        pooled = (share * self.worth + self.expected * self.known) / trials
        return self.worth * _divergence(share, pooled) + self.known * _divergence(self.expected, pooled)


class Dispersion(Saved):
    """How much more than chance some measures vary from one calm step to the next, as with sessions."""

    saved = keys("share", "trials", "mean", "count")

    def __init__(self) -> None:
        self.share, self.trials, self.mean, self.count = np.zeros(0), np.zeros(0), 0.0, 0

    @property
    def factor(self) -> float:
        """Less two standard errors, so that independent errors are not made to look dependent."""
        return min(max(self.mean - 2 * math.sqrt(3 / max(self.count, 1)), 1.0), MOST_DISPERSION)

    def add(self, share: Floats, trials: Floats) -> None:
        """By measure. The commoner ones weigh more."""
        other, other_trials = (padded(each, len(share)) for each in (self.share, self.trials))
        self.share, self.trials = share, trials
        both = np.maximum(trials + other_trials, 1e-9)
        if (weight := trials * other_trials / both).any():
            pooled = (share * trials + other * other_trials) / both
            ratios = weight * (share - other) ** 2 / np.maximum(pooled * (1 - pooled), 1e-9)
            self.count = min(self.count + 1, 200)
            self.mean += (
                min(float(np.average(ratios, weights=weight)), 16 * self.factor) - self.mean
            ) / self.count


class Comparison(Saved):
    saved = keys(
        "reference",
        "learning",
        "before",
        "starts",
        "steps",
        "fallen",
        "since",
        "recovered",
        "dispersion",
        "class_dispersion",
    )

    def __init__(self, scale: float) -> None:
        """`scale` multiplies the tolerances."""
        self._scale = scale
        self.calm, self.spans = Counts.none(), Counts.none(SPANS)
        self.reference = self.calm.weighted()
        self.learning = np.ones(1, bool)  # by measure
        self.before = self.spans.weighted()  # the reference at each span's start
        self.starts = np.zeros((SPANS, 3), np.int64)  # the step, position and time of each span's start
        self.steps = self._step_actuals = 0
        self.fallen = np.zeros(1)  # by measure, how far it has fallen; 0 if it has not
        self.since = np.zeros(1, np.int64)  # by measure, the step at which it last fell or recovered
        self.recovered = [0, 0]  # the position and time from which the last measure to recover was back
        self.dispersion, self.class_dispersion = Dispersion(), Dispersion()

    def state(self) -> Tree:
        return super().state() | {"calm": self.calm.state(), "spans": self.spans.state()}

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self.calm, self.spans = Counts.restored(tree["calm"]), Counts.restored(tree["spans"])

    def learn(self, step: Counts, *, in_reference_period: bool) -> None:
        """Take note of a calm step."""
        self._widen(step.measures)
        share, worth = shares(widened(step.weighted(), len(self.fallen)))
        self.dispersion.add(share[:1], worth[:1])
        self.class_dispersion.add(share[1:], worth[1:])
        self.calm += step
        if in_reference_period or self.learning.any():
            learning = self.learning | in_reference_period
            self.reference[learning] = self.calm.weighted()[learning]
            self.learning &= self.calm.trials < self._by_measure(ENOUGH)

    def judge(self, step: Counts, onset: tuple[int, int], *, limit: float) -> Fall | None:
        """The gravest fall that the spans show with this step, if any. `fallen` follows.

        `limit` is the evidence that the false-alarm budget asks of a measure that is tested at every step.
        """
        self._widen(step.measures)
        self._advance(step, onset)
        spans = self._compared()
        # A model that is hardly ever wrong is held to a fall as large as its errors.
        scale = self._scale * np.where(
            self._is_class, 1, np.minimum((1.005 - spans.expected) / SMALLEST[0], 1)
        )
        smallest = scale * self._by_measure(SMALLEST)
        if self.fallen.any():
            self._recover(spans, smallest)
        evidence = spans.evidence(scale * self._by_measure(TOLERANCE))
        evidence *= (spans.expected - spans.share >= smallest) & (self.starts[:, :1] >= self.since)
        evidence *= spans.worth >= self._by_measure(FEWEST)
        if not (clear := evidence > self._limits(limit, LOWEST_LIMIT)).any():
            return None
        large = (evidence > self._limits(limit, LOWEST_CRITICAL_LIMIT)) & (spans.worth >= FEWEST_CRITICAL)
        large &= spans.evidence(self._by_measure(LARGE)) > np.where(
            self.fallen > 0, self._needed(), CHANGE[0]
        )
        fall = self._gravest(spans, evidence * (large if large.any() else clear), critical=bool(large.any()))
        self._follow(evidence * clear, spans.expected - spans.share)
        return fall

    def expected(self) -> Share | None:
        """The reference's accuracy."""
        share, worth = (float(each[ACCURACY]) for each in shares(self.reference))
        return with_interval(
            share, worth / self.dispersion.factor, round(self.reference[ACCURACY, TRIALS].sum())
        )

    @property
    def _is_class(self) -> Bools:
        return np.arange(len(self.fallen)) > ACCURACY

    def _by_measure(self, values: tuple[float, float]) -> Floats:
        return np.where(self._is_class, values[1], values[0])

    def _widen(self, measures: int) -> None:
        if measures > len(self.fallen):
            self.learning = ~padded(~self.learning, measures)
            self.fallen, self.since = padded(self.fallen, measures), padded(self.since, measures)
            self.reference, self.before = widened(self.reference, measures), widened(self.before, measures)
            self.calm = Counts(widened(self.calm.table, measures), self.calm.traffic)
            self.spans = Counts(widened(self.spans.table, measures), self.spans.traffic)

    def _advance(self, step: Counts, onset: tuple[int, int]) -> None:
        """Span j starts again at every step whose number has j trailing zero bits; at first, all do."""
        zeros = (self.steps & -self.steps).bit_length() - 1
        span = min(zeros, SPANS - 1) if self.steps else slice(None)
        self.spans.table[span], self.spans.traffic[span] = 0, 0
        self.before[span], self.starts[span] = self.reference, (self.steps, *onset)
        self.spans += step
        self.steps, self._step_actuals = self.steps + 1, int(step.trials[ACCURACY])

    def _compared(self) -> Compared:
        """A measure's spans from before it last fell or recovered are worth nothing."""
        weighted, factor = self.spans.weighted(), self.dispersion.factor
        dispersion = self._by_measure((factor, max(factor, self.class_dispersion.factor)))
        (share, worth), (expected, known) = shares(weighted, self.before), shares(self.before, weighted)
        return Compared(
            share, worth * (self.starts[:, :1] >= self.since) / dispersion, expected, known / dispersion
        )

    @property
    def _looks(self) -> Floats:
        """By measure, how many tests a step is worth. That of a rare class tells little that is new."""
        trials = np.maximum(self.calm.trials, 1)
        looks: Floats = np.minimum(trials / trials[ACCURACY] * self._step_actuals / LOOK_TRIALS, 1)
        return looks

    def _limits(self, limit: float, lowest: float) -> Floats:
        """By measure. The classes share one budget."""
        classes = math.log(max(int(np.count_nonzero(self.calm.trials[1:])), 1))
        limits: Floats = np.maximum(limit + np.log(self._looks), lowest) + classes * self._is_class
        return limits

    def _gravest(self, spans: Compared, evidence: Floats, *, critical: bool) -> Fall:
        """Accuracy goes before the classes, as the plainest to tell."""
        measure = ACCURACY if evidence[:, ACCURACY].any() else int(evidence.max(axis=0).argmax())
        span = int(evidence[:, measure].argmax())
        at = span, measure
        return Fall(
            measure=measure,
            share=with_interval(spans.share[at], spans.worth[at], self.spans.trials[at]),
            expected=float(spans.expected[at]),
            accuracy=float(spans.share[span, ACCURACY]),
            expected_accuracy=float(spans.expected[span, ACCURACY]),
            critical=critical,
            counts=self.spans[span],
            onset=(int(self.starts[span, 1]), int(self.starts[span, 2])),
        )

    def _follow(self, evidence: Floats, falls: Floats) -> None:
        measures = np.flatnonzero(evidence.any(axis=0))
        spans, new = evidence.argmax(axis=0)[measures], self.fallen[measures] == 0
        if not self.fallen.any():  # what was learned since the onset was not normal
            self.reference = self.before[spans[0]].copy()
            self.before[:] = self.reference
        self.since[measures[new]] = self.starts[spans[new], 0]
        self.fallen[measures], self.learning[measures] = falls[spans, measures], False

    def _needed(self) -> Floats:
        """The evidence to change an incident. It grows with age, or chance would provide it in the end."""
        needed: Floats = CHANGE[0] + CHANGE[1] * np.log(
            np.maximum((self.steps - self.since) * self._looks, 1)
        )
        return needed

    def _recover(self, spans: Compared, tolerance: Floats) -> None:
        """A measure is back when a span is much likelier to be at its reference than where it had fallen."""
        share, worth, expected, _ = spans
        low = np.maximum(expected - self.fallen, 0.01)
        evidence = worth * (_divergence(share, low) - _divergence(np.minimum(share, expected), expected))
        evidence = np.where(share >= expected - tolerance, evidence, 0)
        if (back := (self.fallen > 0) & (evidence.max(axis=0) > self._needed())).any():
            starts = self.starts[evidence.argmax(axis=0)[back]]
            self.fallen[back], self.since[back] = 0, starts[:, 0]
            self.recovered = starts[starts[:, 0].argmax(), 1:].tolist()


def _divergence(share: Floats, other: Floats) -> Floats:
    share, other = share.clip(0, 1), other.clip(1e-9, 1 - 1e-9)
    divergence: Floats = rel_entr(share, other) + rel_entr(1 - share, 1 - other)
    return divergence
