"""Why a row scored as it did: Shapley values per column, and Integrated Gradients as a second opinion."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from deepfm_core.data.schema import Rows
from deepfm_core.errors import InputError
from deepfm_core.explain import deep
from deepfm_core.explain.samples import Data, background_of, made_up, sample_of
from deepfm_core.metrics import sigmoid
from deepfm_core.model.model import Model
from deepfm_core.model.network import Embedded

EXACT_UP_TO = 12  # Columns. The DNN's part costs 2^columns passes per background row.
WALKS = 6  # Per background row, where the DNN's part is sampled.
METHODS = ("shapley", "integrated-gradients")


@dataclass(frozen=True)
class Attribution:
    """Rows × columns, in log-odds. A row's `values` sum to its logit less `baseline`, but for `gap`."""

    values: pd.DataFrame
    fm: pd.DataFrame  # The part of `values` that comes from the linear and pair terms,
    deep: pd.DataFrame  # and the part from the DNN.
    errors: pd.DataFrame  # Standard errors from sampling; 0 where there was none.
    baseline: float  # The mean logit of the background rows.
    logit: "pd.Series[float]"
    exact: bool  # For the background that was used.
    method: str

    @property
    def probability(self) -> "pd.Series[float]":
        return pd.Series(sigmoid(self.logit), self.logit.index)

    @property
    def gap(self) -> "pd.Series[float]":
        """What the values fail to add up to: the convergence error of Integrated Gradients."""
        return self.values.sum(axis=1) - (self.logit - self.baseline)

    def _repr_html_(self) -> str:
        how = f"{'Exact' if self.exact else 'Estimated'} log-odds, from a baseline of {self.baseline:.3f}"
        return f"<p>{how}</p>{self.values.round(3).to_html(max_rows=20)}"


def attribute(
    model: Model,
    rows: pd.DataFrame | Rows,
    *,
    background: Data | Embedded | None = None,
    method: str = "shapley",
    walks: int | None = None,
) -> Attribution:
    """Split each row's logit among its columns, against the background rows.

    Shapley values are exact up to 12 columns. Past that, or if `walks` is given, the DNN's part is sampled.
    """
    if method not in METHODS:
        raise InputError(f'There is no method "{method}". Choose shapley or integrated-gradients.')
    if not len(rows):
        raise InputError("There are no rows to explain.")
    network, base = model.network, background_of(model, background)
    embedded = network.embed(model.encode(rows))
    # The FM is a polynomial of degree two, for which both methods give these same values.
    fm = torch.cat([_fm_part(model, embedded.take(i), base) for i in torch.arange(len(rows)).split(8)])
    y_deep, errors = torch.zeros_like(fm), torch.zeros_like(fm)
    exact = not model.has_deep or (method == "shapley" and fm.shape[1] <= EXACT_UP_TO and not walks)
    if model.has_deep:
        theirs = deep.column_sums(model, base)
        for i in range(len(rows)):
            row = embedded.take(slice(i, i + 1))
            if method != "shapley":
                y_deep[i] = _integrate(model, row, base)
            elif exact:
                y_deep[i] = _enumerate(model, theirs.sum(1), deep.column_sums(model, row) - theirs)
            else:
                steps = deep.column_sums(model, row) - theirs
                y_deep[i], errors[i] = _sample(model, theirs.sum(1), steps, walks or WALKS)
    index = rows.index if isinstance(rows, pd.DataFrame) else None

    def frame(values: Tensor) -> pd.DataFrame:
        return pd.DataFrame(values.double().numpy(), index, model.columns)

    logit = pd.Series(network.terms(embedded).logit.double().numpy(), index)
    baseline = float(network.terms(base).logit.mean())
    return Attribution(frame(fm + y_deep), frame(fm), frame(y_deep), frame(errors), baseline, logit, exact, method)


def importance(model: Model, table: Data | None = None) -> pd.DataFrame:
    """Per column, strongest first: the mean size of its Shapley values in log-odds, and its share."""
    base = background_of(model, table)
    sample = made_up(model, 400) if table is None else sample_of(model, table)
    sample = sample.thinned(int(np.clip(2000 // len(model.columns), 40, 300)))
    values = attribute(model, sample.rows, background=base, walks=1).values
    sizes = pd.Series(np.average(values.abs(), axis=0, weights=sample.weight + 1e-9), model.columns)
    result = pd.DataFrame({"importance": sizes, "share": sizes / max(sizes.sum(), 1e-12)})
    return result.sort_values("importance", ascending=False, kind="stable").rename_axis("field")


def _fm_part(model: Model, rows: Embedded, base: Embedded) -> Tensor:
    """[n, columns]. Each pair term is a game of two: a field gains its mean over the partner's two states."""
    values = rows.weights - base.weights.mean(0)
    if model.has_pairs:
        network = model.network
        # Products are linear in each side, so the background's mean stands in for its rows.
        mean = base.vectors.mean(0).expand_as(rows.vectors)
        both = network.products(rows.vectors, rows.vectors) - network.products(base.vectors, base.vectors).mean(0)
        one = network.products(rows.vectors, mean)
        for a, b in network.architecture.crosses:
            for f, g in ((a, b), (b, a)):
                both[:, f, g] += network.crossed(rows.ids[:, f], rows.ids[:, g])
                both[:, f, g] -= network.crossed(base.ids[:, f], base.ids[:, g]).mean()
                one[:, f, g] += network.crossed(rows.ids[:, f, None], base.ids[:, g]).mean(1)
        values = values + (both + one - one.mT).sum(2) / 2
    return values @ deep.membership(model).T


@cache
def _coalitions(players: int) -> tuple[Tensor, Tensor]:
    """Every coalition as a 0/1 row, and the weight of its worth in each player's Shapley value."""
    members = (torch.arange(2**players)[:, None] >> torch.arange(players)) & 1
    by_others = torch.tensor([1 / (players * math.comb(players - 1, size)) for size in range(players)])
    others = members.sum(1, keepdim=True) - members
    return members.float(), by_others[others].double() * (2 * members - 1)


def _enumerate(model: Model, start: Tensor, steps: Tensor) -> Tensor:
    members, weights = _coalitions(steps.shape[1])
    # With the start as one more step, a single product gives every coalition's first layer.
    members = torch.cat([members, torch.ones(len(members), 1)], 1)
    steps = torch.cat([steps, (start + model.network.layer_biases[0])[:, None]], 1)
    pieces = steps.split(max(deep.PIECE // 2 // len(members), 1))
    worth = torch.cat([model.network.deep_from(members @ piece) for piece in pieces]).mean(0)
    return (worth.double() @ weights).float()


def _sample(model: Model, start: Tensor, steps: Tensor, walks: int) -> tuple[Tensor, Tensor]:
    generator = torch.Generator().manual_seed(0)
    estimates = torch.stack([deep.walk(model, start, steps, generator) for _ in range(walks)])
    # Only the order of the steps is random; the background is a given.
    variance = estimates.var(0).mean(0) if walks > 1 else torch.full(steps.shape[1:2], torch.nan)
    return estimates.mean((0, 1)), (variance / (walks * len(start))).sqrt()


def _integrate(model: Model, row: Embedded, base: Embedded) -> Tensor:
    # Plain IntegratedGradients adds no hooks, so other threads can go on using the network.
    from captum.attr import IntegratedGradients

    def forward(vectors: Tensor) -> Tensor:
        return deep.output(model, deep.field_sums(model, row._replace(vectors=vectors)).sum(1))

    inputs = row.vectors.expand_as(base.vectors).clone().requires_grad_()
    values: Tensor = IntegratedGradients(forward).attribute(inputs, base.vectors, n_steps=32)
    return deep.membership(model) @ values.detach().sum(2).mean(0).float()
