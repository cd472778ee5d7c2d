"""The one sentence of an alert."""

from dataclasses import dataclass
from typing import Any

from monitors.alert import State
from monitors.alerting.incident import Concern, Incident
from monitors.events import NO_TIME, OTHER_WIDTH
from monitors.settings import Rules
from monitors.words import duration, pairs, percent


@dataclass(frozen=True)
class Facts:
    rules: Rules
    concern: Concern
    incident: Incident
    state: State
    time: int
    details: dict[str, Any]  # fields of the alert

    @property
    def lasted(self) -> str:
        if self.incident.onset_time == NO_TIME:
            return f"{int(self.incident.tally.counts.events.sum()):,} events"
        return duration(self.time - self.incident.onset_time)

    @property
    def subject(self) -> str:
        values = pairs(self.details["segment"], self.details["version"])
        return f"{self.rules.name} ({values})" if values else self.rules.name


def summary(facts: Facts, why: str) -> str:
    if facts.state == "resolved":
        ending = why or _RECOVERED[facts.concern.kind]
        return f"{facts.subject}: {ending} after {facts.lasted}."
    trouble, figures = _DESCRIBE[facts.concern.kind](facts)
    lasted = f" for {facts.lasted}" if facts.state == "escalated" else ""
    return f"{facts.subject}: {trouble}{lasted}, {figures}{_where(facts)}; {_advice(facts)}."


def _where(facts: Facts) -> str:
    if facts.incident.gravity.grave_slot and facts.details["segments"]:
        return f", and far more in {facts.details['segments'][0].name}"
    for name, lead in ("segments", "in"), ("classes", "predicted as"):
        if (ranked := facts.details.get(name)) and ranked[0].share >= 0.3:
            return f", {percent(ranked[0].share)} of them {lead} {ranked[0].name}"
    return ""


def _drift(facts: Facts) -> tuple[str, str]:
    rate, expected = facts.details["flag_rate"], facts.details["expected_flag_rate"]
    if not facts.concern.rising and rate is not None and expected is not None and rate > expected:
        figures = f"with {percent(rate)} of events flagged against {percent(expected)} expected"
    else:
        figures = f"with at least {percent(facts.details['affected_share'])} of events affected"
    return f"scores have been {'higher' if facts.concern.rising else 'lower'} than normal", figures


def _stuck(facts: Facts) -> tuple[str, str]:
    return "outputs have been stuck", f"repeating scores such as {facts.details['examples'][0].score:.4g}"


def _flag_rate(facts: Facts) -> tuple[str, str]:
    rate, limit = percent(facts.details["flag_rate"]), percent(facts.rules.max_flag_rate or 0)
    return f"the flag rate has been above its limit of {limit}", f"with {rate} of events flagged"


def _invalid_rate(facts: Facts) -> tuple[str, str]:
    share, reason = percent(facts.details["affected_share"]), facts.details["reasons"][0].name
    return f"{share} of messages could not be scored", f"mostly as {reason}"


def _advice(facts: Facts) -> str:
    if facts.concern.rising:
        return "check input scaling and the model version"
    if [reason.name for reason in facts.details.get("reasons", [])[:1]] == [OTHER_WIDTH]:
        return "rebaseline if the number of classes was meant to change"
    return _ADVICE[facts.concern.kind]


_DESCRIBE = {"drift": _drift, "stuck": _stuck, "flag_rate": _flag_rate, "invalid_rate": _invalid_rate}
_ADVICE = {
    "drift": "check the examples for unfamiliar inputs",
    "stuck": "check for a frozen input, cache or model",
    "flag_rate": "check the examples",
    "invalid_rate": "check the examples and their producer",
}
_RECOVERED = {
    "drift": "scores are back to normal",
    "stuck": "outputs vary again",
    "flag_rate": "the flag rate is back under its limit",
    "invalid_rate": "messages can be scored again",
}
