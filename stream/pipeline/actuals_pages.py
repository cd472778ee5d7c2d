"""The stored form of the predictions that wait: pages that are written once, beside the checkpoint.

A page is written before the manifest of the first checkpoint that names it, and deleted one commit after
the last. So wherever a commit is torn, the last whole checkpoint finds its pages.
"""

from collections.abc import Iterable, Iterator, Mapping

import zstandard

from monitors.monitor import Monitor
from monitors.packing import pack, unpack
from monitors.signals.accuracy.signal import Accuracy
from stream.config.deployment import Source
from stream.pipeline.records import Record


class Pages:
    def __init__(self, source: Source, monitors: Mapping[str, Monitor]) -> None:
        joins = {f"{m.name}/{m.fingerprint}": monitors[m.name].signal(Accuracy).join for m in source.monitors}
        self._waiting = {prefix: join.waiting for prefix, join in joins.items() if join}
        self._stored: set[bytes] = set()
        self._last_named: set[bytes] = set()  # by the last checkpoint

    def restore(self, records: Iterable[tuple[bytes | None, bytes | None]]) -> None:
        """Give the monitors, which have been restored, their pages from all that the topic holds."""
        named, values = self._named(), {}
        for key, value in records:
            (self._stored.add if value else self._stored.discard)(key or b"")
            if key in named:
                values[key] = value
        for prefix, waiting in self._waiting.items():
            pages = filter(None, (values.pop(_key(prefix, number), None) for number, _ in waiting.pages))
            waiting.restore_pages(unpack(zstandard.decompress(page)) for page in pages)
        self._last_named = named

    def records(self) -> list[Record]:
        """For the next commit. Take the monitors' state after this."""
        written, named = list(self._new_pages()), self._named()
        unused = self._stored - named - self._last_named
        self._stored, self._last_named = self._stored - unused | {page.key for page in written}, named
        return written + [Record(key, None) for key in sorted(unused)]

    def _new_pages(self) -> Iterator[Record]:
        for prefix, waiting in self._waiting.items():
            while page := waiting.take_page():
                yield Record(_key(prefix, page[0]), zstandard.compress(pack(page[1]), 1))

    def _named(self) -> set[bytes]:
        return {
            _key(prefix, number) for prefix, waiting in self._waiting.items() for number, _ in waiting.pages
        }


def _key(prefix: str, number: int) -> bytes:
    return f"{prefix}/{number}".encode()
