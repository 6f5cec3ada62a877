"""The fields of a model, and tables encoded for them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from deepfm_core.data.fields import FIRST, MISSING, OTHER, Field, Slots
from deepfm_core.data.keys import Floats, Ints
from deepfm_core.data.source import fold
from deepfm_core.data.threads import per_column
from deepfm_core.errors import InputError, listing


@dataclass(frozen=True)
class Rows:
    """Encoded rows: every field's slots side by side."""

    index: Ints  # [n, slots], rows of the one embedding table
    value: Floats | None  # [n, slots]; None means all 1
    widths: tuple[int, ...]  # slots per field

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, which: Any) -> "Rows":
        def some(array: Any) -> Any:
            positions = isinstance(which, np.ndarray) and which.dtype.kind == "i"
            return array.take(which, 0) if positions else array[which]  # `take` is several times faster.

        return Rows(some(self.index), None if self.value is None else some(self.value), self.widths)


@dataclass(frozen=True, eq=False)
class Schema:
    fields: tuple[Field, ...]

    @cached_property
    def offsets(self) -> Ints:
        """Where each field's rows begin in the embedding table; the last entry is the table's length."""
        return np.cumsum([0, *(field.size for field in self.fields)])

    @cached_property
    def columns(self) -> dict[str, list[int]]:
        """Each input column, with the positions of its fields."""
        columns: dict[str, list[int]] = {}
        for position, field in enumerate(self.fields):
            columns.setdefault(field.column, []).append(position)
        return columns

    def column_types(self) -> dict[str, str]:
        """How each input column is read, as `types=` would say it."""
        return {field.column: "date" if field.part else field.type for field in self.fields}

    def position(self, name: str) -> int:
        names = [field.name for field in self.fields]
        found = match_names(names, [name]).get(name)
        if found is None:
            raise InputError(f'The model has no field "{name}". Its fields are {listing(names, 20)}.')
        return names.index(found)

    def encode(self, table: pd.DataFrame) -> Rows:
        cells = pick(table, self.columns)
        slots = per_column(lambda field: field.encode(cells[field.column]), self.fields, len(table))
        return self.join(slots, len(table))

    def join(self, slots: Iterable[Slots], rows: int) -> Rows:
        """Rows from each field's slots. They are taken one at a time, to keep memory low."""
        pending = iter(slots)
        if any(field.type == "tags" for field in self.fields):
            pending = iter(known := list(pending))
            widths = tuple(part.row.shape[1] for part in known)
        else:
            widths = (1,) * len(self.fields)
        index = np.empty((rows, sum(widths)), np.int32)
        value = None
        for offset, end, part in zip(self.offsets, np.cumsum(widths), pending, strict=False):
            place = slice(end - part.row.shape[1], end)
            index[:, place] = part.row + np.int32(offset)
            if part.value is not None:
                value = np.ones(index.shape, np.float32) if value is None else value
                value[:, place] = part.value
        return Rows(index, value, widths)

    def slots(self, rows: Rows, position: int) -> Slots:
        place = slice(sum(rows.widths[:position]), sum(rows.widths[: position + 1]))
        value = None if rows.value is None else rows.value[:, place]
        return Slots(rows.index[:, place] - self.offsets[position], value)

    def levels(self, rows: Rows, position: int) -> tuple[Ints, Floats]:
        """The levels of one field that each row holds, and the row's share in each."""
        return self.fields[position].levels_of(self.slots(rows, position))

    def coverage(self, rows: Rows) -> pd.DataFrame:
        """Per column, the share of rows with a value that the model has no vector for, or with none."""
        shares = {}
        for column, positions in self.columns.items():
            unseen = missing = np.zeros(len(rows), bool)
            for position in positions:
                slots = self.slots(rows, position)
                unseen = unseen | (slots.row == OTHER).any(1)
                missing = missing | (slots.row[:, 0] == MISSING)
            shares[column] = np.array([unseen.sum(), missing.sum()]) / max(len(rows), 1)
        return pd.DataFrame.from_dict(shares, orient="index", columns=["unseen", "missing"])

    def without_rare_names(self, floor: int) -> "Schema":
        """The same levels, but those in fewer than `floor` rows have lost their names and are not listed."""
        fields = []
        for field in self.fields:
            values = field.values
            if not field.points:
                pairs = enumerate(zip(values, field.counts[FIRST:], strict=True))
                # No cell can match these: keys never end in a space.
                values = tuple(value if count >= floor else f"(rare {i}) " for i, (value, count) in pairs)
            fields.append(replace(field, values=values, floor=floor))
        return Schema(tuple(fields))


def match_names(present: Iterable[Any], wanted: Iterable[Any]) -> dict[Any, Any]:
    """For each wanted name, the one present that equals it, or does but for letter case and spaces."""
    wanted = list(wanted)
    loose: dict[str, list[Any]] = {}
    for name in present:
        loose.setdefault(fold(name), []).append(name)
    matched = {}
    for name in wanted:
        near = loose.get(fold(name), [])
        exact = [other for other in near if str(other) == str(name)]
        found = exact or [other for other in near if other not in wanted]
        if len(found) > 1:
            raise InputError(f'More than one column is called "{name}". Rename all but one.')
        if found:
            matched[name] = found[0]
    return matched


def pick(table: pd.DataFrame, names: Iterable[str]) -> dict[str, "pd.Series[Any]"]:
    """The named columns of a table, in any order or letter case."""
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"Expected a DataFrame, not {type(table).__name__}. Use read_table() on a file.")
    wanted: Sequence[str] = list(names)
    matched = match_names(table.columns, wanted)
    if absent := [name for name in wanted if name not in matched]:
        noun = "column" if len(absent) == 1 else "columns"
        raise InputError(f"The table lacks the {noun} {listing(absent, 20)}. It has {listing(table.columns, 20)}.")
    return {name: table[matched[name]] for name in wanted}
