"""Finds the table in a grid of text: its header, and the titles, totals and blank rows around it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from deepfm_core.data.cells import MARKERS, tidy
from deepfm_core.data.source import Source, fold, unique_names
from deepfm_core.data.spellings import matches, plain_numbers, times
from deepfm_core.errors import InputError, listing

Row = Sequence[str]
_TOP = 40  # A header is within this many rows of the start.
_SAMPLE = 240
_MOST_COLUMNS = 20_000
_TOTAL = re.compile(r"(?i)((grand|sub)[ -]?)?(totals?|totaal|totale|sum|summe|gesamt|итого|合計|合计) ?:?")
_REMARK = re.compile(
    r"(?i)```|\(?\d[\d,]* (rows?|records?)\b.*"
    r"|(generated|exported|printed|source|notes?|end of|total|©)[: ].*"
)


@dataclass(frozen=True)
class Layout:
    """Where the data starts among the first rows, and the header's cells (blank without a header)."""

    start: int
    header: list[str]


def _is_value(texts: pa.Array) -> NDArray[np.bool_]:
    """Which cells are numbers, dates or truth values, as column names seldom are."""
    found = matches(texts, "(?i:true|false)")
    for decimal, order in (("point", "day-first"), ("comma", "month-first")):
        found |= np.asarray(plain_numbers(texts, decimal).is_valid()) | ~np.isnat(times(texts, order))
    return found


class _Grid:
    """The first rows that hold anything, and how each compares with the columns below it."""

    def __init__(self, rows: list[Row]) -> None:
        shape = len(rows), max(map(len, rows))
        padded = [cell for row in rows for cell in (*row, *[""] * (shape[1] - len(row)))]
        texts = tidy(pa.array(padded, pa.string())).fill_null("")
        self.cells = np.asarray(texts).reshape(shape)
        self.filled = (self.cells != "").sum(axis=1)
        self.values = _is_value(texts).reshape(shape)
        self.words = ~self.values & ~matches(texts, MARKERS).reshape(shape)
        self.years = matches(texts, r"(?:19|20)\d\d(?:-\d\d)*").reshape(shape)
        self.body = body = slice(len(rows) // 2, None)
        self.typed = self.values[body].sum(axis=0) > 2 * self.words[body].sum(axis=0)
        self.typical = float(np.median(self.filled[body]))

    def signs(self, at: int) -> tuple[int, int]:
        """How strongly a row looks like names, and how strongly like data."""
        row, below = self.cells[at], self.cells[at + 1 :]
        other = (below != row).any(axis=1)
        if other.sum() > 0.75 * len(below):  # The header may come again, though not all the time.
            below = below[other]
        named_by_year = self.years[at] & ~self.years[at + 1 :].any(axis=0) & (len(below) > 0)
        names = 2 * int((self.typed & self.words[at]).sum())
        data = 2 * int((self.typed & self.values[at] & ~named_by_year).sum())
        numbers = row[self.values[at]].tolist()
        counted = [*map(str, range(len(numbers) + 1))]
        numbered = numbers in (counted[:-1], counted[1:]) if names else row.tolist() == counted[:-1]
        if numbered and at == 0 and len(numbers) > 2:
            return names + 1, 0  # Numbered columns, as pandas writes them.
        for place in np.flatnonzero(~self.typed & self.words[at]):
            counts = Counter(filter(None, below[:, place]))
            if row[place] in counts:
                data += 1
            elif counts.total() >= 4 * max(len(counts), 2):
                names += 1
        return names, data

    def find_header(self, places: list[int], sure: bool) -> int | None:
        """The fullest row of names above the first row of data. `places` are the rows' line numbers."""
        candidates: list[tuple[bool, int, int]] = []
        for at, row in enumerate(self.cells[:_TOP]):
            names, data = self.signs(at)
            set_apart = self.filled[at] <= 2 and at + 1 < len(places) and places[at + 1] > places[at] + 1
            remark = set_apart or row[0].endswith(":") or row[0].startswith("#")
            if self.filled[at] < min(2, self.typical):
                continue
            if sure and not candidates and self.filled[at] >= self.typical:
                return at
            if data >= names and data:
                if remark or self.filled[at] < min(3, self.typical):
                    continue
                if data == names and not candidates and self.words[at].sum() == self.filled[at]:
                    raise InputError(
                        f"The first row ({listing(row)}) could be column names or data. Set header to yes or no."
                    )
                break
            if self.filled[at] > self.typical / 2:
                distinct = len(set(row) - {""})
                candidates.append((not remark, distinct, -at))
                if distinct >= self.typical and not remark:
                    break
        return -max(candidates)[2] if candidates else None

    def holds_units(self, at: int) -> bool:
        """Whether a row only says in what the numbers below it are measured."""
        if at + 2 >= len(self.cells) or self.signs(at)[1]:
            return False
        described = self.typed & self.words[at] & ~self.words[at + 1 :].any(axis=0)
        return bool(described.any() and described.sum() >= min(2, self.words[at].sum()))


def find_layout(rows: Sequence[Row], source: Source) -> Layout:
    """Judge the first rows of a file. The names that the caller needs are the best evidence."""
    places = [place for place, row in enumerate(rows) if "".join(row).strip()]
    if not places:
        raise InputError("The file is empty. Export the table again.")
    widest = max(len(rows[place]) for place in places)
    source.enforce(columns=widest - 1)  # One may be the work of a separator at the end of the line.
    if widest > _MOST_COLUMNS:
        raise InputError(f"A row has {widest:,} cells. Give a table with one row a line.")
    grid = _Grid([rows[place] for place in places[: min(_SAMPLE, 200_000 // widest)]])
    needed = source.needed or frozenset()
    hits = [len(needed & set(map(fold, row))) for row in grid.cells[:_TOP]]
    unnamed = bool(needed) and all(re.fullmatch(r"column_\d+", name) for name in needed)
    at: int | None
    if source.format.header == "no":
        at = None
    elif max(hits) > len(needed) / 2:
        at = hits.index(max(hits))
    elif unnamed and not source.format.header and not grid.typed.any():
        at = None
    else:
        at = grid.find_header(places, sure=source.format.header == "yes")
        at = 0 if at is None and source.format.header == "yes" else at
    if at is None:
        # Without a header to mark the start, only a lone sentence is surely a title.
        titles = (grid.filled == 1) & (grid.typical > 2) & grid.words[:, 0]
        titles &= grid.typed[0] | np.array([" " in cell or cell[:1] in "#`" for cell in grid.cells[:, 0]])
        start = int(titles.argmin())
        source.skipped("above the table", grid.cells[:start])
        # A rare longer row has a stray separator, and must not pass as the only complete one.
        widths = sorted(len(rows[place]) for place in places[start:])
        return Layout(places[start], [""] * widths[-1 - len(widths) // 100])
    source.skipped("above the header", grid.cells[:at])
    header = [" ".join(cell.splitlines()) for cell in grid.cells[at, : len(rows[places[at]])]]
    if grid.holds_units(at + 1):
        at += 1
        source.skipped("a row of units", [grid.cells[at]])
    return Layout(places[at] + 1, header)


def columns_of(rows: Sequence[Row], width: int) -> list[pa.Array]:
    """Rows of at most `width` cells as columns; missing cells at the end of a row are empty."""
    padded = [row if len(row) == width else [*row, *[""] * width][:width] for row in rows]
    cells = pa.array(padded, pa.list_(pa.string())).flatten()
    return [cells.take(np.arange(place, len(cells), width)) for place in range(width)]


def data_rows(blocks: Iterable[list[pa.Array]], layout: Layout, source: Source) -> Iterator[pa.RecordBatch]:
    """The blocks below the header, named, without blank rows, repeated headers or a footer."""
    names = unique_names(layout.header)
    if any(layout.header):
        source.spare = {name: "" for name, given in zip(names, layout.header, strict=True) if not given}
    held, blank, repeats = None, 0, 0
    for columns in blocks:
        batch = pa.record_batch(columns, names=names)
        empty = _rows_equal_to([""] * len(names), batch)
        again = _rows_equal_to(layout.header, batch) if sum(map(bool, layout.header)) > 1 else empty[:0]
        blank, repeats = blank + len(empty), repeats + len(again)
        if len(empty) or len(again):
            batch = batch.take(np.delete(np.arange(len(batch)), np.append(empty, again)))
        if held is not None and min(len(batch), len(held)) < _TOP:  # A footer needs the rows above it.
            batch = pa.concat_batches([held, batch])
        elif held is not None:
            yield held
        held = batch
    if blank:
        source.notes.append(f"Skipped {blank:,} empty row{'s' * (blank > 1)}.")
    if repeats:
        source.notes.append(f"Skipped {repeats:,} repeat{'s' * (repeats > 1)} of the header.")
    if held is not None:
        end = len(held)
        while end > max(1, len(held) - 10) and _is_footer(held[:end]):
            end -= 1
        source.skipped("below the table", (row.values() for row in held[end:].to_pylist()))
        yield held[:end]


def _rows_equal_to(cells: Row, batch: pa.RecordBatch) -> NDArray[np.intp]:
    rows = np.arange(len(batch))
    for cell, column in zip(cells, batch.columns, strict=True):
        some = column if len(rows) == len(batch) else column.take(rows)
        rows = rows[np.asarray(pc.equal(pc.ascii_trim(some, " \t\x1a"), cell))]
    return rows


def _is_footer(batch: pa.RecordBatch) -> bool:
    """Whether the last row is a remark or a total. Its first cell is unlike any other in its column."""
    row = [column[-1].as_py().strip() for column in batch.columns]
    place, (first, *rest) = row.index(next(filter(None, row), "")), list(filter(None, row)) or [""]
    if pc.equal(batch[place][:-1], batch[place][-1]).true_count:
        return False
    if not rest:
        return len(row) > 1 and bool(_TOTAL.fullmatch(first) or _REMARK.fullmatch(first))
    return bool(_TOTAL.fullmatch(first) and _is_value(pa.array(rest)).all())
