"""Turns a file into a typed table, whole or in chunks.

A file is gone through twice: once to learn how each column is written, once to convert it. So a value is read
alike wherever it falls, and neither pass holds the file's text.
"""

import csv
import lzma
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from deepfm_core.data.cells import Evidence, tidy, to_series
from deepfm_core.data.delimited import read_delimited
from deepfm_core.data.formats import Format, Limits
from deepfm_core.data.parquet import read_parquet
from deepfm_core.data.records import is_json, is_libsvm, read_json, read_libsvm
from deepfm_core.data.source import Source, fold
from deepfm_core.data.spellings import matches
from deepfm_core.data.workbooks import read_workbook
from deepfm_core.errors import InputError
from deepfm_core.options import share_out

File = str | os.PathLike[str] | BinaryIO
LARGE = 200_000  # From this many rows on, a table uses categories and the narrowest integers.
_KEPT_BYTES = 1 << 25  # A file that parses to less is not parsed a second time.


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows: every column as the file wrote it, and the needed columns typed."""

    cells: pd.DataFrame
    table: pd.DataFrame


def read_table(source: File, *, limits: Limits | None = None, **format: str | None) -> pd.DataFrame:
    """Read CSV, TSV, Parquet, Excel, JSON Lines or libsvm, compressed or not, from a path or a binary file.

    The keywords are the fields of `Format`. `attrs["notes"]` lists whatever was skipped.
    """
    with _opened(source, format, limits, None) as opened:
        survey = _Survey(opened)
        readings = {name: survey.settle(name) for name in survey.columns}
        large = survey.rows >= LARGE
        pieces: dict[str, list[pa.Array]] = {name: [] for name in readings}
        for batch in survey.batches():
            for name, values in batch.items():
                typed = survey.columns[name].convert(values, readings[name])
                pieces[name].append(_narrow(typed) if large else typed)
        columns = {}
        for name, column in survey.columns.items():
            columns[name] = _join(pieces.pop(name), lean=large or column.characters > _KEPT_BYTES)
            if large:
                pa.default_memory_pool().release_unused()
        return _frame(columns, survey)


def read_chunks(
    source: File, *, needed: Collection[str] | None = None, text: Collection[str] = (), **format: str | None
) -> Iterator[Chunk]:
    """The same rows as `read_table`, in memory that does not grow with the file.

    Only the `needed` columns are typed (all, by default). Those also named in `text` stay text, however much
    this file's values look like numbers or dates. Names match in any letter case.
    """
    wanted = None if needed is None else frozenset(map(fold, needed))
    as_text = set(map(fold, text))
    with _opened(source, format, None, wanted) as opened:
        survey = _Survey(opened)
        readings = {
            name: "text" if fold(name) in as_text else survey.settle(name)
            for name in survey.columns
            if wanted is None or fold(name) in wanted
        }
        for batch in survey.batches():
            cells = _frame({name: _join([values]) for name, values in batch.items()}, survey)
            typed = {
                name: _join([survey.columns[name].convert(batch[name], readings[name])]) for name in readings
            }
            yield Chunk(cells, _frame(typed, survey).reindex(cells.index))


@contextmanager
def _opened(
    given: File, format: dict[str, Any], limits: Limits | None, needed: frozenset[str] | None
) -> Iterator[Source]:
    """The file as a source, with whatever goes wrong in it worded for the user."""
    settings = Format(**share_out(format, Format)[0])
    name = os.fspath(given) if isinstance(given, str | os.PathLike) else getattr(given, "name", "The file")
    try:
        with ExitStack() as stack:
            if isinstance(given, str | os.PathLike):
                given = stack.enter_context(Path(given).expanduser().open("rb"))
            if not given.seekable():
                copy: Any = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(given, copy)
                given = copy
            source = Source(given, settings, limits, needed)
            source.enforce(upload_bytes=source.size)
            yield source
        return
    except InputError as error:
        cause = str(error)
    except FileNotFoundError:
        cause = "Download it first." if "://" in name else "There is no such file. Check the path."
    except UnicodeError:
        cause = "Its text is in an unexpected encoding, or in several. Set encoding, or save it as UTF-8."
    except (OSError, EOFError, NotImplementedError, RecursionError, *_DAMAGE) as error:
        cause = f"{error.strerror}." if getattr(error, "filename", None) else ""  # type: ignore[union-attr]
        cause = cause or f"The file is damaged or incomplete ({str(error)[:200]}). Export it again."
    raise InputError(f"{name}: {cause}")


_DAMAGE = (pa.ArrowException, zipfile.BadZipFile, zlib.error, lzma.LZMAError, csv.Error)


def _parse(source: Source) -> Iterator[pa.RecordBatch]:
    """Hand the file to the reader of its format, which its content shows."""
    source.notes = []
    start = source.bytes().read(1 << 16)
    if start.startswith((b"PAR1\x15", b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        source.measure(text=False)
        return read_parquet(source) if start.startswith(b"PAR1") else read_workbook(source)
    source.measure(text=True)
    stream = source.text()
    head = (stream.read(1 << 19) + stream.readline(1 << 19)).removeprefix("\ufeff")
    if head.count("\0") > len(head) / 2 or head.count("\x01") + head.count("\x02") > 2 + len(head) / 300:
        raise InputError("This is not a table. Give CSV, TSV, Parquet, Excel, JSON Lines or libsvm.")
    if is_json(head):
        return read_json(source, head)
    return read_libsvm(source, head) if is_libsvm(head) else read_delimited(source, head)


def _is_text(values: pa.Array) -> bool:
    return bool(pa.types.is_string(values.type) or pa.types.is_dictionary(values.type))


def _encoded(values: pa.Array) -> pa.Array:
    return values if pa.types.is_dictionary(values.type) else values.dictionary_encode()


@dataclass
class _Column:
    """What the first pass learns of one column."""

    evidence: Evidence = field(default_factory=Evidence)
    lists: bool = False
    used: bool = False
    characters: int = 0

    def add(self, values: pa.Array, spare: str | None) -> None:
        self.lists |= pa.types.is_list(values.type)
        if spare is None or not _is_text(values):
            self.used = True
        elif not self.used:
            self.used = not matches(tidy(values).fill_null(""), spare).all()
        cells = values.flatten() if pa.types.is_list(values.type) else values
        if pa.types.is_dictionary(cells.type):
            self.characters += pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0
        if _is_text(values) and self.evidence.readings:
            self.evidence.add(tidy(_encoded(values).dictionary))

    def convert(self, values: pa.Array, reading: str) -> pa.Array:
        if not _is_text(values):
            return values
        encoded = _encoded(values)
        texts = tidy(encoded.dictionary)
        if self.lists:
            single = pa.ListArray.from_arrays(np.arange(len(texts) + 1), texts, mask=texts.is_null())
            return single.take(encoded.indices)
        if reading != "text":
            return self.evidence.convert(texts, reading).take(encoded.indices)
        if texts.equals(encoded.dictionary):
            return encoded
        merged = texts.dictionary_encode()
        return pa.DictionaryArray.from_arrays(merged.indices.take(encoded.indices), merged.dictionary)


class _Survey:
    """The first pass: the file's columns, how each is written, and whether it is within the limits."""

    def __init__(self, source: Source) -> None:
        self.source, self.rows, self.kept = source, 0, []
        columns: dict[str, _Column] = {}
        size = 0
        for batch in _parse(source):
            self.rows, size = self.rows + len(batch), size + batch.nbytes
            for name, values in zip(batch.column_names, batch.columns, strict=True):
                columns.setdefault(name, _Column()).add(values, source.spare.get(name))
            count = sum(column.used for column in columns.values())
            unpacked = sum(column.characters for column in columns.values())
            source.enforce(rows=self.rows, columns=count, cells=self.rows * count, unpacked_bytes=unpacked)
            self.kept = [*self.kept, batch] if size < _KEPT_BYTES else []
        needed = source.needed or ()
        self.columns = {
            name: column for name, column in columns.items() if column.used or fold(name) in needed
        }
        if not (self.rows and self.columns):
            raise InputError("There are no rows of data. Export the table again.")
        self.notes = source.notes

    def settle(self, name: str) -> str:
        """A column's reading. The user's word comes first, then the other columns, then custom."""
        evidence, said, decimal = self.columns[name].evidence, self.source.format, self.source.decimal
        others = [column.evidence.proven() for column in self.columns.values()]
        custom = [decimal] if decimal else evidence.usual()
        return evidence.settle(name, [said.decimal, said.date_order], others, custom)

    def batches(self) -> Iterator[dict[str, pa.Array]]:
        """The second pass. Every batch has every column."""
        for batch in self.kept or _parse(self.source):
            given = dict(zip(batch.column_names, batch.columns, strict=True))
            if len(batch):
                absent = pa.nulls(len(batch), pa.string())
                yield {name: given.get(name, absent) for name in self.columns}


def _narrow(values: pa.Array) -> pa.Array:
    """Whole numbers, and a dictionary's codes, in the fewest bytes."""
    if pa.types.is_dictionary(values.type):
        return pa.DictionaryArray.from_arrays(_narrow(values.indices), values.dictionary)
    if pa.types.is_signed_integer(values.type):
        most = max(abs(end or 0) for end in pc.min_max(values).as_py().values())
        return values.cast(np.dtype(np.min_scalar_type(-min(most + 1, 2**63))).name)
    return values


def _join(pieces: list[pa.Array], lean: bool = False) -> pd.Series:
    """One column's pieces as a Series; `lean` keeps repeated text as categories."""
    kind = pieces[0].type
    if pa.types.is_list(kind):
        return pd.Series([cell for piece in pieces for cell in _lists(piece)], dtype=object)
    if pa.types.is_dictionary(kind):
        if lean and sum(len(piece.dictionary) for piece in pieces) < 0.9 * sum(map(len, pieces)):
            wide = pa.dictionary(pa.int32(), pa.string())
            return to_series(pa.chunked_array([piece.cast(wide) for piece in pieces]))
        pieces = [piece.cast(pa.large_string()) for piece in pieces]
    elif pa.types.is_signed_integer(kind):
        kind = max((piece.type for piece in pieces), key=lambda kind: kind.bit_width) if lean else pa.int64()
        pieces = [piece.cast(kind) for piece in pieces]
    return to_series(pa.chunked_array(pieces))


def _lists(values: pa.Array) -> Iterator[list[Any] | None]:
    """Python lists in which equal texts are one object."""
    items = values.values
    if _is_text(items):
        encoded = _encoded(items)
        texts = [*encoded.dictionary.to_pylist(), None]
        flat = [texts[code] for code in encoded.indices.fill_null(-1).to_pylist()]
    else:
        flat = items.to_pylist()
    for (start, end), valid in zip(pairwise(values.offsets.to_pylist()), values.is_valid(), strict=True):
        yield flat[start:end] if valid.as_py() else None


def _frame(columns: dict[str, pd.Series], survey: _Survey) -> pd.DataFrame:
    frame = pd.DataFrame(columns, copy=False)
    frame.attrs["notes"] = list(survey.notes)
    return frame
