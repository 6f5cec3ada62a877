"""Which rows train and which are held out: decided by their content, not their order or file format."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from deepfm_core.data.cells import interpret, parse_numbers
from deepfm_core.data.fields import date_part
from deepfm_core.data.keys import Bools, Floats, Ints, keyed, split_tags
from deepfm_core.data.schema import pick
from deepfm_core.data.threads import per_column
from deepfm_core.errors import InputError

Hashes = NDArray[np.uint64]
SMALL = 40_000  # With fewer training rows than this, the last stage of training starts afresh on all of them.
MOST_VALIDATION = 100_000  # Rows. More would slow each check, and decide no better.


@dataclass(frozen=True)
class Split:
    """All that is needed to recognise the training table later, and find its held-out rows again."""

    columns: tuple[tuple[str, str, str], ...]  # Name, type and tag separator of each column read.
    holdout: float
    seed: int
    time: str | None = None
    group: str | None = None
    copies: bool = False  # The table repeats rows, and the copies of a row stay on one side.
    digest: str = ""
    test_digest: str = ""  # Of a separate test table.

    def identify(self, table: pd.DataFrame, outcome: Floats) -> Hashes:
        """A number per row that depends only on what it holds. Equal rows get equal numbers."""
        cells = pick(table, [name for name, _, _ in self.columns])
        hashes = _mix(outcome.astype(np.uint64))
        for column in per_column(lambda one: _hash_cells(cells[one[0]], *one[1:]), self.columns, len(table)):
            hashes = _mix(hashes + column)
        return hashes

    def has_copies(self, table: pd.DataFrame, outcome: Floats, hashes: Hashes) -> bool:
        """Whether rows were repeated, as by a join or oversampling, and do not merely coincide.

        Rows that coincide in their other columns often differ in outcome; copies never do.
        """
        sizes = np.unique(hashes, return_counts=True)[1]
        distinct, rate = len(sizes), outcome.mean(dtype=np.float64)
        expected = (len(hashes) - distinct) * 2 * rate * (1 - rate)
        if distinct < 100 or expected < 10 or distinct > 0.99 * len(hashes):
            return False
        both_outcomes = distinct - len(np.unique(self.identify(table, np.zeros_like(outcome))))
        return bool(both_outcomes < 0.02 * min(expected, (sizes > 1).sum()))

    def divide(self, table: pd.DataFrame, outcome: Floats, hashes: Hashes) -> tuple[Ints, Ints, Ints]:
        """Positions of the training, validation and held-out rows, each shuffled by content."""
        # Numbering the copies of a row lets them fall on both sides, as a shuffle would.
        order = np.argsort(hashes)
        copy = np.arange(len(order)) - np.searchsorted(hashes[order], hashes[order])
        seed = _mix(np.array([self.seed + 1], np.uint64))
        order = order[np.argsort(_mix(_mix(hashes[order] + seed) + copy.astype(np.uint64) * (not self.copies)))]
        if self.time or self.group:
            place = _place_by(self._ranks(table, seed)[order])
        else:
            place, positive = np.empty(len(order)), outcome[order] == 1
            for side in (positive, ~positive):  # Each outcome is split alike, however rare it is.
                place[side] = (np.arange(side.sum()) + 0.5) / side.sum()
            if self.copies:
                first = np.append(True, np.diff(hashes[order]) != 0)
                place = place[first][first.cumsum() - 1]
        held = place > 1 - self.holdout
        kept = len(order) - held.sum()
        share = 0.2 if kept < SMALL else min(0.1, 40 / kept**0.5, MOST_VALIDATION / kept)  # Decides when to stop.
        valid = ~held & (place > (1 - self.holdout) * (1 - share))
        if self.holdout and not held.any() and (name := self.time or self.group):
            raise InputError(f'"{name}" has too few different values to split by. Choose another column.')
        if not valid.any():
            valid = _every_tenth(~held)
        return order[~held & ~valid], order[valid], order[held]

    def _ranks(self, table: pd.DataFrame, seed: Hashes) -> NDArray[Any]:
        """Per row, what orders the split: the time, or a random number for its group."""
        name = self.time or self.group or ""
        cells = pick(table, [name])[name]
        if self.group:
            blank, ranks = keyed(cells).codes < 0, _mix(_hash_cells(cells, "category", "") + seed)
        else:
            cells = interpret(cells)
            times = parse_numbers(date_part(cells, "elapsed") if cells.dtype.kind == "M" else cells)
            blank = np.isnan(times)
        if blank.any():
            what = "a value" if self.group else "a date or number"
            raise InputError(
                f'To split by "{name}", every row needs {what} in it; {blank.sum():,} lack one. '
                "Fill them in, or split another way."
            )
        return ranks if self.group else times


def digest(hashes: Hashes) -> str:
    return hashlib.sha256(np.sort(hashes).astype("<u8").tobytes()).hexdigest()


def _place_by(ranks: NDArray[Any]) -> Floats:
    """From 0 to 1 by rank; rows of one rank share a place, so that they stay together."""
    _, group, sizes = np.unique(ranks, return_inverse=True, return_counts=True)
    places = (sizes.cumsum() - sizes / 2) / len(ranks)
    if len(sizes) > 1:  # Neither side is left empty, however few ranks there are.
        places[0], places[-1] = 0, 1
    return np.asarray(places[group])


def _every_tenth(among: Bools) -> Bools:
    return np.asarray(among & (among.cumsum() % 10 == 2))


def _hash_cells(cells: "pd.Series[Any]", kind: str, separator: str) -> Hashes:
    if kind == "date":
        x = np.floor(parse_numbers(date_part(cells, "elapsed")))
    elif kind in ("number", "scaled"):
        # Single precision: formats disagree about a number's last digits.
        with np.errstate(over="ignore"):
            x = parse_numbers(cells).astype(np.float32).astype(np.float64)
    else:
        column = keyed(cells)
        words, cell = split_tags(column, separator) if kind == "tags" else (column, None)
        hashes = pd.util.hash_array(words.keys.to_numpy(zero_copy_only=False), categorize=False)
        if cell is not None:
            tags, hashes = hashes[words.codes], np.zeros(len(column.keys), np.uint64)
            np.add.at(hashes, cell, tags)
        return column.per_row(hashes, 0)
    return np.where(np.isnan(x), np.uint64(1), (x + 0.0).view(np.uint64))


def _mix(x: Hashes) -> Hashes:
    """Scramble 64-bit numbers (the SplitMix64 finaliser). Model files depend on it staying as it is."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))
