"""Plain trees of dicts, lists, scalars and arrays, as MessagePack. Nothing read back can run code."""

from typing import Any

import msgspec
import numpy as np

ARRAY = 1  # MessagePack extension code
FEW = 64  # integers, which are not worth narrowing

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
