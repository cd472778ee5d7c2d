"""Ids and classes that a message gives for each of its events, lined up with those events."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitors.events import Categorical
from stream.basics.classes import ClassNames
from stream.basics.faults import MAX_ID_BYTES, Fault, Faults, brief
from stream.basics.spans import grouped
from stream.basics.texts import ids_of, text_of, texts_of
from stream.decoding.cells import Cells
from stream.decoding.decoded import Stack
from stream.decoding.rows import without
from stream.pipeline.scoring.outputs import Outputs, events_each, spread

_MAX_IDS_BYTES = 64 * 2**20  # of one message
_NO_CLASS = re.compile(r'-?(\d*\.\d+(e-?\d+)?|\d+e-\d+|inf)|\{".*')  # a fraction, or an object


class GivenClasses:
    """The classes at one path of a batch's messages."""

    def __init__(self, cells: Cells, names: ClassNames) -> None:
        self._cells, self._names = cells, names
        self._classes = names.named(texts_of(cells.values))

    def of(self, outputs: Outputs) -> Categorical:
        """Blank for an invalid message, and for one that does not give a class for each event."""
        classes = Categorical.of([*self._classes.names, ""])
        codes = np.append(classes.codes[self._classes.codes], classes.codes[-1])
        places = _places(self._cells, outputs)
        if outputs.reason:
            places = np.where(outputs.reason.codes == 0, places, -1)
        return Categorical(codes[places], classes.names)

    def faults(self, field: str, among: NDArray[np.bool_]) -> Faults:
        """Of the messages that lack a class, or have something else in its place."""
        sizes, names = self._cells.sizes(), self._classes.names
        faults = dict.fromkeys(np.flatnonzero(among & (sizes == 0)).tolist(), _fault(field, ""))
        wrong = [not name or (_NO_CLASS.fullmatch(name) and name not in self._names.names) for name in names]
        if any(wrong):
            cells = np.flatnonzero(np.array(wrong, np.bool_)[self._classes.codes])
            messages, firsts = np.unique(sizes.cumsum().searchsorted(cells, "right"), return_index=True)
            for at, code in zip(messages.tolist(), self._classes.codes[cells[firsts]].tolist(), strict=True):
                if among[at]:
                    faults[at] = _fault(field, names[code])
        return faults

    def stacks(self, among: NDArray[np.bool_]) -> Iterator[Stack]:
        """For a model with no score: a score of 0 for each class."""
        positions, sizes = np.flatnonzero(among), self._cells.sizes()
        for alike in map(positions.take, grouped(sizes[positions])):
            yield Stack(alike, np.zeros((len(alike), sizes[alike[0]]), np.float32))

    def matching(self, stack: Stack, field: str, faults: Faults) -> Stack:
        """The stack without the messages that have another number of classes than of events."""
        events = events_each(stack)
        fault = Fault("bad_shape", f"{field} must hold one class for each of the message's {events:,} events")
        return without(stack, self._cells.sizes()[stack.messages] != events, fault, faults)


def oversized_ids(cells: Cells) -> Faults:
    """Of messages with so many ids that, each stored as wide as the longest, they would pass the limit."""
    faults, fault = Faults(), Fault("too_large", f"its ids would take over {_MAX_IDS_BYTES // 2**20} MiB")
    if cells.counts is not None:
        for at in np.flatnonzero(cells.counts * MAX_ID_BYTES > _MAX_IDS_BYTES).tolist():
            ids = islice(cells.values, start := cells.counts[:at].sum(), start + cells.counts[at])
            if max(map(len, map(text_of, ids))) * cells.counts[at] > _MAX_IDS_BYTES:
                faults[at] = fault
    return faults


def event_ids(cells: Cells, outputs: Outputs) -> NDArray[np.bytes_]:
    """A message's one id goes to all its events, as does a list that has another length than theirs."""
    if cells.counts is None:
        return spread(ids_of(cells.values), outputs.message)
    whole = np.flatnonzero(cells.counts != np.bincount(outputs.message, minlength=len(cells.counts)))
    if not len(whole):
        return ids_of(cells.values)
    ends = cells.counts.cumsum()
    lists = [cells.values[a:z] for a, z in zip((ends - cells.counts)[whole], ends[whole], strict=True)]
    if len(whole) == len(cells.counts):
        return spread(ids_of(list(map(_as_one, lists))), outputs.message)
    ids = ids_of([*cells.values, *map(_as_one, lists)])
    places = _places(cells, outputs)
    return ids[np.where(places < 0, len(cells.values) + whole.searchsorted(outputs.message), places)]


def _as_one(items: list[Any]) -> Any:
    """A list's whole numbers may have been decoded as floats."""
    items = [int(item) if type(item) is float and item.is_integer() else item for item in items]
    return items[0] if len(items) == 1 else items or None


def _places(cells: Cells, outputs: Outputs) -> NDArray[np.intp]:
    """Each event's cell; -1 where its message has another number of cells than of events."""
    if cells.counts is None and outputs.row is None:
        return outputs.message
    sizes = cells.sizes()
    fits = sizes == np.bincount(outputs.message, minlength=len(sizes))
    places = (sizes.cumsum() - sizes)[outputs.message] + (0 if outputs.row is None else outputs.row)
    return np.where(fits[outputs.message], places, -1)


def _fault(field: str, found: str) -> Fault:
    if not found:
        return Fault("missing_field", f"{field} is missing, null or empty")
    advice = "" if found.startswith("{") else "; to watch a number, use fields.value"
    return Fault("bad_shape", f"{field}: {brief(found)} is not a class{advice}")
