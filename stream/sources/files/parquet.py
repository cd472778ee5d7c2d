"""Parquet files, a few thousand rows at a time."""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from stream.basics.faults import require
from stream.sources.files.table import CHUNK_NUMBERS, Column, Table


def parquet_tables(file: IO[bytes]) -> Iterator[tuple[Table, float]]:
    """Chunks of rows, each with the share of the file that has been read."""
    arrow, parquet = (require(module, extra="parquet") for module in ("pyarrow", "pyarrow.parquet"))
    try:
        reader = parquet.ParquetFile(file)
        rows, done = reader.metadata.num_rows, 0
        size = sum(reader.metadata.row_group(group).total_byte_size for group in range(reader.num_row_groups))
        step = min(max(8 * CHUNK_NUMBERS * rows // (size + 1), 64), 2**15)
        for batch in reader.iter_batches(step, use_threads=False):
            columns = {name: _column(arrow, batch[at]) for at, name in enumerate(batch.schema.names)}
            if len(batch):
                yield Table(np.arange(len(batch)) + done + 1, columns), (done := done + len(batch)) / rows
    except arrow.ArrowException as error:
        raise ValueError(str(error)) from None


def _column(arrow: Any, array: Any) -> Column:
    kinds = arrow.types
    if kinds.is_timestamp(array.type):
        array = array.cast(arrow.timestamp("ms", array.type.tz), safe=False).cast(arrow.int64())
    if kinds.is_map(array.type):
        return [pairs and dict(pairs) for pairs in array.to_pylist()]
    inner, shape = array, [len(array)]
    while not inner.null_count and hasattr(inner, "value_lengths"):
        if len(lengths := inner.value_lengths().unique()) != 1:
            break
        inner, shape = inner.flatten(), [*shape, lengths[0].as_py()]
    if not inner.null_count and (kinds.is_floating(inner.type) or kinds.is_integer(inner.type)):
        return np.reshape(inner.to_numpy(), shape)
    if hasattr(array, "value_lengths") and kinds.is_floating(array.type.value_type):
        return list(array.to_numpy(zero_copy_only=False))  # an array for each row
    return list(array.to_pylist())
