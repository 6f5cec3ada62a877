"""Value pairs worth stating: large in the model, and borne out by the rows."""

import threading
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from deepfm_core.data.keys import Floats
from deepfm_core.explain.evaluation import evaluate
from deepfm_core.explain.interactions import OVERVIEW_ROWS, grid_of, interactions, overview_grid, whole_effect
from deepfm_core.explain.samples import Data, Sample, background_of, sample_of
from deepfm_core.metrics import sigmoid
from deepfm_core.model.loop import Progress
from deepfm_core.model.model import Model
from deepfm_core.model.training import prepare_again, stages, train_prepared

COLUMNS = ["field_a", "value_a", "field_b", "value_b", "effect", "rows", "observed", "expected"]
SMALLEST_EFFECT = 0.1  # Log-odds.
FEWEST_ROWS = 30


def findings(model: Model, table: pd.DataFrame, *, pairs: int = 5) -> pd.DataFrame:
    """The value pairs that stand out most, among the strongest `pairs` of fields. It may be empty.

    `effect` is the `whole` interaction in log-odds. `observed` is the pair's share of positive rows, and
    `expected` is what the model would give them without the interaction.
    """
    evaluation, sample = evaluate(model, table), sample_of(model, table)
    strongest = interactions(model, sample).head(pairs if evaluation.beats_base_rate else 0)
    return find(model, sample, evaluation.sample, list(zip(strongest["field_a"], strongest["field_b"], strict=True)))


def find(model: Model, sample: Sample, check: Sample, pairs: list[tuple[str, str]]) -> pd.DataFrame:
    """Findings among these pairs of fields. A pair must first improve the fit on the `check` rows."""
    background, found = background_of(model, sample), []
    sample = sample[np.flatnonzero(~np.isnan(sample.outcome))].thinned(10 * OVERVIEW_ROWS)
    check = check.thinned(OVERVIEW_ROWS)
    logits, check_logits = model.logits(sample.rows), model.logits(check.rows)
    for names in pairs:
        f, g = map(model.schema.position, names)
        grid = overview_grid(model, sample, f, g)
        effect = whole_effect(model, grid, sample, background, every_cell=False)
        part = grid_of(model, check, (f, g), grid.levels).per_row(effect)
        chance = sigmoid(check_logits - part)
        pull = check.weight * part
        if pull @ (check.outcome - chance) <= 2.5 * np.sqrt(pull**2 @ (chance * (1 - chance))):
            continue
        chance = sigmoid(logits - grid.per_row(effect))
        weight, rows = np.maximum(grid.total(sample.weight), 1e-12), grid.total()
        observed, expected = (grid.total(sample.weight * x) / weight for x in (sample.outcome, chance))
        error = np.sqrt(grid.total(sample.weight**2 * chance * (1 - chance))) / weight
        z = np.sign(effect) * (observed - expected) / np.maximum(error, 1e-12)
        # The more cells are searched, the larger a deviation chance alone will produce.
        bar = max(3, np.sqrt(2 * np.log(np.count_nonzero(rows) + 1)))
        clear = (z > bar) & (np.abs(effect) >= SMALLEST_EFFECT) & (rows >= FEWEST_ROWS)
        a, b = (model.schema.fields[p].names[levels] for p, levels in zip((f, g), grid.levels, strict=True))
        found += [
            (
                names[0],
                a[i],
                names[1],
                b[j],
                effect[i, j],
                int(rows[i, j]),
                observed[i, j],
                expected[i, j],
                z[i, j],
            )
            for i, j in np.argwhere(clear)
        ]
    table = pd.DataFrame(found, columns=[*COLUMNS, "z"])
    return table.sort_values("z", ascending=False, ignore_index=True)[COLUMNS]


def stability(
    model: Model,
    table: pd.DataFrame,
    found: pd.DataFrame,
    *,
    seeds: int = 3,
    progress: Callable[[Progress], object] | None = None,
    cancel: threading.Event | None = None,
) -> pd.DataFrame:
    """`found`, with in how many of `seeds` retrainings each finding is `repeated`, and whether it `holds`.

    It is repeated if it keeps its sign and at least half its size, and holds if that is so every time.
    """
    data, plan, settings = prepare_again(model, table)
    repeated = np.zeros(len(found), int)
    for run, report in enumerate(stages(seeds, progress), 1):
        other = train_prepared(data, plan, replace(settings, seed=(settings.seed + run) % 2**32), report, cancel)
        repeated += _effects(other, table, found) / found["effect"].to_numpy(float) >= 0.5
    return found.assign(repeated=repeated, holds=repeated == seeds)


def _effects(model: Model, data: Data, found: pd.DataFrame) -> Floats:
    sample = sample_of(model, data).thinned(10 * OVERVIEW_ROWS)
    background, effects = background_of(model, sample), np.zeros(len(found))
    for names, members in found.reset_index().groupby(["field_a", "field_b"]):
        f, g = (model.schema.position(str(name)) for name in names)
        grid = overview_grid(model, sample, f, g)
        a, b = (model.schema.fields[p].names[levels] for p, levels in zip((f, g), grid.levels, strict=True))
        effect = pd.DataFrame(whole_effect(model, grid, sample, background, every_cell=False), a, b).stack()
        cells = pd.MultiIndex.from_frame(members[["value_a", "value_b"]])
        effects[members.index] = effect.reindex(cells, fill_value=0).to_numpy()
    return effects
