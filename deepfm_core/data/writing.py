"""Writes tables so that a failure loses nothing and a spreadsheet runs nothing."""

import gzip
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from deepfm_core.data.spellings import matches
from deepfm_core.data.threads import per_column
from deepfm_core.errors import InputError

AnyPath = str | os.PathLike[str]
_ROWS = 100_000


@contextmanager
def atomic(path: AnyPath, *, inputs: Iterable[AnyPath] = ()) -> Iterator[BinaryIO]:
    """A binary file that replaces `path` only if the block succeeds, and never one of `inputs`."""
    target = Path(os.path.realpath(path))  # Through a link, as an ordinary write goes.
    draft = target.parent / f".{target.name[:40]}.{secrets.token_hex(4)}.part"
    try:
        if target.is_dir():
            raise InputError(f'"{path}" is a folder. Name a file to write.')
        if not target.parent.is_dir():
            raise InputError(f'The folder of "{path}" does not exist. Create it, or write elsewhere.')
        if target.exists():
            if any(Path(given).exists() and target.samefile(given) for given in inputs):
                raise InputError(f'"{path}" is one of the inputs. Write to another file.')
            if not os.access(target, os.W_OK):
                raise InputError(f'"{path}" is read-only. Write to another file.')
        stream = Path(path).exists() and not Path(path).is_file()  # A pipe or device is not replaced.
        file = Path(path).open("wb") if stream else draft.open("xb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f'Cannot write "{path}": {error.strerror}. Write elsewhere.') from None
    try:
        with file:
            if not stream and target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            if not stream:
                os.fsync(file.fileno())
        if not stream:
            try:
                draft.replace(target)
            except OSError as error:
                raise InputError(f'Cannot replace "{path}": {error.strerror}. Is it open?') from None
    finally:
        draft.unlink(missing_ok=True)


def write_csv(frames: Iterable[pd.DataFrame], file: BinaryIO, *, separator: str = ",", bom: bool = True) -> None:
    """Frames with the same columns as one UTF-8 table. Excel needs the byte-order mark; a pipe does not."""
    for number, frame in enumerate(frames):
        if number == 0:
            names = _cells(pd.Series([str(name) for name in frame.columns], dtype="str"))
            file.write((separator.join(names.to_pylist()) + "\n").encode("utf-8-sig" if bom else "utf-8"))
        for start in range(0, len(frame), _ROWS):
            rows = frame.iloc[start : start + _ROWS]
            cells = per_column(_cells, [column for _, column in rows.items()], len(rows))
            lines = pc.binary_join_element_wise(*cells, _large(separator))
            block = pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), _large("\n"))
            file.write(block[0].as_buffer())
            file.write(b"\n")


def write_table(frames: Iterable[pd.DataFrame], path: AnyPath, *, inputs: Iterable[AnyPath] = ()) -> None:
    """Write atomically, as CSV, TSV (either also .gz) or Parquet, according to the name."""
    name = Path(path).name.lower()
    suffix, packed = Path(name.removesuffix(".gz")).suffix, name.endswith(".gz")
    parquet = suffix in (".parquet", ".pq") and not packed
    with atomic(path, inputs=inputs) as file:
        if not parquet and suffix not in ("", ".csv", ".tsv", ".txt"):
            raise InputError(f'Cannot write "{path}". End its name in .csv, .tsv, .csv.gz or .parquet.')
        separator = "\t" if suffix == ".tsv" else ","
        if parquet:
            _write_parquet(frames, file)
        elif packed:
            with gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0) as zipped:
                write_csv(frames, cast(BinaryIO, zipped), separator=separator, bom=False)
        else:
            write_csv(frames, file, separator=separator)


def _write_parquet(frames: Iterable[pd.DataFrame], file: BinaryIO) -> None:
    import pyarrow.parquet as pq

    writer = None
    try:
        for frame in frames:
            columns = [_arrow(column) for _, column in frame.items()]
            table = pa.table(columns, names=[str(name) for name in frame.columns])
            writer = writer or pq.ParquetWriter(file, table.schema)
            writer.write_table(table.cast(writer.schema))
    finally:
        if writer:
            writer.close()


def _large(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())


def _arrow(column: pd.Series) -> pa.Array:
    try:
        values = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Cells of mixed types.
        values = pa.array(column.map(_spell, na_action="ignore").astype("str"))
    values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    if pa.types.is_dictionary(values.type):
        return values.dictionary_decode()
    return values.cast(pa.large_string()) if pa.types.is_null(values.type) else values


def _spell(cell: object) -> str:
    return "|".join(map(str, cell)) if isinstance(cell, list | tuple | np.ndarray) else str(cell)


def _cells(column: pd.Series) -> pa.Array:
    """One column as it stands in the file: defused, and quoted where needed."""
    values = _arrow(column)
    if column.dtype.kind in "iuf":
        return values.cast(pa.large_string()).fill_null("")
    if pa.types.is_timestamp(values.type):
        texts = pc.replace_substring_regex(values.cast(pa.large_string()), r"\.0+($|[Z+-])", r"\1")
        return texts.fill_null("")
    if not (pa.types.is_string(values.type) or pa.types.is_large_string(values.type)):
        values = pa.array([None if cell is None else _spell(cell) for cell in values.to_pylist()])
    texts = values.cast(pa.large_string()).fill_null("")
    # Semicolons and tabs are quoted as well: a spreadsheet may split at them and find a formula behind.
    special = matches(texts, r'(?s)\s*[-=+@＝＋－＠].*|.*[",;\t\r\n].*')
    if not special.any():
        return texts
    some, nothing = texts.filter(special), _large("")
    formula = matches(some, r"(?s)(?:\s*[-=+@＝＋－＠]|[\t\r]).*")
    formula &= ~matches(some, r" *[-+](?:\p{Sc}?[\d.,' ]*(?:\d[eE][-+]?\d+)? ?[%\p{Sc}]?|(?i:inf))")
    some = pc.if_else(formula, pc.binary_join_element_wise(_large("'"), some, nothing), some)
    quoted = pc.binary_join_element_wise(nothing, pc.replace_substring(some, '"', '""'), nothing, _large('"'))
    some = pc.if_else(matches(some, r'(?s).*[",;\t\r\n].*'), quoted, some)
    return pc.replace_with_mask(texts, pa.array(special), some)
