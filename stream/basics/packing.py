"""Plain trees of dicts, lists, scalars and arrays, as MessagePack. Nothing read back can run code."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

ARRAY = 1  # MessagePack extension code
FEW = 64  # integers, which are not worth narrowing
RECORD_BYTES = 500 << 10  # with its key and framing, a record stays under 512 KiB

_array_fields = msgspec.msgpack.Decoder(tuple[str, list[int], str, int, memoryview])


def pack(tree: Any) -> bytes:
    return msgspec.msgpack.encode(tree, enc_hook=_pack_array)


def unpack(data: bytes) -> Any:
    """Raises ValueError for bytes that `pack` did not write.

    >>> unpack(pack({"offset": np.arange(10**12, 10**12 + 2)}))["offset"].tolist()
    [1000000000000, 1000000000001]
    """
    try:
        return msgspec.msgpack.decode(data, ext_hook=_unpack_array)
    except (msgspec.DecodeError, TypeError) as error:
        raise ValueError(str(error)) from None


def by_key(item: object, keys: Mapping[str, str]) -> dict[str, Any]:
    """An item's attributes under their stored keys. `keys` maps each key to its attribute."""
    return {key: getattr(item, attribute) for key, attribute in keys.items()}


def by_attribute(tree: Mapping[str, Any], keys: Mapping[str, str]) -> dict[str, Any]:
    """The reverse. Formats grow, so an unknown key is passed over, and a missing one is left to its default.

    >>> by_attribute({"stamp": 7, "later": 1}, {"stamp": "watermark", "first": "first"})
    {'watermark': 7}
    """
    return {attribute: tree[key] for key, attribute in keys.items() if key in tree}


def pieces(data: bytes) -> list[bytes]:
    """Cut to the size of a Kafka record."""
    return [data[start : start + RECORD_BYTES] for start in range(0, len(data), RECORD_BYTES)]


def _pack_array(array: Any) -> Any:
    """Many integers are stored as their distance from the smallest, in the narrowest type that holds it."""
    if isinstance(array, np.generic):
        return array.item()
    stored, base = array, 0
    if array.dtype.kind == "i" and array.size > FEW:
        low, span = int(array.min()), int(array.max()) - int(array.min())
        if (narrow := np.min_scalar_type(span)).itemsize < array.itemsize:
            stored, base = (array - low).astype(narrow), low
    fields = [array.dtype.str, array.shape, stored.dtype.str, base, stored.tobytes()]
    return msgspec.msgpack.Ext(ARRAY, msgspec.msgpack.encode(fields))


def _unpack_array(_: int, data: memoryview) -> Any:
    dtype, shape, stored, base, raw = _array_fields.decode(data)
    if np.dtype(dtype).kind not in "biufSU":
        raise ValueError(f"an array of type {dtype} is not plain")
    array = np.frombuffer(raw, stored).astype(dtype).reshape(shape)
    if base:
        array += base
    return array
