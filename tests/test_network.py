"""Every kind against its formula, written out with loops."""

from itertools import combinations

import numpy as np
import pytest
from tables import scrambled, shop

import deepfm_core as dfm
from deepfm_core.settings import KINDS

VARIANTS = [(kind, False) for kind in KINDS] + [("deepfm", True), ("deep-fwfm", True), ("ffm", True)]


def by_the_book(model, rows, i):
    p = {name: tensor.double().numpy() for name, tensor in model.network.state_dict().items()}
    kind, schema, m = KINDS[model.training.settings.kind], model.schema, len(model.fields)
    w, e, first = [], [], []
    for f in range(m):
        slots = schema.slots(rows, f)
        held = (
            [(row + schema.offsets[f], x) for row, x in zip(slots.row[i], slots.value[i], strict=True)]
            if slots.value is not None
            else [(slots.row[i, 0] + schema.offsets[f], 1)]
        )
        w.append(sum(p["weight"][row] * x for row, x in held) * p.get("field_scale", np.ones(m))[f])
        e.append(sum(p["embedding"][row] * x for row, x in held).reshape(m if kind.pairs == "field-aware" else 1, -1))
        first.append(int(held[0][0]))
    pairwise = 0.0
    for f, g in combinations(range(m), 2) if kind.pairs else ():
        a, b = (e[f][g], e[g][f]) if kind.pairs == "field-aware" else (e[f][0], e[g][0])
        pairwise += (p["pair_scale"][f, g] if kind.pairs == "weighted" else 1) * np.sum(
            p.get("dimension_scale", 1) * a * b
        )
    crosses = dict(zip(model.network.cross_keys.tolist(), p["cross_weight"], strict=True))
    for f, g in model.network.architecture.crosses:
        pairwise += crosses.get(first[f] * len(p["weight"]) + first[g], 0)
    deep = 0.0
    if kind.deep:
        x = np.concatenate([vectors.mean(0) for vectors in e])
        for layer in range(3):
            x = p[f"layer_weights.{layer}"] @ (np.maximum(x, 0) if layer else x) + p[f"layer_biases.{layer}"]
        deep = x.item()
    return [p["bias"].item(), sum(w) if kind.linear else 0, pairwise, deep]


@pytest.mark.parametrize(("kind", "projection"), VARIANTS)
def test_kind_follows_its_formula_sums_and_reloads(kind, projection, tmp_path):
    model, table = scrambled(kind, projection), shop(25, seed=1)
    scores, rows = model.score(table), model.encode(table)
    terms = scores[["bias", "linear", "pairwise", "deep"]]
    np.testing.assert_allclose(terms, [by_the_book(model, rows, i) for i in range(len(table))], atol=2e-5)
    np.testing.assert_allclose(terms.sum(axis=1), scores["logit"], atol=1e-5)
    np.testing.assert_allclose(scores["probability"], 1 / (1 + np.exp(-scores["logit"])))
    assert terms["pairwise"].any() == model.has_pairs
    assert dfm.terms_of(model, table.iloc[[3]])["value"].sum() == pytest.approx(scores["logit"][3], abs=1e-5)
    model.save(tmp_path / "m.deepfm")
    assert dfm.load(tmp_path / "m.deepfm").score(table).equals(scores)


def test_projection_shows_in_the_heatmap():
    model = scrambled("deepfm", projection=True)
    city, plan = (dfm.embeddings(model, name).filter(regex=r"^v\d") for name in ("city", "plan"))
    expected = (city * model.network.dimension_scale.numpy()) @ plan.T
    np.testing.assert_allclose(dfm.interaction_table(model, "city", "plan", view="raw"), expected, atol=1e-6)


def test_a_row_scores_the_same_in_any_company():
    model, table = scrambled(), shop(40, seed=2)
    alone = [model.score(table.iloc[[i]])["logit"].item() for i in range(len(table))]
    np.testing.assert_allclose(alone, model.score(table)["logit"], atol=1e-5)
    assert model.score(table.iloc[:0]).shape == (0, 6)
