"""One case, varied: the formula's terms, a sweep of one field, and the fewest changes that cross a line."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
import torch

from deepfm_core.data.fields import FIRST
from deepfm_core.data.keys import Bools, Ints
from deepfm_core.data.schema import Rows
from deepfm_core.errors import InputError, listing
from deepfm_core.explain.deep import membership
from deepfm_core.explain.samples import Data, Sample, describe, embed_levels, mixed, sample_of
from deepfm_core.metrics import sigmoid
from deepfm_core.model.model import Model
from deepfm_core.model.network import Embedded

MOST_CHANGES = 3
MOST_ROWS = 100_000


@dataclass(frozen=True)
class Change:
    """One way across the threshold."""

    values: dict[str, str]  # The new value of each changed column.
    probability: float
    rows: int  # How many rows of the table hold these values together.


def terms_of(model: Model, row: pd.DataFrame | Rows) -> pd.DataFrame:
    """Every term of the formula for one row: `term`, `part`, and `value` in log-odds. They sum to its logit."""
    network, case = model.network, _embed_one(model, row)
    terms, labels = network.terms(case), [model.label(name) for name in model.fields]
    parts = [("Bias", "bias", float(terms.bias))]
    parts += [(labels[f], "linear", float(case.weights[0, f])) for f in network.in_linear.tolist()]
    pairs, exists = network.pair_terms(case, case)[0].tolist(), network.pair_factors() != 0
    exists[network.cross_fields[:, 0], network.cross_fields[:, 1]] = True
    parts += [(f"{labels[f]} × {labels[g]}", "pairwise", pairs[f][g]) for f, g in exists.triu(1).nonzero().tolist()]
    if model.has_deep:
        parts.append(("DNN", "deep", float(terms.deep)))
    return pd.DataFrame(parts, columns=["term", "part", "value"])


def sweep(model: Model, row: pd.DataFrame | Rows, field: str, *, most: int = 40) -> pd.DataFrame:
    """The row's `probability` with one field set to each of its common values; `current` marks its own."""
    position, rows = model.schema.position(field), model.encode(row)
    one, case = model.schema.fields[position], _embed_one(model, rows)
    own = model.schema.levels(rows, position)[0][0]
    levels = one.commonest(most, tuple(one.names[own]))
    values = Embedded(*(part[:, None] for part in embed_levels(model, position, levels)))
    logit = model.network.terms(mixed(torch.arange(len(model.fields)) == position, values, case)).logit
    columns = {"probability": sigmoid(logit.numpy()), "rows": one.support[levels]}
    current = np.isin(levels, own) & (len(own) == 1)
    return pd.DataFrame(columns | {"current": current}, pd.Index(one.names[levels], name=one.name))


def fewest_changes(
    model: Model,
    row: pd.DataFrame | Rows,
    table: Data,
    *,
    threshold: float,
    alter: Sequence[str],
    most: int = 5,
) -> list[Change]:
    """The ways to put a row on the other side of a probability by changing the fewest columns, up to three.

    Only `alter` may change. The new values must occur together in a row of the table, and each must also
    occur with every value that stays. The best-supported ways come first; there may be none.
    """
    if unknown := [name for name in alter if name not in model.columns]:
        raise InputError(f"The model has no column {listing(unknown)}. It has {listing(model.columns, 20)}.")
    rows, sample = model.encode(row), sample_of(model, table).thinned(MOST_ROWS)
    case = _embed_one(model, rows)
    above = sigmoid(float(model.network.terms(case).logit)) >= threshold
    codes, same, named = zip(*(_compare(model, sample, rows, name) for name in model.columns), strict=True)
    columns = [model.columns.index(name) for name in dict.fromkeys(alter)]
    # A value that stays restricts the others only if the table has seen it at all.
    goes_with = {
        (c, other): np.bincount(codes[c], same[other]).astype(bool)[codes[c]]
        for c in columns for other in range(len(codes)) if other != c and same[other].any()
    }  # fmt: skip
    floor = max(field.floor for field in model.schema.fields)
    for size in range(1, MOST_CHANGES + 1):
        found = []
        for changed in combinations(columns, size):
            allowed = [~same[c] & named[c] for c in changed]
            allowed += [seen for (c, other), seen in goes_with.items() if c in changed and other not in changed]
            donors = np.flatnonzero(np.logical_and.reduce(allowed))
            combined = np.ravel_multi_index([codes[c][donors] for c in changed], [len(sample)] * size)
            _, first, counts = np.unique(combined, return_index=True, return_counts=True)
            common = np.argsort(-counts, kind="stable")[: min((counts >= floor).sum(), 5000)]
            donors, counts = donors[first[common]], counts[common]
            if len(donors):
                chosen = membership(model)[list(changed)].sum(0) > 0
                trial = mixed(chosen, model.network.embed(sample.rows[donors]), case)
                chance = sigmoid(model.network.terms(trial).logit.numpy())
                crossing = np.flatnonzero((chance >= threshold) != above)[:most]
                found += [(int(counts[i]), float(chance[i]), donors[i], changed) for i in crossing]
        if found:
            best = sorted(found, key=lambda way: -way[0])[:most]
            words = describe(model, sample.rows[[donor for _, _, donor, _ in best]])
            return [
                Change({model.columns[c]: str(words.iloc[i, c]) for c in changed}, chance, count)
                for i, (count, chance, _, changed) in enumerate(best)
            ]
    return []


def _compare(model: Model, sample: Sample, case: Rows, column: str) -> tuple[Ints, Bools, Bools]:
    """Per row: a code for its value in a column, whether the case has it too, and whether it has a name."""
    prints, named = np.zeros(len(sample) + 1), np.ones(len(sample), bool)
    for position in model.schema.columns[column]:
        field = model.schema.fields[position]
        marks = np.random.default_rng(position).integers(2**40, size=len(field.counts))
        (levels, share), (own, own_share) = (model.schema.levels(rows, position) for rows in (sample.rows, case))
        prints += np.append((marks[levels] * (share > 0)).sum(1), (marks[own] * (own_share > 0)).sum())
        named &= (((levels >= FIRST) & (field.support[levels] >= field.floor)) | (share == 0)).all(1)
    return pd.factorize(prints[:-1])[0], prints[:-1] == prints[-1], named


def _embed_one(model: Model, row: pd.DataFrame | Rows) -> Embedded:
    if len(row) != 1:
        raise InputError(f"Give a table of one row, such as table.iloc[[0]]; this one has {len(row):,}.")
    return model.network.embed(model.encode(row))
