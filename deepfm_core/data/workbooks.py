"""Reads one sheet of an Excel workbook as text cells, so that it is judged as its CSV export would be."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from deepfm_core.data.layout import columns_of, data_rows, find_layout
from deepfm_core.data.records import unmistakable
from deepfm_core.data.source import BLOCK_ROWS, Source
from deepfm_core.errors import InputError, listing

_MOST_CELLS = 60_000_000  # A sheet is loaded whole, at 32 bytes for each cell, empty or not.
_STEP = 1 << 22


def read_workbook(source: Source) -> Iterator[pa.RecordBatch]:
    """The sheet that was asked for, else the visible one with the most cells."""
    import python_calamine as calamine

    content = io.BytesIO(source.bytes().read())
    if zipfile.is_zipfile(content):
        _measure(zipfile.ZipFile(content), source)
    content.seek(0)
    try:
        book = calamine.CalamineWorkbook.from_filelike(content)
        load = partial(book.get_sheet_by_name, load_merged_cells=False)
        name, names = source.format.sheet, book.sheet_names
        if name is None:
            shown = [
                about.name
                for about in book.sheets_metadata
                if about.visible == calamine.SheetVisibleEnum.Visible and about.typ == calamine.SheetTypeEnum.WorkSheet
            ]
            sheets = map(load, shown or names)
            sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
            if len(shown) > 1:
                source.notes.append(
                    f'Read "{sheet.name}", the largest of the sheets {listing(shown)}. Set sheet for another.'
                )
        elif name in names:
            sheet = load(name)
        else:
            raise InputError(f'There is no sheet "{name}". Choose from {listing(names, 20)}.')
    except calamine.CalamineError as error:
        raise InputError(f"The workbook cannot be opened ({error}). Save it again as .xlsx or CSV.") from None
    rows = ([_text(cell) for cell in row] for row in (sheet.iter_rows() if sheet.height else ()))
    first = list(islice(rows, 300))
    layout = find_layout(first, source)
    body, width = chain(first[layout.start :], rows), len(layout.header)
    blocks = (columns_of(block, width) for block in iter(lambda: list(islice(body, BLOCK_ROWS // 5)), []))
    return data_rows(blocks, layout, source)


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 2**63 else unmistakable(repr(cell))
    return cell.isoformat(" ") if isinstance(cell, datetime.datetime) else str(cell)


def _measure(archive: zipfile.ZipFile, source: Source) -> None:
    """Refuse sheets that would not fit in memory: a small file can put one cell in the far corner, or
    repeat one long text in every cell."""
    longest = np.zeros(1, dtype=np.int64)
    if source.limits and "xl/sharedStrings.xml" in archive.namelist():
        source.enforce(unpacked_bytes=5 * archive.getinfo("xl/sharedStrings.xml").file_size)
        starts = (found.start() for found in re.finditer(rb"<si\b|\Z", archive.read("xl/sharedStrings.xml")))
        longest = np.append(np.diff(np.fromiter(starts, np.int64)), 0)
    unpacked = 0
    for name in archive.namelist():
        if not re.fullmatch(r"xl/.*sheet.*\.xml", name):
            continue
        stream, piece, rows, columns = archive.open(name), b"", 0, 0
        while more := stream.read(_STEP):
            piece = piece[-40:] + more  # An address may straddle two reads.
            for letters in set(re.findall(rb' r="([A-Z]{1,3})\d', piece)):
                place = sum((letter - 64) * 26**power for power, letter in enumerate(letters[::-1]))
                columns = max(columns, place)
            rows = max(rows, 0, *map(int, set(re.findall(rb' r="[A-Z]*(\d{1,9})', piece))))
            if source.limits:
                used = np.array(re.findall(rb't="s"[^>]*><v>(\d{1,9})<', piece), dtype="S9").astype(np.int64)
                unpacked += int(longest.take(used, mode="clip").sum())
                source.enforce(unpacked_bytes=unpacked, columns=columns, cells=rows * columns)
            if rows * columns > _MOST_CELLS:
                raise InputError(
                    f"A sheet spans {rows:,} rows and {columns:,} columns. Delete stray cells far from the "
                    "table, or save it as CSV for the deepfm command line."
                )
