"""What alerts say of the classes that the model has predicted since an incident began."""

import numpy as np

from monitors.alert import Excess
from monitors.baseline.baseline import Baseline
from monitors.incidents.incident import Incident
from monitors.saved import padded
from monitors.statistics.class_columns import PROBABILITY, columns_of
from monitors.statistics.rows import Floats
from monitors.statistics.swing import angle
from monitors.words import percent

MOST_NAMED = 3
LEAST_MOVE = 0.04  # as an angle: from 50% to 54%, or from 1% to 2%


def moved_classes(incident: Incident, baseline: Baseline, *, doubt: float = 3.5) -> list[Excess]:
    """Those whose share of the events has moved most. The first must have moved `doubt` standard errors."""
    if (shares := _shares(incident, baseline)) is None:
        return []
    (now, usual), names = shares, baseline.classes.names
    events = incident.tally.decisions.events
    sure = now + np.clip(usual - now, -0.75 / events, 0.75 / events)  # one event more or less is no change
    moves = (angle(sure) - angle(usual)).round(6)
    dispersions = baseline.mix.dependence.settled()[columns_of(np.arange(len(now)))]
    errors = np.sqrt(dispersions / events) / 2
    ranked = np.lexsort((usual, -np.abs(moves)))[:MOST_NAMED].tolist()
    least = max(LEAST_MOVE, abs(moves[ranked[0]]) / 2)  # when one class grows, all others shrink
    doubts = [doubt, *[3.5] * MOST_NAMED]
    clear = [c for c, z in zip(ranked, doubts, strict=False) if abs(moves[c]) > max(z * errors[c], least)]
    return [Excess(name=names[c], share=round(now[c], 4), expected_share=round(usual[c], 4)) for c in clear]


def changed_share(incident: Incident, baseline: Baseline) -> float | None:
    """The least share of the events that must have changed class to move the one that moved most."""
    if (shares := _shares(incident, baseline)) is None:
        return None
    return round(float(np.abs(shares[0] - shares[1]).max()), 3)


def class_change(moved: list[Excess], incident: Incident, baseline: Baseline) -> str:
    if not moved or (shares := _shares(incident, baseline)) is None:
        return ""
    names = {baseline.classes.names[code] for code in np.flatnonzero(sum(shares))}
    name, was, now = moved[0].name, moved[0].expected_share or 0, moved[0].share
    subject = f"the share predicted as {name}"
    if names <= {"0", "1"} and baseline.references.width[incident.tally.slots()].max() <= 2:
        subject, was, now = "the positive rate", *((was, now) if name == "1" else (1 - was, 1 - now))
    return f"{subject} {'rose' if now > was else 'fell'} from {percent(was)} to {percent(now)}"


def probability_change(incident: Incident, baseline: Baseline) -> str:
    """For a binary model whose mean probability has moved."""
    seen = incident.tally.decisions
    usual = baseline.mix.blend(seen.by_slot_events)
    if usual is None or not usual[PROBABILITY]:
        return ""
    was, now = usual[PROBABILITY], seen.probability / seen.events
    odds = now * (1 - was) / max(was * (1 - now), 1e-12)
    if 0.85 < odds < 1 / 0.85:
        return ""
    return f"the mean probability {'rose' if now > was else 'fell'} from {_short(was)} to {_short(now)}"


def _short(probability: float) -> str:
    """
    >>> _short(0.03126), _short(0.9987)
    ('0.031', '0.9987')
    """
    return f"{probability:.2g}" if probability < 0.9 else f"{1 - float(f'{1 - probability:.2g}'):g}"


def _shares(incident: Incident, baseline: Baseline) -> tuple[Floats, Floats] | None:
    """By class code: since the onset, and usually."""
    seen = incident.tally.decisions
    if (usual := baseline.mix.usual(seen.by_slot_events)) is None:
        return None
    return padded(seen.by_class, len(usual)) / seen.events, usual
