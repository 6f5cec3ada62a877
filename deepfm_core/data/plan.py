"""The plan for a table: its outcome, and a verdict on every other column."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from deepfm_core.data.cells import parse_numbers, parse_times
from deepfm_core.data.inference import Column, infer_column
from deepfm_core.data.schema import pick
from deepfm_core.data.target import Target, fit_target
from deepfm_core.data.threads import per_column
from deepfm_core.errors import InputError
from deepfm_core.options import share_out
from deepfm_core.settings import Setup

_GROUP_ADVICE = (
    "If its rows are snapshots of one person or thing, split by that group; "
    "otherwise held-out quality overstates how the model does on new ones."
)


@dataclass(frozen=True)
class Plan:
    target: Target
    columns: tuple[Column, ...]
    labelled: int
    unlabelled: int
    rate: float  # The share of labelled rows that are positive.
    grouped: bool

    @property
    def used(self) -> list[Column]:
        return [column for column in self.columns if column.used]

    @property
    def balance(self) -> str:
        share = f"{self.rate:.1%} of {self.labelled:,} rows{', by weight,' if self.target.weight else ''}"
        return f"{share} have {self.target.column} {self.target.condition}."

    def table(self) -> pd.DataFrame:
        """A row per column: whether it is used, as what, and why."""
        return pd.DataFrame(
            [(c.name, c.used, c.type, c.reason, ", ".join(c.examples)) for c in self.columns],
            columns=["column", "used", "type", "reason", "examples"],
        )

    def warnings(self) -> list[str]:
        """What deserves a look before the model is trusted."""
        notes = []
        for column in self.columns:
            if column.note == "leak":
                notes.append(
                    f'"{column.name}" is left out: it {column.reason}. '
                    + (_GROUP_ADVICE if column.identifier else "Keep it only if it is known before the outcome.")
                )
        ranked = sorted(self.used, key=lambda column: -column.alone)
        # Up to three columns can stand out together, and must not hide each other.
        gaps = [n for n in range(1, min(len(ranked), 4)) if ranked[n - 1].alone >= max(0.78, ranked[n].alone + 0.1)]
        for place, column in enumerate(ranked):
            if column.identifier and place == 0 and column.alone >= 0.85 and not self.grouped:
                notes.append(f'"{column.name}" reaches AUC {column.alone:.2f} by itself. {_GROUP_ADVICE}')
            elif place < max(gaps, default=0) or (column.alone >= 0.9 and len(ranked) > 1):
                notes.append(
                    f'"{column.name}" dominates: AUC {column.alone:.2f} by itself. Check that it is known '
                    "before the outcome."
                )
        if self.unlabelled:
            notes.append(f"Rows without a label, set aside: {self.unlabelled:,}.")
        return notes

    def _repr_html_(self) -> str:
        return self.table().to_html(index=False)


def plan(table: pd.DataFrame, label: str, **setup: Any) -> Plan:
    """How `train` would read this table. Takes the options of `Setup`."""
    return make_plan(table, label, Setup(**share_out(setup, Setup)[0]))


def make_plan(table: pd.DataFrame, label: str, setup: Setup) -> Plan:
    def named(names: Iterable[str | None]) -> list[str]:
        """The table's own spelling of these columns."""
        wanted = [name for name in names if name is not None]
        found = pick(table, wanted)
        return [str(found[name].name) for name in wanted]

    [label] = named([label])
    if table.empty:
        raise InputError("The table has no rows.")
    cells = pick(table, map(str, table.columns))
    target = fit_target(label, cells[label], setup, next(iter(named([setup.weight])), None))
    outcome = target.outcomes(table)
    labelled = ~np.isnan(outcome)
    types = dict(zip(named(name for name, _ in setup.types), (kind for _, kind in setup.types), strict=True))
    keep = named(setup.keep)
    # Held-out groups are new by construction, so their column could only mislead.
    aside = dict.fromkeys(named([setup.group]), "groups the rows for the split")
    aside |= dict.fromkeys(named([setup.weight]), "holds the row weights")
    dropped = named(setup.drop)

    def judge(name: str) -> Column:
        if name in dropped:
            return Column(name, types.get(name, "category"), "dropped by you", used=False)
        values = cells[name] if labelled.all() else cells[name][labelled]
        column = infer_column(name, values, outcome[labelled], types.get(name))
        if name in types:
            _check_readable(column, values)
        if name in keep and not column.used:
            return replace(column, used=True, reason=f"kept by you; {column.reason}", note="")
        if name in aside and name not in keep:
            return replace(column, used=False, reason=aside[name], note="")
        return column

    columns = tuple(per_column(judge, [name for name in cells if name != label or name in dropped], len(table)))
    rate = float(np.average(outcome[labelled], weights=target.weights(table.loc[labelled])))
    return Plan(target, columns, int(labelled.sum()), int((~labelled).sum()), rate, bool(setup.group))


def _check_readable(column: Column, cells: "pd.Series[Any]") -> None:
    if column.type in ("number", "scaled", "date"):
        read = parse_times(cells) if column.type == "date" else parse_numbers(cells)
        if pd.notna(read).sum() <= cells.notna().sum() / 2:
            noun = "dates" if column.type == "date" else "numbers"
            raise InputError(
                f'"{column.name}" cannot have type {column.type}: most of its values are not {noun} '
                f"({', '.join(column.examples)}). Make it a category."
            )
