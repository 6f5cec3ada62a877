"""`train`: from a table to a model."""

import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import torch

from deepfm_core.data.keys import Floats
from deepfm_core.data.plan import Plan, make_plan
from deepfm_core.data.prepare import Prepared, prepare
from deepfm_core.data.schema import pick
from deepfm_core.errors import DataWarning, InputError
from deepfm_core.metrics import auc_influence, log_loss_influence, log_odds
from deepfm_core.model.loop import Progress, fit
from deepfm_core.model.model import Model, Quality, Training, Words
from deepfm_core.model.network import Architecture, Network
from deepfm_core.options import share_out
from deepfm_core.settings import KINDS, Settings, Setup

AUTOMATIC_CROSSES = 6  # Wide & Deep with no crosses named gets every pair of this many fields.


def train(
    table: pd.DataFrame,
    label: str,
    *,
    test: pd.DataFrame | None = None,
    progress: Callable[[Progress], object] | None = None,
    cancel: threading.Event | None = None,
    most_parameters: int | None = None,
    **options: Any,
) -> Model:
    """Train a model of the `label` column from the others. `options` are those of `Setup` and `Settings`.

    A `test` table takes the place of held-out rows. Setting `cancel` ends the run with `Cancelled`.
    A `DataWarning` names a suspect column, or says that the model is no better than the base rate.
    """
    setup, settings = read_options(options)
    plan = make_plan(table, label, setup)
    data = prepare(table, plan, setup, settings, test).for_kind(settings)
    model = train_prepared(data, plan, settings, progress, cancel, most_parameters)
    assert model.training
    for note in model.training.cautions:
        warnings.warn(note, DataWarning, stacklevel=2)
    return model


def read_options(options: dict[str, Any]) -> tuple[Setup, Settings]:
    for_setup, for_settings = share_out(options, Setup, Settings)
    return Setup(**for_setup), Settings(**for_settings)


def recipe(model: Model, table: pd.DataFrame) -> tuple[str, dict[str, Any]]:
    """The label and options that train this model again: on its own table, with the same split."""
    target, training = model.target, model.training
    if target is None:
        raise InputError("This model does not know its label column. Import it with label=.")
    types = model.schema.column_types()
    options: dict[str, Any] = {
        "positive": target.positive,
        "threshold": target.threshold,
        "weight": target.weight,
    }
    if training:
        split = training.split
        types |= {name: kind for name, kind, _ in split.columns if name not in training.left_out}
        options |= vars(training.settings) | {
            "time": split.time,
            "group": split.group,
            "holdout": split.holdout,
        }
    used = {cells.name for cells in pick(table, [target.column, *types]).values()}
    drop = [str(name) for name in table.columns if name not in used]
    return target.column, options | {"types": types, "keep": tuple(types), "drop": drop}


def prepare_again(model: Model, table: pd.DataFrame) -> tuple[Prepared, Plan, Settings]:
    if model.training is None:
        raise InputError("An imported model cannot be retrained here: its training settings are not known.")
    label, options = recipe(model, table)
    setup, settings = read_options(options)
    plan = make_plan(table, label, setup)
    return prepare(table, plan, setup, settings).for_kind(settings), plan, settings


def stages(count: int, progress: Callable[[Progress], object] | None) -> list[Callable[[Progress], object] | None]:
    """Callbacks for `count` runs in a row, which report to `progress` as one."""
    started = time.monotonic()

    def report(stage: int, state: Progress) -> None:
        assert progress
        fraction = (stage + state.fraction) / count
        left = (time.monotonic() - started) * (1 - fraction) / max(fraction, 1e-3)
        progress(replace(state, fraction=fraction, seconds_left=left))

    return [partial(report, stage) if progress else None for stage in range(count)]


def train_prepared(
    data: Prepared,
    plan: Plan,
    settings: Settings,
    progress: Callable[[Progress], object] | None = None,
    cancel: threading.Event | None = None,
    most_parameters: int | None = None,
) -> Model:
    network = _build(data, plan, settings, most_parameters)
    history, valid_logits = fit(network, data, settings, progress, cancel)
    model = Model(network, plan.target, words=Words.of(plan.target))
    rate = data.rate(data.seen)
    validation = measure(data.outcome[data.valid], valid_logits, data.weight[data.valid], rate)
    held_out = None
    if len(data.held):
        logits = model.logits(data.rows[data.held])
        held_out = measure(data.outcome[data.held], logits, data.weight[data.held], rate)
    left_out = {column.name: column.reason for column in plan.columns if not column.used}
    identifiers = tuple(column.name for column in plan.used if column.identifier)
    training = Training(
        settings, data.split, len(data.seen), rate, history, validation, held_out,
        left_out, tuple(plan.warnings()), identifiers,
    )  # fmt: skip
    return replace(model, training=training)


def measure(outcome: Floats, logits: Floats, weight: Floats, rate: float) -> Quality:
    area, pull = auc_influence(outcome, logits, weight)
    # With a handful of positives the pulls can all be alike; chance alone gives at least this error.
    error = max(float(np.sqrt((pull**2).sum())), 0.25 / max(min(outcome.sum(), (1 - outcome).sum()), 1))
    loss, base = (log_loss_influence(outcome, z, weight)[0] for z in (logits, log_odds(rate)))
    return Quality(len(outcome), area, float(error), loss, base)


def _build(data: Prepared, plan: Plan, settings: Settings, most_parameters: int | None) -> Network:
    kind, schema = KINDS[settings.kind], data.schema
    size = settings.embedding_size if kind.pairs or kind.deep else 0
    table_size = int(schema.offsets[-1]) * (1 + size * (len(schema.fields) if kind.pairs == "field-aware" else 1))
    hidden = settings.hidden if kind.deep else ()
    total = table_size + sum(a * b for a, b in zip((len(schema.fields) * size, *hidden), hidden, strict=False))
    if most_parameters and total > most_parameters:
        raise InputError(
            f"This model would have {total:,} parameters, and the limit here is {most_parameters:,}. "
            "Choose a smaller network, leave out a column of IDs, or train with the `deepfm` command."
        )
    crosses = crossed_fields(data, plan, settings)
    architecture = Architecture(size, kind.pairs, hidden, settings.activation, settings.projection, crosses)
    network = Network(schema, architecture)
    if not crosses:
        return network
    rows = data.rows[data.seen]
    ids = [torch.as_tensor(rows.index[:, start]) for start in np.cumsum([0, *rows.widths[:-1]])]
    keys = torch.cat([network.cross_key(ids[a], ids[b]).unique() for a, b in crosses]).sort().values
    network = Network(schema, replace(architecture, cross_cells=len(keys)))
    network.cross_keys.copy_(keys)
    return network


def crossed_fields(data: Prepared, plan: Plan, settings: Settings) -> tuple[tuple[int, int], ...]:
    fields = data.schema.fields
    able = [i for i, field in enumerate(fields) if field.type in ("category", "number")]
    if settings.kind == "wide-deep" and not settings.crosses:
        alone = {column.name: column.alone for column in plan.used}
        best = sorted(able, key=lambda i: -alone[fields[i].column])[:AUTOMATIC_CROSSES]
        return tuple(combinations(sorted(best), 2))
    pairs = {tuple(sorted(map(data.schema.position, pair))) for pair in settings.crosses}
    for position in {position for pair in pairs for position in pair} - set(able):
        raise InputError(f'"{fields[position].name}" cannot be crossed: only categories and numbers can.')
    return tuple((a, b) for a, b in sorted(pairs) if a != b)
