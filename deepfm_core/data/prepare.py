"""From a table and its plan to encoded rows, split for training."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from deepfm_core.data.cells import interpret
from deepfm_core.data.fields import Field
from deepfm_core.data.fitting import fit_fields
from deepfm_core.data.inference import Column
from deepfm_core.data.keys import Floats, Ints
from deepfm_core.data.plan import Plan
from deepfm_core.data.schema import Rows, Schema, match_names, pick
from deepfm_core.data.split import Hashes, Split, digest
from deepfm_core.data.target import Target
from deepfm_core.data.threads import per_column
from deepfm_core.errors import InputError, listing
from deepfm_core.settings import KINDS, Settings, Setup

FEWEST_ROWS = 20


@dataclass(frozen=True)
class Prepared:
    """The labelled rows of a table, and of the test table if there is one, ready to train on."""

    schema: Schema
    split: Split
    rows: Rows
    outcome: Floats
    weight: Floats
    train: Ints  # Positions in `rows`, in shuffled order.
    valid: Ints
    held: Ints
    table: pd.DataFrame  # The cells behind `rows`.

    @property
    def seen(self) -> Ints:
        """The rows that the finished model has learned from."""
        return np.append(self.train, self.valid)

    def rate(self, positions: Ints) -> float:
        """The share of these rows that are positive, by weight."""
        return float(np.average(self.outcome[positions], weights=self.weight[positions]))

    def for_kind(self, settings: Settings) -> "Prepared":
        """The same rows, with the fields that this kind reads, each entering the terms that it has."""
        kind, names = KINDS[settings.kind], list(self.schema.columns)
        chosen = names
        if settings.kind == "mf":
            asked = [name for name in (settings.user, settings.item) if name]
            chosen = list(match_names(names, asked).values()) if asked else names
            if len(set(chosen)) != 2:
                raise InputError(f"Kind mf needs a user column and an item column, from {listing(names, 20)}.")
        kept = {i: field for i, field in enumerate(self.schema.fields) if field.column in chosen}
        schema = Schema(
            tuple(replace(f, linear=kind.linear, pairs=bool(kind.pairs), deep=kind.deep) for f in kept.values())
        )
        rows = self.rows
        if len(kept) < len(self.schema.fields):
            rows = schema.join((self.schema.slots(rows, i) for i in kept), len(rows))
        return replace(self, schema=schema, rows=rows)


def labelled_rows(table: pd.DataFrame, target: Target) -> tuple[pd.DataFrame, Floats]:
    outcome = target.outcomes(table)
    known = ~np.isnan(outcome)
    return (table, outcome) if known.all() else (table.loc[known], outcome[known])


def prepare(
    table: pd.DataFrame, plan: Plan, setup: Setup, settings: Settings, test: pd.DataFrame | None = None
) -> Prepared:
    if not plan.used:
        reasons = "; ".join(f'"{column.name}": {column.reason}' for column in plan.columns[:8])
        raise InputError(
            f"No column is left to learn from ({reasons or 'the label is the only one'}). "
            "Add columns that describe each row, or keep one that was left out."
        )
    table, outcome = labelled_rows(table, plan.target)
    if len(table) < FEWEST_ROWS:
        raise InputError(f"Training needs at least {FEWEST_ROWS} labelled rows; the table has {len(table)}.")
    split = _describe_split(table, plan, setup, settings.seed, held_out=test is None)
    hashes = split.identify(table, outcome)
    split = replace(split, copies=split.has_copies(table, outcome, hashes), digest=digest(hashes))
    train, valid, held = split.divide(table, outcome, hashes)
    weight = plan.target.weights(table)
    if len(np.unique(outcome[train][weight[train] > 0])) < 2:
        raise InputError("The rows left for training all have one outcome. Add rows, or split another way.")
    if test is not None:
        test, test_outcome = labelled_rows(test, plan.target)
        test_hashes = split.identify(test, test_outcome)
        _check_apart(hashes, test_hashes)
        split = replace(split, test_digest=digest(test_hashes))
        held = len(table) + np.arange(len(test))
        outcome, weight = np.append(outcome, test_outcome), np.append(weight, plan.target.weights(test))
        names = [column.name for column in plan.used]
        table = pd.concat([pd.DataFrame(pick(part, names)) for part in (table, test)], ignore_index=True)
    del hashes
    taught = np.full(len(table), np.nan, np.float32)  # Only training rows' outcomes may shape the fields.
    taught[train] = outcome[train]
    schema = _fit_schema(table, np.sort(np.append(train, valid)), taught, plan, settings)
    return Prepared(schema, split, schema.encode(table), outcome, weight, train, valid, held, table)


def _describe_split(table: pd.DataFrame, plan: Plan, setup: Setup, seed: int, *, held_out: bool) -> Split:
    columns = {column.name: (column.name, column.type, column.separator) for column in plan.used}
    for name, kind in ((plan.target.weight, "number"), (setup.group, "category"), (setup.time, "")):
        if name is not None:
            cells = pick(table, [name])[name]
            kind = kind or ("date" if interpret(cells).dtype.kind == "M" else "number")
            columns.setdefault(str(cells.name), (str(cells.name), kind, ""))
    in_order = tuple(sorted(columns.values(), key=lambda column: column[0].casefold()))
    return Split(in_order, setup.holdout if held_out else 0, seed, setup.time, setup.group)


def _check_apart(train: Hashes, test: Hashes) -> None:
    """Refuse a test table that shares more rows with the training table than chance explains."""
    if not len(test):
        raise InputError("The test table has no labelled rows.")
    seen, copies = np.unique(train, return_counts=True)
    by_chance = copies[copies > 1].sum() / len(train)
    shared = np.isin(test, seen).mean()
    noise = 4 * np.sqrt(by_chance * (1 - by_chance) / len(test)) + 0.02
    if shared > by_chance + noise or digest(train) == digest(test):
        raise InputError(
            f"{shared:.0%} of the test table's rows are also in the training table, so it cannot measure "
            "quality. Remove them, or train without a test table."
        )


def _fit_schema(table: pd.DataFrame, seen: Ints, outcome: Floats, plan: Plan, settings: Settings) -> Schema:
    cells = pick(table, [column.name for column in plan.used])

    def fit(column: Column) -> list[Field]:
        values = cells[column.name] if len(seen) == len(table) else cells[column.name].iloc[seen]
        return fit_fields(
            column.name, values, column.type,
            separator=column.separator, bins=settings.bins, min_count=settings.min_count, outcome=outcome[seen],
        )  # fmt: skip

    return Schema(tuple(field for fields in per_column(fit, plan.used, len(seen)) for field in fields))
