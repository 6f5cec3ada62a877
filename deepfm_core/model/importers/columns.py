"""One column of the sample: whether it is raw or encoded, and the field that reads it as the source does."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from deepfm_core.data.cells import parse_numbers
from deepfm_core.data.fields import FIRST, MISSING, OTHER, Field, Slots
from deepfm_core.data.fitting import fit_ranges, natural_order
from deepfm_core.data.keys import Floats, Ints, key_of, keyed, split_tags
from deepfm_core.errors import InputError, listing
from deepfm_core.model.importers.encoders import Scaler, Vocabulary, own_indices
from deepfm_core.model.importers.source import Input
from deepfm_core.settings import Settings

NO_ROW, NOTHING = -1, -2  # In place of a source's row: it has none, or it reads an empty list of tags.
_FAR = 10  # The median of a scaled number is never this far from zero.


@dataclass(frozen=True)
class Fitted:
    """A field, the sample in it, and what each of its embedding rows is in the source's table."""

    field: Field
    slots: Slots
    rows: Ints
    fill: float | None = None  # What the source is given for a missing number.


@dataclass(frozen=True, eq=False)
class Numbers:
    input: Input
    cells: "pd.Series[Any]"
    scaler: Scaler | None
    fill: Any

    @cached_property
    def x(self) -> Floats:
        x = parse_numbers(self.cells)
        if not np.isfinite(x).any():
            raise InputError(f'The network reads a number from "{self.input.name}", but the sample has none there.')
        return x

    def forms(self) -> set[str]:
        """Which of "raw" and "encoded" the cells can be; neither if it makes no difference."""
        if self.scaler is None or self.scaler == Scaler():
            return set()
        x = self.x[np.isfinite(self.x)]
        counting = (x == np.round(x)).all() and len(np.unique(x)) > 3 and self.scaler.scale != 1
        if np.median(np.abs(x - self.scaler.shift)) > _FAR * self.scaler.scale and np.median(np.abs(x)) <= _FAR:
            return {"encoded"}
        return {"raw"} if np.median(np.abs(x)) > _FAR or counting else {"raw", "encoded"}

    def fit(self, encoded: bool) -> Fitted:
        name, scaler, x = self.input.name, self.scaler or Scaler(), self.x
        if encoded:
            x = x * scaler.scale + scaler.shift
            # Whole numbers come back from float32 a hair off, which would spoil the names of their ranges.
            whole = np.abs(x - np.round(x)) <= 1e-6 * (np.abs(x - scaler.shift) + abs(scaler.shift))
            x = np.round(x) if whole[np.isfinite(x)].all() else x
        field = replace(fit_ranges(name, x, Settings().bins), type="scaled", **vars(scaler))
        fill = None
        if self.fill is not None:
            filled = field.encode(pd.Series([self.fill]))
            if filled.row[0, 0] != FIRST or filled.value is None:
                raise InputError(f'fill= gives "{self.fill}" for "{name}", which must be a number.')
            fill = float(filled.value[0, 0])
        return Fitted(field, field.encode(pd.Series(x)), np.array([NO_ROW, NO_ROW, 0]), fill)


@dataclass(frozen=True, eq=False)
class Values:
    """A category or tags."""

    input: Input
    cells: "pd.Series[Any]"
    vocabulary: Vocabulary | None
    fill: Any

    @cached_property
    def separator(self) -> str:
        """The first that the sample uses and no tag holds."""
        if self.input.type != "tags":
            return ""
        tags, cells = "".join(self.vocabulary.keys if self.vocabulary else ()), keyed(self.cells).keys
        free = [mark for mark in self.input.separators if mark not in tags]
        return next((mark for mark in free if pc.any(pc.match_substring(cells, mark)).as_py()), [*free, ""][0])

    @cached_property
    def keys(self) -> pa.Array:
        """The sample's distinct values."""
        column = keyed(self.cells)
        keys = (split_tags(column, self.separator)[0] if self.input.type == "tags" else column).keys
        if not len(keys) and self.input.type != "tags":
            raise InputError(f'Column "{self.input.name}" of the sample is empty. Give rows that the network reads.')
        return keys

    @cached_property
    def indices(self) -> Ints:
        """Each distinct value taken as an index; -1 where the source has no such index."""
        digits = pc.if_else(pc.match_substring_regex(self.keys, r"^(0|[1-9]\d{0,15})$"), self.keys, "-1")
        indices = np.asarray(digits.cast(pa.int64()))
        return np.where(indices < self.input.size, indices, -1)

    @cached_property
    def looked_up(self) -> Ints:
        """Each distinct value's index by the vocabulary; -1 where it is not in there."""
        assert self.vocabulary
        known = [*self.vocabulary.keys, *self.vocabulary.padding]
        indices = np.append(self.vocabulary.indices, [0] * len(self.vocabulary.padding) + [-1])
        places: Ints = pc.index_in(self.keys, pa.array(known, pa.string())).fill_null(-1).to_numpy()
        return indices[places]

    def forms(self) -> set[str]:
        """Which of "raw" and "encoded" the cells can be; neither if it makes no difference."""
        if self.vocabulary is None:
            return set()
        if (self.indices < 0).any():
            return {"raw"}
        if (self.indices == self.looked_up).all():
            return set()
        return {"encoded"} if (self.looked_up < 0).all() else {"raw", "encoded"}

    def fit(self, encoded: bool) -> Fitted:
        one, known = self.input, self.vocabulary
        if (encoded or known is None) and (self.indices < 0).any():
            remedy = "Is the sample raw?" if known else "For raw values, give this column's vocabulary."
            raise InputError(
                f'Column "{one.name}" holds {listing(self.keys.filter(self.indices < 0), 4)}, where the network '
                f"reads the indices 0 to {one.size - 1:,}. {remedy}"
            )
        field, rows = self._field(known or own_indices(one))
        if known and encoded:
            slots = self._decode(rows)
        elif known and len(self.keys) and (self.looked_up < 0).all():
            raise InputError(
                f'The vocabulary of "{one.name}" has none of the sample\'s values. It has '
                f"{listing(known.keys, 4)}, and the sample has {listing(self.keys, 4)}."
            )
        else:
            slots = field.encode(self.cells)
        if slots.row.shape[1] > one.width:
            raise InputError(
                f'A cell of "{one.name}" has {slots.row.shape[1]} tags, and the network reads {one.width}. Say how '
                'your pipeline cuts them: truncating="post" keeps the first, and "pre" the last.'
            )
        held = slots.row.ravel() if slots.value is None else slots.row[slots.value != 0]
        counts = np.bincount(held, minlength=field.size)
        return Fitted(replace(field, counts=tuple(counts.tolist())), slots, rows)

    def _field(self, known: Vocabulary) -> tuple[Field, Ints]:
        one, keys, indices = self.input, known.keys, known.indices
        order = natural_order(keys) if known is self.vocabulary and one.type == "category" else None
        if order:
            keys, indices = [keys[i] for i in order], indices[order]
        field = Field(
            one.name, one.name, one.type, tuple(keys), (), ordered=bool(order), separator=self.separator,
            mean_vectors=one.mean_vectors, mean_weights=one.mean_weights, kept=one.kept, padding=known.padding,
        )  # fmt: skip
        rows = np.append([NO_ROW if known.unseen is None else known.unseen, NO_ROW], indices)
        if self.fill is not None and key_of(self.fill):
            rows[MISSING] = rows[field.encode(pd.Series([self.fill])).row[0, 0]]
        elif known.missing is not None:
            rows[MISSING] = known.missing
        elif self.fill is not None:
            rows[MISSING] = rows[OTHER]
        if one.type == "tags" and rows[MISSING] == NO_ROW:
            rows[MISSING] = NOTHING
        return field, rows

    def _decode(self, rows: Ints) -> Slots:
        """Cells that hold indices, as slots of the field whose embedding rows are the source's `rows`."""
        numbered, indices = self._field(own_indices(self.input))
        place = np.full(self.input.size + 2, -1)  # The last two are reached by NO_ROW and NOTHING.
        for some in (slice(MISSING, FIRST), slice(OTHER, MISSING), slice(FIRST, None)):
            place[rows[some]] = np.arange(len(rows))[some]
        slots = numbered.encode(self.cells)
        found = np.where(slots.row == MISSING, MISSING, place[indices[slots.row]])
        if len(strange := np.unique(indices[slots.row[found < 0]])):
            raise InputError(
                f'Column "{self.input.name}" holds the indices {listing(strange, 4)}, which its vocabulary lacks. '
                f'If one stands for unseen values, add "__OOV__": {strange[0]} to the vocabulary.'
            )
        return replace(slots, row=found)


def fit_columns(columns: list[Numbers | Values], encoded: bool | None) -> list[Fitted]:
    """A column that could be raw or encoded is taken to be as the others are, if they agree."""
    if encoded is not None:
        return [column.fit(encoded) for column in columns]
    forms = [column.forms() for column in columns]
    evident = {form for some in forms if len(some) == 1 for form in some}
    doubtful = [column.input.name for column, some in zip(columns, forms, strict=True) if len(some) == 2]
    if doubtful and len(evident) != 1:
        raise InputError(
            f"The sample's {listing(doubtful)} could hold raw values, or what the network reads. "
            "Say which, with encoded=False or encoded=True."
        )
    return [
        column.fit((evident if len(some) == 2 else some) == {"encoded"})
        for column, some in zip(columns, forms, strict=True)
    ]
