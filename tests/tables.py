"""Tables and models that several test files use."""

from functools import cache

import numpy as np
import pandas as pd
import torch

import deepfm_core as dfm
from deepfm_core.metrics import sigmoid

SMALL = {"embedding_size": 4, "hidden": (16, 8)}


def shop(rows=3000, seed=0):
    """A column of each type, with gaps. `bought` depends on all of them, and on city × plan."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "city": rng.choice(["Oslo", "Lima", "Pune", "Kyiv", "Doha"], rows),
            "plan": rng.choice(["None", "Basic", "Pro"], rows),
            "age": rng.integers(18, 80, rows).astype(float),
            "spend": rng.lognormal(3, 1, rows).round(2),
            "likes": ["|".join(rng.choice(list("abcdef"), rng.integers(1, 4), replace=False)) for _ in range(rows)],
            "joined": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 700, rows), "D"),
        }
    )
    logit = (
        1.2 * (table["city"] == "Oslo")
        + 2.0 * ((table["city"] == "Lima") & (table["plan"] == "Pro"))
        + (table["age"] - 50) / 25
        + table["spend"].clip(upper=100) / 60
        + 0.8 * table["likes"].str.contains("a")
        + 0.6 * (table["joined"].dt.day_of_week >= 5)
        - 2
    )
    table["bought"] = np.where(rng.random(rows) < sigmoid(logit), "yes", "no")
    for column in ("city", "age", "likes"):
        table.loc[rng.random(rows) < 0.03, column] = None
    return table


def options_for(kind):
    extra = {"mf": {"user": "city", "item": "plan"}, "wide-deep": {"crosses": [("city", "plan"), ("age", "city")]}}
    return {"kind": kind, "types": {"spend": "scaled"}, **SMALL, **extra.get(kind, {})}


@cache
def trained(kind="deepfm"):
    return dfm.train(shop(), "bought", **options_for(kind))


def scramble(model, seed=0):
    """Give every parameter a sizeable random value, so that a mistake in any term would show."""
    generator = torch.Generator().manual_seed(seed)
    for parameter in model.network.parameters():
        parameter.copy_(0.4 * torch.randn(parameter.shape, generator=generator))
    return model


@cache
def scrambled(kind="deepfm", projection=False):
    return scramble(dfm.train(shop(600), "bought", epochs=1, projection=projection, **options_for(kind)))


@cache
def planted(seed=0, triple=False):
    table, truth = dfm.simulate(seed=seed, triple=triple)
    return dfm.train(table, "y"), table, truth
