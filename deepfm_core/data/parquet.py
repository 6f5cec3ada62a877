"""Reads Parquet in batches, with Arrow's many types reduced to the few that a table here has."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepfm_core.data.source import BLOCK_ROWS, Source, unique_names


def read_parquet(source: Source) -> Iterator[pa.RecordBatch]:
    """Text comes dictionary-encoded, so that a long value that repeats is held once."""
    import pyarrow.parquet as pq

    stream = source.bytes()
    about = pq.read_metadata(stream)
    source.enforce(rows=about.num_rows, columns=about.num_columns, cells=about.num_rows * about.num_columns)
    if source.limits:
        groups = [about.row_group(number) for number in range(about.num_row_groups)]
        parts = [group.column(place) for group in groups for place in range(group.num_columns)]
        source.enforce(
            unpacked_bytes=sum(part.total_uncompressed_size for part in parts),
            cells=sum(part.num_values for part in parts),
        )
    leaves = [about.schema.column(place) for place in range(about.num_columns)]
    texts = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]
    file = pq.ParquetFile(stream, metadata=about, read_dictionary=texts, pre_buffer=False, buffer_size=1 << 20)
    step = min(BLOCK_ROWS, 4_000_000 // max(len(leaves), 1) + 1)
    for group in range(about.num_row_groups):  # A batch cannot span two groups' dictionaries.
        for batch in file.iter_batches(step, row_groups=[group], use_threads=False):
            table = pa.table(batch)
            while any(pa.types.is_struct(kind) for kind in table.schema.types):
                table = table.flatten()
            names = unique_names(name.strip() for name in table.column_names)
            yield pa.record_batch(
                {
                    name: _decoded(column.combine_chunks())
                    for name, column in zip(names, table.columns, strict=True)
                    if not name.startswith("__index_level_")  # pandas' row numbers.
                }
            )


def _decoded(values: pa.Array) -> pa.Array:
    """Text with only the values that this batch uses: a group's dictionary may be far larger."""
    if not pa.types.is_dictionary(values.type):
        return simplify(values) if pa.types.is_null(values.type) else values
    used = values.indices.dictionary_encode()
    dictionary = simplify(values.dictionary.take(used.dictionary))
    if dictionary.type != pa.string():
        return dictionary.take(used.indices)
    return pa.DictionaryArray.from_arrays(used.indices, dictionary)


def simplify(values: pa.Array) -> pa.Array:
    """Any Arrow array as numbers, truth values, wall-clock times, text, or lists of those."""
    kind, types = values.type, pa.types
    if types.is_dictionary(kind):
        return values if kind.value_type == pa.string() else _decoded(values)
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        ends = np.cumsum([0, *pc.list_value_length(values).fill_null(0).to_pylist()])
        return pa.ListArray.from_arrays(ends, simplify(values.flatten()), mask=values.is_null())
    if types.is_timestamp(kind) or types.is_date(kind):
        local = pc.local_timestamp(values) if getattr(kind, "tz", None) else values
        return local.cast(pa.timestamp("us"), safe=False)
    if types.is_decimal(kind) and kind.scale:
        return values.cast(pa.string()).cast(pa.float64())
    if types.is_duration(kind):
        return pc.divide(values.cast(pa.duration("us"), safe=False).cast(pa.int64()), 1e6)  # Seconds.
    if types.is_float16(kind):
        return values.cast(pa.float32())
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        return values
    try:
        return values.cast(pa.string())
    except pa.ArrowException:  # Bytes, maps and the like.
        cells = [cell.hex() if isinstance(cell, bytes) else cell for cell in values.to_pylist()]
        return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())
