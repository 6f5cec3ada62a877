"""Which fields, and which of their values, matter together. All in log-odds."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
import torch

from deepfm_core.data.keys import Floats, Ints
from deepfm_core.errors import InputError, listing
from deepfm_core.explain import deep
from deepfm_core.explain.centring import centred_terms, mean_vectors, pair_values
from deepfm_core.explain.samples import Data, Sample, background_of, embed_levels, made_up, sample_of
from deepfm_core.model.model import Model
from deepfm_core.model.network import Embedded

VIEWS = ("raw", "centred", "whole")
MOST_VALUES = 120  # Of each field in a value table.
MOST_CELLS = 2500  # Per field pair, in the overview of `whole`.
OVERVIEW_ROWS = 60_000


@dataclass(frozen=True)
class Grid:
    """Where the rows of a sample fall among some values of two fields."""

    positions: tuple[int, int]
    levels: tuple[Ints, Ints]
    cell: Ints  # [n, slots]; one past the last cell for values that are not in the grid
    share: Floats  # [n, slots]; a row with several tags is shared among their cells

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.levels[0]), len(self.levels[1])

    def total(self, per_row: Floats | float = 1, *, shared: bool = False) -> Floats:
        """The sum of something over each cell's rows."""
        weights = (self.share if shared else self.share > 0) * np.reshape(per_row, (-1, 1))
        size = self.shape[0] * self.shape[1]
        return np.bincount(self.cell.ravel(), weights.ravel(), size + 1)[:size].reshape(self.shape).astype(float)

    def per_row(self, table: Floats) -> Floats:
        """What a table gives each row; 0 outside the grid."""
        return np.asarray((np.append(table, 0)[self.cell] * self.share).sum(1))


@dataclass(frozen=True)
class PairTable:
    """Values × values for two fields. Without a table, `rows` and `rate` are unknown."""

    view: str
    effect: pd.DataFrame  # Every cell, whether or not any row supports it.
    rows: pd.DataFrame | None
    rate: pd.DataFrame | None  # The observed share of positive rows.


def interactions(model: Model, table: Data | None = None, *, whole: bool = True) -> pd.DataFrame:
    """A row per field pair, strongest first, with the RMS of its interaction over the rows in each view.

    `whole` costs by far the most. It needs a table, and is NaN without one or if switched off.
    """
    sample = (made_up(model, 5000) if table is None else sample_of(model, table)).thinned(OVERVIEW_ROWS)
    names, pairs = model.fields, list(combinations(range(len(model.fields)), 2))
    raw, centred = _fm_strengths(model, sample)
    result = pd.DataFrame(
        [(names[f], names[g], raw[f, g], centred[f, g], np.nan) for f, g in pairs],
        columns=["field_a", "field_b", *VIEWS],
    )
    if whole and table is not None:
        background = background_of(model, table)
        result["whole"] = [whole_strength(model, sample, f, g, background) for f, g in pairs]
    order = ["whole", "centred"]
    return result.sort_values(order, ascending=False, kind="stable", ignore_index=True)


def interaction_table(
    model: Model,
    field_a: str,
    field_b: str,
    *,
    view: str = "whole",
    background: Data | None = None,
    unseen: bool = False,
    most: int = MOST_VALUES,
) -> pd.DataFrame:
    """Values of `field_a` × values of `field_b`, the `most` frequent of each.

    Cells that no row of the background supports are NaN unless `unseen` is set.
    """
    pair = pair_table(model, field_a, field_b, view, background, most=most)
    return pair.effect if unseen or pair.rows is None else pair.effect.where(pair.rows > 0)


def pair_table(
    model: Model,
    field_a: str,
    field_b: str,
    view: str,
    data: Data | None,
    *,
    most: int = MOST_VALUES,
    also: tuple[tuple[str, ...], tuple[str, ...]] = ((), ()),
    background: Embedded | None = None,
) -> PairTable:
    """As `interaction_table`, with each cell's support. `also` names values to include however rare."""
    if view not in VIEWS:
        raise InputError(f'There is no view "{view}". Choose from {listing(VIEWS)}.')
    f, g = model.schema.position(field_a), model.schema.position(field_b)
    if f == g:
        raise InputError("An interaction needs two different fields.")
    if data is None and view == "whole":
        raise InputError('The "whole" view needs rows: pass background=table, or choose view="centred".')
    sample = made_up(model, 1) if data is None else sample_of(model, data)
    a, b = model.schema.fields[f], model.schema.fields[g]
    grid = grid_of(model, sample, (f, g), (a.commonest(most, also[0]), b.commonest(most, also[1])))
    if view == "whole":
        effect = whole_effect(model, grid, sample, background or background_of(model, sample), every_cell=True)
    else:
        cells = _embed_cells(model, grid, *np.indices(grid.shape).reshape(2, -1))
        effect = pair_values(model, f, g, *cells, centred=view == "centred").double().numpy()

    def frame(values: Floats) -> pd.DataFrame:
        index, columns = (pd.Index(x.names[levels], name=x.name) for x, levels in zip((a, b), grid.levels, strict=True))
        return pd.DataFrame(values.reshape(grid.shape), index, columns)

    if data is None:
        return PairTable(view, frame(effect), None, None)
    weight = sample.weight * ~np.isnan(sample.outcome)
    rate = frame(grid.total(np.nan_to_num(sample.outcome) * weight)) / frame(grid.total(weight))
    return PairTable(view, frame(effect), frame(grid.total()).astype(int), rate)


def grid_of(model: Model, sample: Sample, positions: tuple[int, int], levels: tuple[Ints, Ints]) -> Grid:
    places, shares = [], []
    for position, chosen in zip(positions, levels, strict=True):
        place = np.full(len(model.schema.fields[position].counts), -1, np.int32)
        place[chosen] = np.arange(len(chosen))
        held, share = model.schema.levels(sample.rows, position)
        places.append(place[held])
        shares.append(share * (places[-1] >= 0))
    share = (shares[0][:, :, None] * shares[1][:, None]).reshape(len(sample), -1)
    cell = (places[0][:, :, None] * len(levels[1]) + places[1][:, None]).reshape(share.shape)
    return Grid(positions, levels, np.where(share > 0, cell, len(levels[0]) * len(levels[1])), share)


def overview_grid(model: Model, sample: Sample, f: int, g: int) -> Grid:
    """The commonest values of two fields: as many as keep the work on a pair small."""
    most, fields = MOST_VALUES, model.schema.fields
    while True:
        grid = grid_of(model, sample, (f, g), (fields[f].commonest(most), fields[g].commonest(most)))
        if np.count_nonzero(grid.total()) <= MOST_CELLS:
            return grid
        most = max(most * 2 // 3, int(MOST_CELLS**0.5))


def whole_effect(model: Model, grid: Grid, sample: Sample, background: Embedded, *, every_cell: bool) -> Floats:
    """The logit's partial dependence on two fields, less the best sum of one effect for each."""
    (f, g), weight = grid.positions, grid.total(sample.weight, shared=True)
    wanted = np.ones(grid.shape, bool) if every_cell else weight > 0
    dependence = np.zeros(grid.shape)
    if not wanted.any():
        return dependence
    left, right = _embed_cells(model, grid, *np.nonzero(wanted))
    # The FM's other terms depend on one of the two fields at most, so the fit would remove them anyway.
    values = pair_values(model, f, g, left, right, centred=True)
    if model.has_deep:
        values = values + deep.partial_dependence(model, background, {f: left, g: right})
    dependence[wanted] = values.numpy()
    # A trace of weight on the other cells settles what the rows leave open, and moves nothing else.
    weight = weight / max(weight.sum(), 1e-12) + 1e-9 * wanted / wanted.sum()
    return np.where(wanted, dependence - _additive_fit(dependence, weight), 0)


def _additive_fit(table: Floats, weight: Floats) -> Floats:
    """The weighted least-squares table of the form row effect + column effect."""
    rows = np.maximum(weight.sum(1), 1e-300)
    spread = weight / rows[:, None]
    within = table - (spread * table).sum(1, keepdims=True)
    normal = np.diag(weight.sum(0)) - weight.T @ spread
    ridge = np.diag(1e-13 * weight.sum(0) + 1e-300)  # The two effects can trade a constant.
    column = np.linalg.solve(normal + ridge, (weight * within).sum(0))
    return np.asarray((spread * (table - column)).sum(1, keepdims=True) + column)


def _embed_cells(model: Model, grid: Grid, *places: Ints) -> tuple[Embedded, Embedded]:
    left, right = (
        embed_levels(model, position, levels[place])
        for position, levels, place in zip(grid.positions, grid.levels, places, strict=True)
    )
    return left, right


def whole_strength(model: Model, sample: Sample, f: int, g: int, background: Embedded) -> float:
    """The RMS of a pair's `whole` table over the rows that hold its commonest values."""
    grid = overview_grid(model, sample, f, g)
    effect = grid.per_row(whole_effect(model, grid, sample, background, every_cell=False))
    weight = sample.weight * grid.share.any(1)
    return float(np.sqrt((effect**2) @ weight / max(weight.sum(), 1e-12)))


def _fm_strengths(model: Model, sample: Sample) -> Floats:
    """[2, m, m]: the RMS over rows of each pair's raw and centred term."""
    m = len(model.fields)
    sample, squares = (
        sample.thinned(int(np.clip(5_000_000 // m**2, 1000, OVERVIEW_ROWS))),
        torch.zeros(2, m, m),
    )
    if model.has_pairs:
        means, step = mean_vectors(model), max(200_000 // m**2, 16)
        for start in range(0, len(sample), step):
            embedded = model.network.embed(sample.rows[start : start + step])
            views = model.network.pair_terms(embedded, embedded), centred_terms(model, embedded, means)[1]
            weight = torch.as_tensor(sample.weight[start : start + step])
            squares += torch.einsum("n,vnfg->vfg", weight, torch.stack(views).square())
    return np.asarray(np.sqrt(squares.double().numpy() / max(sample.weight.sum(), 1e-12)))
