"""The source libraries, a table to train them on, and the checks that every importer must pass."""

import copy
import importlib
import os
import re
import sys
import types
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import deepfm_core as dfm
from deepfm_core.model.storage import from_bytes, to_bytes

QUIET = pytest.mark.filterwarnings("ignore::deepfm_core.errors.DataWarning")
GENRES = ["Drama", "Comedy", "Sci-Fi", "Film Noir", "War", "Music"]


def need(name):
    # This stands in for DeepCTR-Torch's update check, which asks the network on import.
    sys.modules.setdefault("deepctr_torch.utils", types.SimpleNamespace(check_version=lambda version: None))
    if os.environ.get("CI"):
        return importlib.import_module(name)
    return pytest.importorskip(name, reason=f"{name} is not installed; .ci/importers installs it and runs these")


def example(title):
    """The code of one section of the docs, after that of the introduction."""
    intro, *sections = (Path(__file__).parents[2] / "docs/importing.md").read_text("utf-8").split("\n## ")
    [section] = [text for text in sections if text.startswith(title)]
    return "\n".join(re.findall(r"```python\n(.*?)```", intro + section, re.DOTALL))


def make_table(rows=900):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "city": rng.choice(["Köln", "Oslo", "Lima", "NA", "007"], rows),
            "age": rng.integers(18, 80, rows),
            "genres": ["|".join(rng.choice(GENRES, rng.integers(5), replace=False)) for _ in range(rows)],
            "user": rng.integers(1, 300, rows),
            "price": rng.lognormal(3, 1, rows).round(2),
            "favourite": rng.choice(GENRES, rows),
        }
    )
    logit = 2.0 * ((table["city"] == "Oslo") == (table["favourite"] == "War")) + table["age"] / 30 - 3
    return table.assign(y=(rng.random(rows) < 1 / (1 + np.exp(-logit))).astype(int))


def teach(net, predict, y):
    optimizer = torch.optim.Adam(net.parameters(), 0.02)
    for _ in range(15):
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy(predict().flatten(), torch.tensor(y.to_numpy()).float()).backward()
        optimizer.step()
    return net.eval()


def assert_matches(model, table, probability):
    """After saving and loading, the model gives the source's logits."""
    probability = torch.as_tensor(probability).detach().flatten().double()
    logits = from_bytes(to_bytes(model), "imported").score(table)["logit"].to_numpy()
    exact = (probability < 0.99).numpy()  # Closer to 1, a float32 probability no longer tells the logit.
    assert exact.mean() > 0.5
    assert logits.std() > 0.1
    np.testing.assert_allclose(logits[exact], probability.logit()[exact], atol=1e-4, rtol=0)
    np.testing.assert_allclose(1 / (1 + np.exp(-logits)), probability, atol=1e-5, rtol=0)


def assert_left_alone(net, importing):
    net.train()
    next(net.children()).eval()
    modes, state = [module.training for module in net.modules()], copy.deepcopy(net.state_dict())
    random = torch.get_rng_state()
    model = importing()
    for parameter in model.network.parameters():
        parameter.zero_()
    assert [module.training for module in net.modules()] == modes
    assert all(torch.equal(tensor, state[name]) for name, tensor in net.state_dict().items())
    assert all(parameter.requires_grad for parameter in net.parameters())
    assert torch.equal(torch.get_rng_state(), random)


def assert_explained(model, table):
    """Every explanation answers, and those with a known sum have it."""
    logits, row = model.score(table)["logit"].to_numpy(), table[:1]
    assert model.training is None
    assert dfm.evaluate(model, table).auc > 0.55
    for background in (table, None):
        shapley = dfm.attribute(model, table[:5], background=background)
        np.testing.assert_allclose(shapley.values.sum(axis=1) + shapley.baseline, logits[:5], atol=1e-4)
        assert len(dfm.importance(model, background)) == len(model.columns)
        assert np.isfinite(dfm.interactions(model, background)[["raw", "centred"]].to_numpy()).all()
    assert sum(dfm.branches(model, table).shares.values()) == pytest.approx(1, abs=1e-4)
    assert dfm.terms_of(model, row)["value"].sum() == pytest.approx(logits[0], abs=1e-4)
    assert set(dfm.findings(model, table)) >= {"effect", "observed"}
    dfm.deep_orders(model, table)
    dfm.fewest_changes(model, row, table, threshold=0.5, alter=model.columns)
    for field, other in zip(model.fields, np.roll(model.fields, 1), strict=True):
        assert np.isfinite(dfm.effects(model, field, background=table)["effect"]).all()
        assert dfm.sweep(model, row, field)["probability"].between(0, 1).all()
        vectors = dfm.embeddings(model, field)
        assert np.isfinite(vectors.to_numpy(float)).all()
        assert vectors["rows"].min() > 0
        dfm.embedding_map(model, field)
        dfm.neighbours(model, field, vectors.index[0])
        for view in ("raw", "centred", "whole"):
            assert dfm.interaction_table(model, field, str(other), view=view, background=table).notna().any(axis=None)
