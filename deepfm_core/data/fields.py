"""A field: how one column's cells become slots of (embedding row, value), and what its levels are called."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from deepfm_core.data.cells import parse_numbers, parse_times
from deepfm_core.data.keys import Bools, Floats, Ints, Keyed, keyed, split_tags
from deepfm_core.errors import InputError

# Every field's levels start with these two; its own values follow.
OTHER, MISSING, FIRST = 0, 1, 2
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
DATE_PARTS = {"month": MONTHS, "weekday": WEEKDAYS, "hour": tuple(f"{hour:02}:00" for hour in range(24))}
MOST_TAGS = 500


@dataclass(frozen=True)
class Slots:
    """One field of n rows. Only tags fill more than one slot; a slot with value 0 is padding."""

    row: Ints  # [n, width], within the field's own embedding rows
    value: Floats | None = None  # [n, width]; None means all 1


@dataclass(frozen=True, eq=False)
class Field:
    """One input of the network. A date column gives several; any other column gives one."""

    name: str
    column: str
    type: str  # "category", "number", "scaled" or "tags"
    values: tuple[str, ...]  # Keys of categories and tags; names of a number's ranges.
    counts: tuple[int, ...]  # Training rows per level: other, missing, then each value.
    ordered: bool = False
    part: str | None = None  # Of a date: "month", "weekday", "hour", or "elapsed" (seconds since 1970).
    edges: tuple[float, ...] = ()  # Where each range but the first begins.
    points: tuple[float, ...] = ()  # A typical number in each range.
    shift: float = 0.0  # A scaled number enters as (x - shift) / scale,
    scale: float = 1.0
    bounds: tuple[float, ...] = ()  # after x is clipped to these, if there are any.
    separator: str = ""  # Between tags.
    mean_vectors: bool = True  # Tags are averaged, or else summed,
    mean_weights: bool = True  # and likewise their first-order weights.
    kept: int = 0  # Unless 0, only this many of a cell's tags are read: the first, or if negative the last.
    padding: tuple[str, ...] = ()  # Tags that take a place among those, and count for nothing.
    linear: bool = True
    pairs: bool = True
    deep: bool = True
    floor: int = 1  # Levels in fewer rows than this are never listed.

    @property
    def size(self) -> int:
        """Embedding rows. All the ranges of a scaled number share one."""
        return FIRST + (1 if self.type == "scaled" else len(self.values))

    @cached_property
    def names(self) -> "np.ndarray[Any, Any]":
        """The name of each level."""
        taken = set(self.values)
        special = [next(n for i in range(1, 99) if (n := f"{'(' * i}{w}{')' * i}") not in taken)
                   for w in ("other", "missing")]  # fmt: skip
        return np.array([*special, *self.values], dtype=object)

    @cached_property
    def support(self) -> Ints:
        return np.array(self.counts, dtype=np.int64)

    @cached_property
    def shares(self) -> Floats:
        """Each level's share of the training rows."""
        return self.support / max(self.support.sum(), 1)

    @cached_property
    def listed(self) -> Ints:
        """The levels that may be shown: its values in order, then other and missing if they occurred."""
        order = np.roll(np.arange(len(self.counts)), -FIRST)
        return order[self.support[order] >= self.floor]

    def commonest(self, most: int, also: tuple[str, ...] = ()) -> Ints:
        """The `most` frequent listed levels, and those named in `also`, in the field's own order."""
        chosen = np.zeros(len(self.listed), dtype=bool)
        chosen[np.argsort(-self.support[self.listed], kind="stable")[:most]] = True
        if also:
            chosen |= pd.Index(self.names[self.listed]).isin(also)
        return self.listed[chosen]

    @cached_property
    def _vocabulary(self) -> pa.Array:
        # A name that ends in a space stands for a value that was withheld, and must match no cell.
        values = pa.array(self.values, pa.large_string())
        return pc.if_else(pc.ends_with(values, " "), None, values)

    def encode(self, cells: "pd.Series[Any]") -> Slots:
        if self.type == "tags":
            return self._encode_tags(cells)
        if self.type == "category":
            row = self._encode_category(date_part(cells, self.part) if self.part else cells)
            if self.part:
                row[_unreadable(cells, row == MISSING)] = OTHER
            return Slots(row[:, None])
        x = parse_numbers(date_part(cells, self.part) if self.part else cells)
        if self.type == "scaled":
            x = np.clip(x, self.bounds[0], self.bounds[1]) if self.bounds else np.where(np.isinf(x), np.nan, x)
        absent = np.isnan(x)
        row = np.full(len(x), FIRST, np.int32)
        if self.type == "number":
            row += np.searchsorted(self.edges, x, side="right").astype(np.int32)
        row[absent] = MISSING
        if not self.counts[MISSING]:
            # Training had no gaps here, so text in a number's place is news, and is reported as unseen.
            row[_unreadable(cells, absent)] = OTHER
        if self.type == "number":
            return Slots(row[:, None])
        return Slots(row[:, None], np.where(absent, 1, self._scaled(x))[:, None])

    def slots_of(self, levels: Ints) -> Slots:
        """Rows that hold just these levels."""
        if self.type != "scaled":
            return Slots(levels[:, None])
        value = np.concatenate([np.ones(FIRST, np.float32), self._scaled(np.array(self.points))])
        return Slots(np.minimum(levels, FIRST)[:, None], value[levels, None])

    def levels_of(self, slots: Slots) -> tuple[Ints, Floats]:
        """The levels that each row holds, and the row's share in each: both [n, width]."""
        if slots.value is not None and self.type == "tags":
            held = slots.value != 0
            return slots.row, held / np.maximum(held.sum(1, keepdims=True), 1)
        levels = slots.row
        if slots.value is not None and self.type == "scaled":
            ranges = np.searchsorted(self._scaled(np.array(self.edges)), slots.value, side="right")
            levels = np.where(levels == FIRST, FIRST + ranges, levels)
        return levels, np.ones(levels.shape, np.float32)

    def cell_of(self, level: int) -> object:
        """A cell that encodes to this level. Not for the parts of a date, which share their cell."""
        if level == MISSING:
            return None
        return self.points[level - FIRST] if self.points and level >= FIRST else self.names[level]

    def _scaled(self, x: Floats) -> Floats:
        x = np.clip(x, self.bounds[0], self.bounds[1]) if self.bounds else x
        return ((x - self.shift) / self.scale).astype(np.float32)

    def _look_up(self, keys: pa.Array) -> Ints:
        found = pc.add(pc.index_in(keys, self._vocabulary, skip_nulls=True), FIRST)
        return np.array(found.fill_null(OTHER), dtype=np.int32)

    def _encode_category(self, cells: "pd.Series[Any]") -> Ints:
        row: Ints = np.full(len(cells), OTHER, np.int32)
        if isinstance(cells.dtype, pd.StringDtype):
            row = self._look_up(pa.array(cells, pa.large_string()))  # Most text is already spelled as its key.
        if (rest := row == OTHER).any():
            column = keyed(cells if rest.all() else cells[rest])
            row[rest] = column.per_row(self._look_up(column.keys), MISSING)
        return row

    def _read_tags(self, tags: Keyed, cell: Ints) -> tuple[Keyed, Ints]:
        if not (self.kept or self.padding):
            return tags, cell
        read = np.asarray(pc.invert(pc.is_in(tags.keys, pa.array(self.padding, pa.string()))))[tags.codes]
        if self.kept:
            place = pd.Series(cell).groupby(cell).cumcount(ascending=self.kept > 0)
            read &= place.to_numpy() < abs(self.kept)
        return Keyed(tags.keys, tags.codes[read]), cell[read]

    def _encode_tags(self, cells: "pd.Series[Any]") -> Slots:
        column = keyed(cells)
        tags, cell = self._read_tags(*split_tags(column, self.separator))
        lengths = np.bincount(cell, minlength=len(column.keys) + 1)  # The last stands for empty cells.
        if lengths.max() > MOST_TAGS:
            raise InputError(
                f'A cell of "{self.column}" has {lengths.max():,} tags; the most is {MOST_TAGS}. '
                "Shorten it, or leave the column out."
            )
        row = np.full((len(lengths), max(lengths.max(), 1)), MISSING, np.int32)
        value = np.zeros(row.shape, np.float32)
        value[:, 0] = 1
        place = np.arange(len(cell)) - (lengths.cumsum() - lengths)[cell]
        row[cell, place] = self._look_up(tags.keys)[tags.codes]
        value[cell, place] = 1 / lengths[cell] if self.mean_vectors else 1
        return Slots(row[column.codes], value[column.codes])


def date_part(cells: "pd.Series[Any]", part: str) -> "pd.Series[Any]":
    times = parse_times(cells)
    if part == "elapsed":
        return pd.Series((times.to_numpy("datetime64[ms]") - np.datetime64(0, "ms")) / np.timedelta64(1, "s"))
    number = times.dt.month - 1 if part == "month" else times.dt.hour if part == "hour" else times.dt.day_of_week
    names: pd.Series[Any] = pd.Series(
        pd.Categorical.from_codes(number.fillna(-1).astype(int), pd.Index(DATE_PARTS[part]))
    )
    return names


def _unreadable(cells: "pd.Series[Any]", absent: Bools) -> Bools:
    """Which of the cells that gave no number or date do hold something."""
    unreadable = absent.copy()
    if absent.any():
        unreadable[absent] = keyed(cells[absent]).codes >= 0
    return unreadable
