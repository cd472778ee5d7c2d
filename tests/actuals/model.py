"""A made-up classifier whose true classes are known, and monitors that watch it."""

from dataclasses import dataclass, replace

import numpy as np

from monitors.events import Categorical
from monitors.monitor import Monitor
from monitors.settings import Rules
from monitors.signals.accuracy.signal import Accuracy
from tests.monitors.traffic import MONDAY, SECOND, events


class RulesWithActuals(Rules):
    """As a config with `fields.actual` or `actuals` gives them."""

    @property
    def has_actuals(self):
        return True


def monitor(references=None, **settings):
    rules = RulesWithActuals.model_validate({"name": "model", "topic": "outputs", **settings})
    return Monitor(rules, deployment="test", references=references)


def texts(numbers, known=True):
    names = [*map(str, range(int(numbers.max(initial=0)) + 1)), ""]
    return Categorical(np.where(known, numbers, len(names) - 1).astype(np.int32), names)


@dataclass
class Traffic:
    """One event a second. The model is the more often right the higher its score."""

    score: np.ndarray
    predicted: np.ndarray
    actual: np.ndarray
    classes: int

    @classmethod
    def drawn(cls, count, *, classes=3, seed=0):
        rng = np.random.default_rng(seed)
        score, predicted = rng.gamma(3, 1, count), rng.integers(classes, size=count)
        return cls(score, predicted, predicted.copy(), classes).spoiled(0.7 * np.exp(-0.8 * score), seed=seed)

    def spoiled(self, share, where=slice(None), *, seed=0):
        """This share of the chosen events gets another true class than the predicted one."""
        rng, chosen = np.random.default_rng([seed, 1 + np.isscalar(share)]), np.zeros(len(self), bool)
        chosen[where] = True
        other = (self.predicted + rng.integers(1, self.classes, len(self))) % self.classes
        return replace(self, actual=np.where(chosen & (rng.random(len(self)) < share), other, self.actual))

    def __len__(self):
        return len(self.score)

    @property
    def right(self):
        return self.predicted == self.actual

    @property
    def ids(self):
        return np.char.add(b"txn-", np.arange(len(self)).astype("S"))

    def sample(self, share):
        return np.random.default_rng(7).random(len(self)) < share

    def events(self, known=None, **columns):
        """With the actuals of the `known` events in them, or else with ids."""
        stream = events(
            self.score, gap_ms=SECOND, width=np.full(len(self), self.classes, np.int32), **columns
        )
        stream = replace(stream, predicted=texts(self.predicted))
        return (
            replace(stream, id=self.ids)
            if known is None
            else replace(stream, actual=texts(self.actual, known))
        )

    def actuals(self, known, delay_ms):
        times = MONDAY + SECOND * np.arange(len(self)) + delay_ms
        return actuals(times[known], self.ids[known], texts(self.actual[known]))


def actuals(times, ids, classes):
    stream = replace(events(np.zeros(len(times)), time=times, id=np.asarray(ids, "S")), predicted=classes)
    return stream[np.argsort(stream.time, kind="stable")]


def judged(judge, stream, late=None):
    """The alerts of actuals and accuracy, and the last figures."""
    if late is not None:
        judge.offer(late)
    alerts = [alert for alert in judge.judge(stream).alerts if alert.kind in ("accuracy", "actuals")]
    return alerts, judge.signal(Accuracy).figures()


def story(alerts):
    return [f"{alert.kind} {alert.state} {alert.severity}" for alert in alerts]
