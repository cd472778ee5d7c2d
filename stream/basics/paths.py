"""Field paths: how a config points into a message."""

import re
from functools import cache

Step = str | tuple[str, ...]  # a tuple names one field for each class
Path = tuple[Step, ...]  # empty for the whole message
KEY, HEADER, PREDICTED = "$key", "$header", "$predicted"


@cache
def parse_path(text: str | tuple[str, ...]) -> Path:
    r"""The steps of a dotted path.

    >>> parse_path("$.outputs[0].a\\.b"), parse_path("$")
    (('outputs', '0', 'a.b'), ())
    """
    if isinstance(text, tuple):
        return (text,)
    dotted = re.sub(r"\[(\d+|\*)\]", r".\1", re.sub(r"^(?=\[)", "$", text))
    if dotted == "$":
        return ()
    steps = re.split(r"(?<!\\)\.", dotted.removeprefix("$."))
    if "" in steps:
        raise ValueError("a path is names joined by dots, such as outputs.logits")
    return tuple(step.replace("\\.", ".") for step in steps)


def spell(path: Path) -> str:
    """The text that `parse_path` reads as this path."""
    steps = (step.replace(".", "\\.") if isinstance(step, str) else ", ".join(step) for step in path)
    return ".".join(steps) or "$"


def in_payload(path: Path) -> bool:
    return not path or path[0] not in (KEY, HEADER, PREDICTED)


def is_plural(step: Step) -> bool:
    return isinstance(step, tuple) or step.endswith("*")
