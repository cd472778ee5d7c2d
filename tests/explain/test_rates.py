"""A quick version of benchmarks/explain.py."""

from itertools import cycle

from benchmarks.explain import explained, first_field
from benchmarks.explain_trials import KINDS, PLANTED, TRAFFIC, Trial


def answers(planted):
    """The first cause and the right one, of each trial that raises an incident."""
    cases = enumerate(zip(cycle(KINDS), planted, cycle(TRAFFIC)))
    trials = [Trial(*case, seed, during=2500) for seed, case in cases]
    return [(first_field(found), trial.field) for trial in trials if (found := explained(trial))]


def test_the_planted_cause_comes_first():
    found = answers([*PLANTED, *reversed(PLANTED)])
    assert len(found) >= 12
    assert sum(first != planted for first, planted in found) <= 1, found


def test_none_is_named_where_none_was_planted():
    found = answers([None] * 16)
    assert len(found) >= 12
    assert sum(first is not None for first, _ in found) <= 1, found
