"""Incidents that no chart finds: silence, a release that differs, and a threshold on the wrong scale."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import ndtri

from monitors.alert import Alert
from monitors.alerting.writer import Moment, Raised, Writer
from monitors.columns import Ints
from monitors.counts import rounded
from monitors.detecting.silence import Gap, Silence
from monitors.events import NO_TIME
from monitors.learning.fit import HIGH, LOW, MEDIAN, share_below
from monitors.learning.ranks import CUTS, TWENTIETH
from monitors.saved import Saved
from monitors.strict import UNIT_MS
from monitors.words import duration, percent

RELEASE_MS = UNIT_MS["d"]  # for which a release's warning stays open
SILENCE, SCALE, RELEASE = "silence", "scale", "release"


class Notices(Saved):
    saved = ("silence", "open", "compared", "release_time", "checked_threshold")

    def __init__(self, writer: Writer) -> None:
        self.writer, self.normal, self.name = writer, writer.normal, writer.rules.name
        self.silence = Silence(writer.rules.silence)
        self.open: dict[str, str] = {}  # the firing alert of each, as JSON
        self.compared: list[str] = []  # versions
        self.release_time = NO_TIME
        self.checked_threshold: float | None = None

    def quiet_for(self, ms: int, position: int) -> list[Raised]:
        gap = None if SILENCE in self.open else self.silence.overdue(position, self.silence.last + ms)
        return self._fall_silent(gap) if gap else []

    def follow(self, times: Ints, position: int) -> list[Raised]:
        """The silences that end with these events, and a release's warning that has run its time."""
        raised, start, announced = [], self.silence.last, SILENCE in self.open
        if announced:
            raised += self._resume(position, start, int(times[0]))
        for gap, end in self.silence.follow(times, position):
            if not (announced and gap.position == position):
                raised += self._fall_silent(gap) + self._resume(gap.position, gap.start, end)
        if RELEASE in self.open and self.release_time != NO_TIME:
            row = int(np.searchsorted(times, self.release_time + RELEASE_MS))
            if row < len(times):
                at = Moment(position + row, int(times[row]), position + row + 1)
                raised += self.close(RELEASE, at, "the release has served for a day, and counts as normal")
        return raised

    def check_references(self, at: Moment) -> list[Raised]:
        return self._check_threshold(at) + self._check_releases(at)

    def check_rules(self, at: Moment) -> list[Raised]:
        """After a restore, under rules that may have been edited."""
        if self.checked_threshold in (None, self.writer.rules.flagging):
            return []
        self.checked_threshold = None
        return self.close(SCALE, at, "the threshold has been changed") + self._check_threshold(at)

    def rebaseline(self, at: Moment) -> list[Raised]:
        self.silence.start_again(at.seen)
        self.checked_threshold, self.compared = None, list(self.normal.roster.releases)
        return [raised for key in sorted(self.open) for raised in self.close(key, at, "rebaselined")]

    def close(self, key: str, at: Moment, why: str) -> list[Raised]:
        if key not in self.open:
            return []
        alert = self.writer.resolved(
            Alert.model_validate_json(self.open.pop(key)), at, f"{self.name}: {why}."
        )
        return [Raised(alert, at.position, at.position)]

    def _fire(self, key: str, at: Moment, onset: int, summary: str, **details: Any) -> list[Raised]:
        alert = self.writer.firing(at, onset, summary=f"{self.name}: {summary}.", **details)
        self.open[key] = alert.model_dump_json()
        return [Raised(alert, at.position, at.position)]

    def _fall_silent(self, gap: Gap) -> list[Raised]:
        usual = ", far longer than usual" if self.silence.setting == "auto" else ""
        topic, length = self.writer.rules.topic, duration(gap.deadline - gap.start)
        summary = f"no events on {topic} for {length}{usual}; check the model server and its producer"
        at, severity = (
            Moment(gap.position, gap.deadline, gap.position),
            "critical" if gap.critical else "warning",
        )
        return self._fire(SILENCE, at, gap.start, summary, kind="silence", severity=severity)

    def _resume(self, position: int, start: int, end: int) -> list[Raised]:
        at = Moment(position, end, position + 1)
        return self.close(SILENCE, at, f"events are arriving again after {duration(end - start)}")

    def _check_threshold(self, at: Moment) -> list[Raised]:
        """A fixed threshold that flags most of the reference, or lies far below all of it, is a mistake."""
        value, references = self.writer.rules.flagging, self.normal.references
        slots = np.flatnonzero(references.count)
        if not isinstance(value, float) or self.checked_threshold is not None or not len(slots):
            return []
        self.checked_threshold = value
        quantiles = references.quantiles[slots].astype(np.float64)
        flagged = share_below(
            references.quantiles[slots], np.full(len(slots), np.clip(value, -3e38, 3e38), "f4")
        )
        rate = float(np.average(flagged, weights=references.count[slots]))
        low, high = quantiles[:, LOW].min(), quantiles[:, HIGH].max()
        calibrated = references.given.any()  # on data that may well have been separable
        if rate < 0.8 and (calibrated or value >= quantiles.min() - (high - low) / 3):
            return []
        summary = (
            f"the threshold {value:.4g} flags {percent(rate) if rate else 'none'} of the reference, whose "
            f"scores mostly lie from {low:.4g} to {high:.4g}; it may be on another model's scale, so check "
            f"{'tau' if getattr(self.writer.rules.score, 'tau', None) is not None else 'threshold.value'}"
        )
        figures = {"flag_rate": round(rate, 4), "threshold": rounded(value)}
        return self._fire(SCALE, at, at.time, summary, kind="flag_rate", severity="warning", **figures)

    def _check_releases(self, at: Moment) -> list[Raised]:
        roster, counts = self.normal.roster, self.normal.references.count
        self.compared = [version for version in self.compared if version in roster.releases]
        if not set(roster.releases[1:]) - set(self.compared):
            return []
        learned: dict[str, list[int]] = {version: [] for version in roster.releases}
        for slot in np.flatnonzero(counts).tolist():
            learned[roster.versions[slot]].append(slot)
        raised = []
        for old, new in pairwise(version for version, slots in learned.items() if slots):
            pairs = np.array([(roster.find(old, roster.segments[slot]), slot) for slot in learned[new]])
            pairs = pairs[np.isin(pairs[:, 0], learned[old])]
            if new not in self.compared and 2 * counts[pairs[:, 1]].sum() >= self.normal.warm_up.events:
                self.compared.append(new)
                raised += self._compare(old, new, pairs, at)
        return raised

    def _compare(self, old: str, new: str, pairs: Ints, at: Moment) -> list[Raised]:
        """Warn where the new version's scores would have been a drift of the old one's."""
        references, independent = self.normal.references, self.normal.independent_events()
        before, after = pairs.T
        weights, cuts = references.count[after] / references.count[after].sum(), references.cuts
        shares = [np.interp(cuts[b], cuts[a], CUTS) for b, a in pairs]
        below = np.average(shares, axis=0, weights=weights)
        inner = slice(TWENTIETH - 1, len(CUTS) - TWENTIETH + 1)
        error = 2.1 * np.sqrt((weights**2 * (1 / independent[before] + 1 / independent[after])).sum())
        if np.abs(ndtri(below) - ndtri(CUTS))[inner].max() < self.writer.rules.tolerances[1] + 3 * error:
            return []
        was, now = (
            np.average(references.quantiles[slots, MEDIAN], weights=weights) for slots in (before, after)
        )
        rate, self.release_time = float(below[TWENTIETH - 1]), at.time
        summary = (
            f"version {new} scores differently from {old}, with a median of {now:.4g} against {was:.4g} "
            f"and {percent(round(rate, 2))} of events in the lowest 5% of {old}; check that this was meant, "
            "since it now counts as normal"
        )
        figures = {"version": new, "flag_rate": round(rate, 3), "expected_flag_rate": 0.05}
        warm_up = self.normal.warm_up
        onset = int(warm_up.first_time[after].min()) if warm_up.timed[after].all() else NO_TIME
        replaced = self.close(RELEASE, at, f"version {new} has followed the release")
        return replaced + self._fire(
            RELEASE, at, onset, summary, kind="release", severity="warning", **figures
        )
