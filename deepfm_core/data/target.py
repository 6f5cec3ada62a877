"""The outcome: which values of the label column count as yes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from deepfm_core.data.cells import parse_numbers
from deepfm_core.data.keys import Floats, key_of, keyed
from deepfm_core.data.schema import pick
from deepfm_core.errors import InputError, listing
from deepfm_core.settings import Setup

_YES = ("1", "yes", "true", "y", "t")
_NO = ("0", "no", "false", "n", "f", "-1")
_UNKNOWN = ("na", "n/a", "#n/a", "nan", "null", "?", "-", "\\n")


@dataclass(frozen=True)
class Target:
    column: str
    positive: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()
    threshold: float | None = None
    weight: str | None = None  # The column of row weights.

    @property
    def condition(self) -> str:
        """What counts as positive: `= Yes`, or `≥ 4`."""
        return f"= {' or '.join(self.positive)}" if self.threshold is None else f"≥ {self.threshold:g}"

    def outcomes(self, table: pd.DataFrame) -> Floats:
        """1 or 0 per row; NaN where the row has no label."""
        cells = pick(table, [self.column])[self.column]
        if self.threshold is not None:
            x = parse_numbers(cells)
            return np.where(np.isnan(x), np.nan, x >= self.threshold).astype(np.float32)
        meaning = dict.fromkeys(_UNKNOWN, np.nan)
        meaning |= {_fold(value): 0.0 for value in self.negative}
        meaning |= {_fold(value): 1.0 for value in self.positive}
        column = keyed(cells)
        keys = column.keys.to_pylist()
        if strange := [key for key in keys if _fold(key) not in meaning]:
            raise InputError(
                f'Label "{self.column}" has values that the model was not trained on: {listing(strange)}. '
                f"It knows {listing(self.positive + self.negative)}."
            )
        return column.per_row(np.array([meaning[_fold(key)] for key in keys], np.float32), meaning.get("", np.nan))

    def weights(self, table: pd.DataFrame) -> Floats:
        """Row weights; all 1 if the model was trained without."""
        if self.weight is None:
            return np.ones(len(table), np.float32)
        weights = parse_numbers(pick(table, [self.weight])[self.weight])
        bad = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
        if len(bad) or not weights.any():
            where = f"; row {bad[0] + 1:,} does not" if len(bad) else ", and some must be above 0"
            raise InputError(f'Weight column "{self.weight}" must hold a number of 0 or more{where}.')
        return (weights / np.median(weights[weights > 0])).astype(np.float32)


def label_values(cells: "pd.Series[Any]") -> dict[str, int]:
    """A label's values with their rows, under the commonest spelling of each: Yes, YES and 1 are one."""
    column = keyed(cells)
    spelling: dict[str, str] = {}
    values: dict[str, int] = {}
    for count, key in sorted(zip(-column.counts(), column.keys.to_pylist(), strict=True)):
        name = spelling.setdefault(_fold(key), key)
        values[name] = values.get(name, 0) - int(count)
    labelled = {name: count for name, count in values.items() if _fold(name) not in _UNKNOWN}
    # In a column of "EU" and "NA", "NA" is a value. Beside "yes", or beside two others, it is a gap.
    gaps = len(labelled) > 1 or any(_fold(name) in ("1", "0") for name in labelled)
    return labelled if gaps else values


def fit_target(name: str, cells: "pd.Series[Any]", setup: Setup, weight: str | None) -> Target:
    values = label_values(cells)
    if len(values) == 1 and (keyed(cells).codes < 0).any():
        if [_fold(key_of(value)) for value in setup.positive] == list(map(_fold, values)):
            return Target(name, tuple(values), ("",), weight=weight)
        raise InputError(
            f'Label "{name}" is {listing(values)} or blank. If a blank means no, name {listing(values)} as the '
            "positive value. Otherwise, training needs rows of both outcomes."
        )
    if len(values) < 2:
        holds = f"only the value {listing(values)}" if values else "no values"
        raise InputError(f'Label "{name}" has {holds}. Training needs rows of both outcomes.')
    if setup.threshold is not None:
        numbers = parse_numbers(pd.Series(list(values)))
        if text := [value for value, number in zip(values, numbers, strict=True) if np.isnan(number)]:
            raise InputError(f'A threshold needs numbers, but label "{name}" holds {listing(text)}.')
        if len(set(numbers >= setup.threshold)) < 2:
            raise InputError(
                f'Label "{name}" runs from {numbers.min():g} to {numbers.max():g}, so a threshold of '
                f"{setup.threshold:g} leaves one outcome. Choose one inside that range."
            )
        return Target(name, threshold=float(setup.threshold), weight=weight)
    known = {_fold(value): value for value in values}
    if setup.positive:
        asked = [key_of(value) for value in setup.positive]
        if absent := [value for value in asked if _fold(value) not in known]:
            raise InputError(f'Label "{name}" never is {listing(absent)}. It has {listing(values)}.')
        positive = list(dict.fromkeys(known[_fold(value)] for value in asked))
    elif len(values) > 2:
        raise InputError(
            f'Label "{name}" has {len(values):,} values ({listing(sorted(values))}). '
            "Say which count as positive, or give a threshold."
        )
    else:
        positive = [known.get("1") or min(values, key=lambda v: (_fold(v) == "0", values[v], v))]
    negative = tuple(value for value in values if value not in positive)
    if not negative:
        raise InputError(f'Every value of label "{name}" is positive. Leave at least one out.')
    return Target(name, tuple(positive), negative, weight=weight)


def _fold(key: str) -> str:
    # A full stop after a label is punctuation: some published test files have one on every line.
    key = key.casefold().removesuffix(".").removeprefix("+")
    return "1" if key in _YES else "0" if key in _NO[:-1] else key
