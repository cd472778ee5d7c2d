"""Files that a command writes. Each may replace only one of its own kind, so that a slip costs no data."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from stream.basics.errors import BadUsage, Failure


def check_target(path: Path, kind: str, is_of_kind: Callable[[Path], bool]) -> None:
    """Call it before the work, which may be long."""
    with _explained(path, BadUsage):
        if not path.parent.is_dir():
            raise BadUsage(f"cannot write {path}: there is no folder {path.parent}")
        if path.is_file() and path.stat().st_size and not is_of_kind(path):
            raise BadUsage(f"{path} exists and is not {kind}; choose another name, or delete it first")


def check_report(path: Path) -> None:
    check_target(path, "an HTML page", _is_html)


def write(path: Path, text: str, remark: str = "") -> None:
    with _explained(path, Failure):
        verb = "Replaced" if path.exists() else "Wrote"
        path.write_text(text, encoding="utf-8", errors="replace")
    print(f"{verb} {path}{remark}", file=sys.stderr)


def _is_html(path: Path) -> bool:
    with path.open("rb") as file:
        return b"<html" in file.read(1024).lower() or path.suffix == ".html"


@contextmanager
def _explained(path: Path, kind: type[Failure]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise kind(f"cannot write {path}: {error.strerror}") from None
