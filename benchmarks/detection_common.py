"""What the parts of the detection benchmark share."""

import numpy as np

from monitors.alert import Alert
from monitors.events import Categorical, Events
from monitors.monitor import Monitor
from monitors.settings import Rules

REFERENCE = 5000


def judged(events: Events) -> list[Alert]:
    """At the default settings. Gaps in time are not what is measured here."""
    rules = Rules(name="m", topic="t", silence="off")
    return Monitor(rules, deployment="benchmark", windows=False).judge(events).alerts


def numbered(classes: np.ndarray) -> Categorical:
    return Categorical(classes.astype(np.int32), [str(index) for index in range(classes.max() + 1)])


def heading(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
