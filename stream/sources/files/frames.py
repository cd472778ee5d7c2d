"""A table saved as one JSON object, as pandas's `to_json` writes it."""

from typing import Any

_FEWEST_ROWS = 5  # a smaller object of objects is more likely one message
_MOST_LISTED = 20  # lists no longer than this are more likely one event's top classes and their scores
Columns = dict[str, list[Any]]


def frame_columns(document: Any) -> Columns | None:
    """Its columns, if it has the orient `columns`, `index`, `split` or `table`, or is a list for each column.

    >>> frame_columns({"columns": ["cat", "dog"], "data": [[0.9, 0.1], [0.2, 0.8]]})
    {'cat': [0.9, 0.2], 'dog': [0.1, 0.8]}
    """
    match document:
        case {"columns": [*names], "data": [[*_], *_] as rows} if _are(rows, list):
            if all(len(row) == len(names) for row in rows):
                return dict(zip(map(str, names), map(list, zip(*rows, strict=True)), strict=True))
        case {"schema": {"fields": _}, "data": [{}, *_] as rows} if _are(rows, dict):
            return {name: [row.get(name) for row in rows] for name in rows[0]}
        case dict() if document and _are(list(document.values()), dict):
            return _from_nested(document)
        case dict() if len(document) > 1 and _are(list(document.values()), list):
            sizes = set(map(len, document.values()))
            if (
                len(sizes) == 1
                and min(sizes) > _MOST_LISTED
                and not any(map(_is_one_event, document, document.values()))
            ):
                return document
    return None


def _from_nested(document: dict[str, dict[str, Any]]) -> Columns | None:
    outer, inner = list(document), list(next(iter(document.values())))
    if not inner or any(list(cells) != inner for cells in document.values()):
        return None
    numbered = [all(map(str.isdecimal, keys)) for keys in (outer, inner)]
    outer_are_rows = numbered[0] if numbered[0] != numbered[1] else len(outer) > len(inner)
    index = outer if outer_are_rows else inner
    if outer_are_rows:
        columns = {name: [row[name] for row in document.values()] for name in inner}
    else:
        columns = {name: list(cells.values()) for name, cells in document.items()}
    if len(index) < _FEWEST_ROWS or any(_is_one_event(name, cells) for name, cells in columns.items()):
        return None
    return {"index": index} | columns


def _is_one_event(name: str, cells: list[Any]) -> bool:
    """As in the message {"probabilities": {"0": 0.9, "1": 0.1}}, whose keys are classes."""
    return _are(cells, float) and (name == "logits" or abs(sum(cells) - 1) < 1e-3)


def _are(values: list[Any], kind: type) -> bool:
    return all(isinstance(value, kind) for value in values)
