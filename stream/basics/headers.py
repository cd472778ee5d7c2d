"""The headers of many records, as columns."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from stream.basics.spans import Positions, Spans, at_every_byte

Headers = list[tuple[str, bytes | None]]  # names may repeat
Columns = tuple[Positions, Spans, Spans]  # each header's record, name and value, in order


class HeaderTable(Sequence[Headers]):
    """It is unpacked on first use, so unused headers cost nothing."""

    def __init__(self, records: int, unpack: Callable[[], Columns]) -> None:
        self._records, self._unpack = records, unpack

    @staticmethod
    def of(lists: Sequence[Headers]) -> "HeaderTable":
        def columns() -> Columns:
            pairs = [pair for headers in lists for pair in headers]
            names = Spans.of([name.encode(errors="replace") for name, _ in pairs])
            return np.arange(len(lists)).repeat(list(map(len, lists))), names, Spans.of([v for _, v in pairs])

        return lists if isinstance(lists, HeaderTable) else HeaderTable(len(lists), columns)

    def last(self, name: str) -> Spans:
        """Each record's last value under a name in any case; None if it has none.

        >>> list(HeaderTable.of([[("OS", b"old"), ("os", b"ios")], [("id", b"7")]]).last("Os"))
        [b'ios', None]
        """
        records, names, values = self._columns
        starts, sizes = np.zeros(len(self), np.int64), np.full(len(self), -1)
        if len(alike := np.flatnonzero(names.sizes == (size := len(name.encode())))):
            spelled = at_every_byte(names.data, size)[names.starts[alike]].tolist()
            same = {each: each.decode(errors="replace").lower() == name.lower() for each in set(spelled)}
            found = alike[np.fromiter(map(same.__getitem__, spelled), np.bool_, len(alike))]
            found = found[np.diff(records[found], append=-1) != 0]
            starts[records[found]], sizes[records[found]] = values.starts[found], values.sizes[found]
        return Spans(values.data, starts, sizes)

    def between(self, start: int, end: int) -> "HeaderTable":
        """Those of a run of records."""

        def columns() -> Columns:
            records, names, values = self._columns
            kept = slice(*records.searchsorted([start, end]))
            return records[kept] - start, names[kept], values[kept]

        return HeaderTable(end - start, columns)

    def __len__(self) -> int:
        return self._records

    def __getitem__(self, record: Any) -> Any:
        return self._lists[record]

    def __iter__(self) -> Iterator[Headers]:
        return iter(self._lists)

    @cached_property
    def _columns(self) -> Columns:
        return self._unpack()

    @cached_property
    def _lists(self) -> list[Headers]:
        records, names, values = self._columns
        pairs = zip([(name or b"").decode(errors="replace") for name in names], values, strict=True)
        return [list(islice(pairs, count)) for count in np.bincount(records, minlength=len(self)).tolist()]
