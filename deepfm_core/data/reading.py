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
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa

from deepfm_core.data.cells import DATE_ORDERS
from deepfm_core.data.columns import Column, join, narrow
from deepfm_core.data.delimited import read_delimited
from deepfm_core.data.formats import Format, Limits
from deepfm_core.data.parquet import read_parquet
from deepfm_core.data.records import is_json, is_libsvm, read_json, read_libsvm
from deepfm_core.data.source import Source, fold
from deepfm_core.data.threads import per_column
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


def read_table(
    source: File, *, text: Collection[str] = (), limits: Limits | None = None, **format: str | None
) -> pd.DataFrame:
    """Read CSV, TSV, Parquet, Excel, JSON Lines or libsvm, compressed or not, from a path or a binary file.

    Columns named in `text`, in any letter case, stay text however much they look like numbers or dates.
    The other keywords are the fields of `Format`. `attrs["notes"]` lists whatever was skipped.
    """
    with _opened(source, format, limits, None) as opened:
        survey = _Survey(opened, text)
        readings = {name: survey.settle(name) for name in survey.columns}
        large = survey.rows >= LARGE
        pieces: dict[str, list[pa.Array]] = {name: [] for name in readings}
        for batch in survey.batches():
            for name, typed in survey.convert(batch, readings).items():
                pieces[name].append(narrow(typed) if large else typed)
        columns = {}
        for name, column in survey.columns.items():
            columns[name] = join(pieces.pop(name), lean=large or column.characters > _KEPT_BYTES)
            if large:
                pa.default_memory_pool().release_unused()
        return _frame(columns, survey)


def read_chunks(
    source: File,
    *,
    needed: Collection[str] | None = None,
    text: Collection[str] = (),
    limits: Limits | None = None,
    **format: str | None,
) -> Iterator[Chunk]:
    """The same rows as `read_table`, in memory that does not grow with the file.

    Only the `needed` columns are typed: all, by default.
    """
    wanted = None if needed is None else frozenset(map(fold, needed))
    with _opened(source, format, limits, wanted) as opened:
        survey = _Survey(opened, text)
        readings = {name: survey.settle(name) for name in survey.columns if wanted is None or fold(name) in wanted}
        for batch in survey.batches():
            cells = _frame({name: survey.columns[name].as_written(batch[name]) for name in batch}, survey)
            typed = {name: join([values]) for name, values in survey.convert(batch, readings).items()}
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
        cause = "This is not a table, or its encoding is unusual or mixed. Set encoding, or save it as UTF-8."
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
    if start.startswith(b"ARROW1"):
        raise InputError("Feather and Arrow files are not read. Save the table as Parquet.")
    source.measure(text=True)
    stream = source.text()
    head = (stream.read(1 << 19) + stream.readline(1 << 19)).removeprefix("\ufeff")
    if head.count("\0") > len(head) / 2 or head.count("\x01") + head.count("\x02") > 2 + len(head) / 300:
        raise InputError("This is not a table. Give CSV, TSV, Parquet, Excel, JSON Lines or libsvm.")
    if is_json(head):
        return read_json(source, head)
    return read_libsvm(source, head) if is_libsvm(head) else read_delimited(source, head)


class _Survey:
    """The first pass: the file's columns, how each is written, and whether it is within the limits."""

    def __init__(self, source: Source, text: Collection[str]) -> None:
        self.source, self.rows, self.text = source, 0, set(map(fold, text))
        self.kept: list[pa.RecordBatch] = []
        columns: dict[str, Column] = {}
        size = 0
        for batch in _parse(source):
            self.rows, size = self.rows + len(batch), size + batch.nbytes
            for name, values in zip(batch.column_names, batch.columns, strict=True):
                columns.setdefault(name, Column()).add(values, source.spare.get(name))
            count = sum(column.used for column in columns.values())
            unpacked = sum(column.characters for column in columns.values())
            source.enforce(rows=self.rows, columns=count, cells=self.rows * count, unpacked_bytes=unpacked)
            self.kept = [*self.kept, batch] if size < _KEPT_BYTES else []
        needed = source.needed or ()
        self.columns = {name: column for name, column in columns.items() if column.used or fold(name) in needed}
        if not (self.rows and self.columns):
            raise InputError("There are no rows of data. Export the table again.")
        self.notes = source.notes

    def settle(self, name: str) -> str:
        """A column's reading. The user's word comes first, then the other columns, then custom."""
        if fold(name) in self.text:
            return "text"
        evidence, said, decimal = self.columns[name].evidence, self.source.format, self.source.decimal
        # A version such as 1.10 says nothing of the decimal mark, so columns that are not read as numbers have no say.
        proven = {fold(other): column.evidence.proven() for other, column in self.columns.items()}
        read = (self.source.needed or proven.keys()) - self.text
        others = [reading for other, reading in proven.items() if other in read or reading in DATE_ORDERS]
        custom = [decimal] if decimal else evidence.usual()
        return evidence.settle(name, [said.decimal, said.date_order], others, custom)

    def batches(self) -> Iterator[dict[str, pa.Array]]:
        """The second pass. Every batch has every column."""
        for batch in self.kept or _parse(self.source):
            given = dict(zip(batch.column_names, batch.columns, strict=True))
            if len(batch):
                absent = pa.nulls(len(batch), pa.string())
                yield {name: given.get(name, absent) for name in self.columns}

    def convert(self, batch: dict[str, pa.Array], readings: dict[str, str]) -> dict[str, pa.Array]:
        rows = len(next(iter(batch.values())))
        typed = per_column(lambda name: self.columns[name].convert(batch[name], readings[name]), readings, rows)
        return dict(zip(readings, typed, strict=True))


def _frame(columns: dict[str, pd.Series], survey: _Survey) -> pd.DataFrame:
    frame = pd.DataFrame(columns, copy=False)
    frame.attrs["notes"] = list(survey.notes)
    return frame
