"""Causes and explanations in sentences. They quote users' text, so whoever shows them must keep it text."""

from monitors.words import counted, percent
from stream.explain.causes import Slice
from stream.explain.conditions import Condition
from stream.explain.explanation import Cause, Explanation
from stream.explain.steps import Step
from stream.explain.trouble import Trouble
from stream.views.words import number

MAX_QUOTED = 80


def cause_of(found: Slice | Step, trouble: Trouble) -> Cause:
    if isinstance(found, Step):
        where = (
            "all events"
            if found.share > 0.98
            else f"{'at least ' * _is_level(found)}{percent(found.share)} of events"
        )
        sentence = f"{_step(found)}, in {where}."
        return Cause(
            field=found.field.name, value=found.value, test=found.test, change="everywhere", sentence=sentence
        )
    (first, *others), split = found.conditions, found.split
    return Cause(
        field=first.field.name,
        value=first.value,
        test=first.test,
        change=split.change,
        sentence=" ".join(_slice(found, trouble)),
        also={other.field.name: other.value for other in others},
        held_share=round(float(found.held), 3),
        rate=round(float(split.rates[1, 0]), 4),
        rate_before=round(float(split.rates[0, 0]), 4) if split.change in ("worse", "grew") else None,
        traffic_share=round(float(split.traffic[1, 0]), 4),
        traffic_share_before=None if split.change == "unknown" else round(float(split.traffic[0, 0]), 4),
    )


def sentences(explanation: Explanation) -> list[str]:
    found = [*(cause.sentence for cause in explanation.causes), *explanation.notes]
    if explanation.segment_by:
        found.append(f"segment_by: [{', '.join(explanation.segment_by)}] would have isolated it.")
    return found


def basis(explanation: Explanation) -> str:
    """What was compared."""
    if not explanation.troubled:
        return ""
    fields, events = counted(len(explanation.fields), "field"), counted(explanation.events, "event")
    rate, usual = percent(explanation.rate or 0), percent(explanation.rate_before or 0)
    earlier, when = (
        (f"{explanation.events_before:,}", "before") if explanation.events_before else ("none", "expected")
    )
    return (
        f"Compared {fields} in {events} of the incident and {earlier} from before it. "
        f"{rate} are {explanation.troubled}, against {usual} {when}."
    )


def _slice(found: Slice, trouble: Trouble) -> list[str]:
    split = found.split
    was, rate, rest = map(percent, (split.rates[0, 0], split.rates[1, 0], split.rest_rates[1, 0]))
    had, traffic = map(percent, split.traffic[:, 0])
    own = f"{rate} of its events are {trouble.state}"
    how = {
        "worse": f"{own}, against {was} before. It is {traffic} of the traffic.",
        "grew": f"it grew from {had} to {traffic} of the traffic. "
        f"{own}, against {was} before, and {rest} of the rest.",
        "new": f"it is new, and {own}, against {rest} of the rest. It is {traffic} of the traffic.",
        "unknown": f"{own}, against {rest} of the rest. It is {traffic} of the traffic.",
    }[split.change]
    subject = " with ".join(map(_condition, found.conditions))
    return [
        f"{subject} holds {percent(found.held)} of the extra {trouble.noun}: {how}",
        *(f"In its events, {_step(step)}." for step in found.steps),
        *(f"{_condition(other)} picks the same events." for other in found.alike),
    ]


def _condition(condition: Condition) -> str:
    name, value = _quoted(condition.field.name), _quoted(condition.value)
    return {
        "equals": f"{name} = {value}",
        "among": f"{name} among ({value})",
        "range": f"{name} {value}" if value[:1] in "<>" else f"{name} from {value}",
        "new": f"{name} with a new value (such as {_commonest(condition)})",
        "missing": f"{name} missing",
        "present": f"{name} present",
    }[condition.test]


def _commonest(condition: Condition) -> str:
    field = condition.field
    return _quoted(field.texts.names[int(field.counts(condition.holds).argmax())])


def _step(step: Step) -> str:
    name, value = _quoted(step.field.name), _quoted(step.value)
    if _is_level(step):
        return f"{name} {_level(step)}"
    was = f"against {percent(step.before)} before" if step.before else "and never was before"
    return {
        "equals": f"{name} is now {value} ({was})",
        "new": f"{name} has new values",
        "missing": f"{name} is now missing ({was})",
        "present": f"{name} is now present ({was})",
    }[step.test]


def _level(step: Step) -> str:
    ratio = step.during / step.before if step.before else 0
    if step.test == "size" and ratio:
        times = float(f"{max(ratio, 1 / ratio):.2g}")
        return f"is {times:,.10g} times {'larger' if ratio > 1 else 'smaller'} than before"
    return f"has moved from about {number(step.before)} to {number(step.during)}"


def _is_level(step: Step) -> bool:
    return step.test in ("median", "size")


def _quoted(text: str) -> str:
    return text if len(text) <= MAX_QUOTED else f"{text[:MAX_QUOTED]}..."
