"""Why a message cannot be scored, and the limits on what is read."""

import importlib
import reprlib
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Literal, NamedTuple, TypeVar

from stream.basics.errors import BadUsage

MAX_MESSAGE_BYTES = 16 * 2**20
MAX_CLASSES = 262_144
MAX_EVENTS = 2_000_000  # of one message
# Of a large message, beside its arrays of numbers. Each becomes a Python object, of up to 200 bytes.
MAX_CONTAINERS, MAX_VALUES = 500_000, 2_100_000
MAX_OPENERS = 3_000_000  # bytes that may each open a list, in a binary format where a count would be slow
LARGE_BYTES = 2**20  # a smaller message is within those limits
MAX_NESTING = 256
MAX_TEXT_CHARS = 256  # of a segment value or a version
MAX_ID_BYTES = 128

Reason = Literal[
    "undecodable",
    "unknown_schema",
    "missing_field",
    "not_numeric",
    "not_finite",
    "out_of_range",
    "bad_shape",
    "too_few_classes",
    "too_large",
    "streamed_chunk",
    "skipped",
]
Item = TypeVar("Item")
Result = TypeVar("Result")


class Fault(NamedTuple):
    reason: Reason
    detail: str


SKIPPED = Fault("skipped", "a tool call or a refusal")  # no event, and nothing wrong with the message
Faults = dict[int, Fault]  # by the message's position in its batch


class Unreadable(Exception):
    """One message is at fault. It costs only itself."""

    def __init__(self, reason: Reason, detail: str) -> None:
        self.fault = Fault(reason, detail)


def brief(value: object) -> str:
    """A value from a message, short and with no control characters, to quote in a detail."""
    return reprlib.repr(value)[:80]


def each(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    errors: tuple[type[Exception], ...],
    blank: Result,
) -> tuple[list[Result], list[int]]:
    """`map` at its full speed, with `blank` where it raised, and the positions of those blanks.

    >>> each(float, ["1", "x", "3"], (ValueError,), 0.0)
    ([1.0, 0.0, 3.0], [1])
    """
    results: list[Result] = []
    failed: list[int] = []
    pending = map(function, items)
    while True:
        try:
            results.extend(pending)
        except errors:
            failed.append(len(results))
            results.append(blank)
        else:
            return results, failed


def require(module: str, *, extra: str) -> ModuleType:
    """Import a library that comes with one of the extras."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise BadUsage(f"reading {extra} needs an extra: pip install 'driftwire[{extra}]'") from None
