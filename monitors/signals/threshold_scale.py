"""A fixed threshold that flags most of the reference, or lies far below all of it, is a mistake."""

import numpy as np

from monitors.baseline.baseline import Run
from monitors.ledger import Finding
from monitors.saved import keys
from monitors.signal import Signal
from monitors.statistics.counts import rounded
from monitors.statistics.fit import HIGH, LOW, share_below
from monitors.words import percent


class ThresholdScale(Signal):
    name = "scale"
    saved = keys("checked")
    checked: float | None = None  # the threshold that has been compared with the references

    def update(self, run: Run) -> list[Finding]:
        return []

    def resume(self) -> list[Finding]:
        if self.checked in (None, self.rules.flagging):
            return []
        self.checked = None
        return [
            Finding(
                self.name,
                "resolved",
                self.baseline.now(),
                "the threshold has been changed",
                resolution="reconfigured",
            ),
            *self.review(),
        ]

    def rebaseline(self, slots: list[int] | None) -> list[Finding]:
        if slots is None:
            self.checked = None
        return []

    def review(self) -> list[Finding]:
        value, references = self.rules.flagging, self.baseline.references
        slots = np.flatnonzero(references.count)
        if not isinstance(value, float) or self.checked is not None or not len(slots):
            return []
        self.checked, quantiles = value, references.quantiles[slots]
        flagged = share_below(quantiles, np.full(len(slots), np.clip(value, -3e38, 3e38), "f4"))
        rate = float(np.average(flagged, weights=references.count[slots]))
        low, high = float(quantiles[:, LOW].min()), float(quantiles[:, HIGH].max())
        calibrated = references.given.any()  # on data that may well have been separable
        if rate < 0.8 and (calibrated or value >= float(quantiles.min()) - (high - low) / 3):
            return []
        setting = "threshold.value" if getattr(self.rules.score, "tau", None) is None else "tau"
        detail = (
            f"the threshold {value:.4g} flags {percent(rate) if rate else 'none'} of the reference, whose "
            f"scores mostly lie from {low:.4g} to {high:.4g}; it may be on another model's scale, so check "
            f"{setting}"
        )
        fields = {"kind": "flag_rate", "severity": "warning", "flag_rate": round(rate, 4)}
        return [
            Finding(self.name, "firing", self.baseline.now(), detail, fields | {"threshold": rounded(value)})
        ]
