"""Arrays whose numbers each stand in an object: labels with scores, and tokens with their alternatives.

msgspec reads them as structs of only what is needed, at a fraction of the cost of dicts.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from stream.basics.faults import Unreadable
from stream.basics.spans import by_key
from stream.decoding.decoded import Stack, stack_of, stacks_of
from stream.decoding.shapes import Tensor, doubles, entry_keys, token_tensor

_LABEL = attrgetter("label")


class Entries(NamedTuple):
    kind: Any  # for msgspec
    stacks: Callable[[list[Any]], Iterator[Stack]]  # of its values; one at fault is left out


class _Alternative(msgspec.Struct, gc=False):
    logprob: float


class _Token(msgspec.Struct, gc=False):
    top_logprobs: list[_Alternative] | None
    # Any of these would make it something else than a token.
    shape: None = None
    tokens: None = None
    token_logprobs: None = None


class _Labels(msgspec.Struct, gc=False):
    """Those of a row, as a sequence. Usually only the winner's is asked for."""

    entries: list[Any]

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, at: int) -> Any:
        return self.entries[at].label

    def __iter__(self) -> Iterator[Any]:
        return map(_LABEL, self.entries)


def entries_like(value: Any) -> Entries | None:
    """None unless it is a list of tokens, a list of labels with scores, or a list of such lists."""
    match value:
        case [{"top_logprobs": _}, *_]:
            return Entries(list[_Token], _completions)
        case [dict(entry), *_] if kind := _row_like(entry):
            return Entries(kind, lambda rows: _labelled([[row] for row in rows]))
        case [[dict(entry), *_], *_] if kind := _row_like(entry):
            return Entries(list[kind], _labelled)  # type: ignore[valid-type]
    return None


def _row_like(entry: dict[str, Any]) -> Any:
    """Any third key could give an entry another meaning."""
    if len(entry) != 2 or not (keys := entry_keys(entry)):
        return None
    fields = {"label": int if type(entry[keys[0]]) is int else str, "score": float}
    names = dict(zip(fields, keys, strict=True))
    kind = msgspec.defstruct("Entry", fields.items(), rename=names, forbid_unknown_fields=True, gc=False)
    return list[kind]  # type: ignore[valid-type]


def _labelled(values: list[list[list[Any]]]) -> Iterator[Stack]:
    for widths, alike in by_key([(*map(len, rows),) for rows in values]).items():
        if len(set(widths)) == 1 and widths[0]:
            rows = [row for at in alike.tolist() for row in values[at]]
            scores = doubles([entry.score for row in rows for entry in row])
            labels: list[Any] = list(map(_Labels, rows))
            yield stack_of(alike, Tensor(scores, "<f8", (len(widths), widths[0]), labels))


def _completions(values: list[list[_Token]]) -> Iterator[Stack]:
    tensors = []
    for at, tokens in enumerate(values):
        rows = [[other.logprob for other in token.top_logprobs or ()] for token in tokens]
        with suppress(Unreadable):
            tensors.append((at, token_tensor([rows], doubles)))
    return stacks_of(tensors)
