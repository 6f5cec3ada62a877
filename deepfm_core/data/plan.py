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
from deepfm_core.errors import InputError
from deepfm_core.options import share_out
from deepfm_core.settings import Setup


@dataclass(frozen=True)
class Plan:
    target: Target
    columns: tuple[Column, ...]
    labelled: int
    unlabelled: int
    rate: float  # The share of labelled rows that are positive.

    @property
    def used(self) -> list[Column]:
        return [column for column in self.columns if column.used]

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
                    f'"{column.name}" is left out: it {column.reason}. Keep it only if it is known before the outcome.'
                )
        ranked = sorted(self.used, key=lambda column: -column.alone)
        if len(ranked) > 1 and ranked[0].alone >= max(0.78, ranked[1].alone + 0.1):
            notes.append(
                f'"{ranked[0].name}" dominates: AUC {ranked[0].alone:.2f} by itself, against '
                f"{ranked[1].alone:.2f} for the next column. Check that it is known before the outcome."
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
    columns = []
    for name, values in cells.items():
        if name in dropped:
            columns.append(Column(name, types.get(name, "category"), "dropped by you", used=False))
        elif name != label:
            values = values if labelled.all() else values[labelled]
            column = infer_column(name, values, outcome[labelled], types.get(name))
            if name in types:
                _check_readable(column, values)
            if name in keep and not column.used:
                column = replace(column, used=True, reason=f"kept by you; {column.reason}", note="")
            elif name in aside and name not in keep:
                column = replace(column, used=False, reason=aside[name], note="")
            columns.append(column)
    rate = float(np.average(outcome[labelled], weights=target.weights(table.loc[labelled])))
    return Plan(target, tuple(columns), int(labelled.sum()), int((~labelled).sum()), rate)


def _check_readable(column: Column, cells: "pd.Series[Any]") -> None:
    if column.type in ("number", "scaled", "date"):
        read = parse_times(cells) if column.type == "date" else parse_numbers(cells)
        if pd.notna(read).sum() <= cells.notna().sum() / 2:
            noun = "dates" if column.type == "date" else "numbers"
            raise InputError(
                f'"{column.name}" cannot have type {column.type}: most of its values are not {noun} '
                f"({', '.join(column.examples)}). Make it a category."
            )
