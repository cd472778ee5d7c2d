"""One name for each class, however a message spells it."""

import re
from collections.abc import Sequence
from functools import lru_cache

from monitors.events import Categorical
from stream.basics.faults import MAX_TEXT_CHARS
from stream.basics.texts import plain

_BOOLEANS = {"false": "0", "true": "1"}
_UNKNOWN = ("nan", "null")
_NUMBERED = re.compile(r"(?:LABEL_)?(\d{1,6})")  # a Hugging Face model without names writes LABEL_0
_NEGATIVE = re.compile(r"(.*[^\d.])?0|-1|no|neg|negative", re.IGNORECASE)


class ClassNames:
    """
    >>> [ClassNames(["legit", "fraud"]).name(text) for text in ("fraud", "1", "True", "0.0", "NaN", "other")]
    ['fraud', 'fraud', 'fraud', 'legit', '', 'other']
    """

    def __init__(self, names: Sequence[str] = (), columns: Sequence[str] = ()) -> None:
        """`columns` are the fields that hold each class's number. They serve as names if none are given."""
        self.names = tuple(names or columns)
        spellings = [*enumerate(columns), *enumerate(map(canonical, self.names)), *enumerate(self.names)]
        self._indexes = {text: index for index, text in spellings}

    def index(self, text: str) -> int | None:
        """A name goes before an index, so "1" is the first of the classes [1, 2, 3]."""
        if (index := self._indexes.get(text, self._indexes.get(canonical(text)))) is not None:
            return index
        numbered = _NUMBERED.fullmatch(canonical(text))
        return int(numbered[1]) if numbered and int(numbered[1]) < len(self.names) else None

    def name(self, text: str) -> str:
        """Blank for a missing value. Text that names none of the classes is kept."""
        index = self.index(text) if self.names else None
        return canonical(text)[:MAX_TEXT_CHARS] if index is None else self.names[index]

    def named(self, texts: Categorical) -> Categorical:
        return Categorical.of(list(map(self.name, texts.names)))[texts.codes]

    def is_negative(self, text: str) -> bool:
        """Whether it is known to be class 0 of a binary model: listed first, or called 0, false or no."""
        if self.names:
            return self.index(text) == 0
        if text.startswith("not "):
            return not _NEGATIVE.fullmatch(canonical(text[4:]))
        return bool(_NEGATIVE.fullmatch(canonical(text)))

    def opposite(self, text: str) -> str:
        """The other class of a binary model."""
        index = self.index(text) if len(self.names) == 2 else None
        return f"not {text}" if index is None else self.names[1 - index]


class_names = lru_cache(256)(ClassNames)


def canonical(text: str) -> str:
    """One spelling for a class: true, 1.0 and 1 are "1", and a missing one is blank."""
    return "" if text.lower() in _UNKNOWN else _BOOLEANS.get(text := plain(text), text)
