import math
import threading
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from tables import SMALL, scramble, scrambled, shop, trained

import deepfm_core as dfm
from deepfm_core.settings import KINDS


def worth(model, row, background, masks):
    """The mean logit when the columns of each mask are the row's, and the rest the background's."""
    mixed = [
        background.assign(**{name: row[name] for name, on in zip(model.columns, mask, strict=True) if on})
        for mask in masks
    ]
    return model.score(pd.concat(mixed))["logit"].to_numpy().reshape(len(masks), -1).mean(1)


def brute_force(model, row, background):
    p = len(model.columns)
    masks = list(product((0, 1), repeat=p))
    value = dict(zip(masks, worth(model, row, background, masks), strict=True))
    return [
        sum(
            (value[(*mask[:i], 1, *mask[i + 1 :])] - value[mask]) / (p * math.comb(p - 1, sum(mask)))
            for mask in masks
            if not mask[i]
        )
        for i in range(p)
    ]


@pytest.mark.parametrize(("kind", "projection"), [*((kind, False) for kind in KINDS), ("deepfm", True)])
def test_shapley_values_match_brute_force(kind, projection):
    model, rows, background = scrambled(kind, projection), shop(2, seed=1), shop(9, seed=2)
    result = dfm.attribute(model, rows, background=background)
    assert result.exact
    np.testing.assert_allclose(
        result.values, [brute_force(model, row, background) for _, row in rows.iterrows()], atol=1e-4
    )
    scores, base = model.score(rows), model.score(background)
    assert result.baseline == pytest.approx(base["logit"].mean(), abs=1e-5)
    np.testing.assert_allclose(result.values.sum(axis=1), scores["logit"] - result.baseline, atol=1e-4)
    np.testing.assert_allclose(result.deep.sum(axis=1), scores["deep"] - base["deep"].mean(), atol=1e-4)


def test_shapley_values_match_captums_exact_method():
    from captum.attr import ShapleyValues

    table = shop(400)[["city", "plan", "age", "likes", "bought"]]
    model, row, background = scramble(dfm.train(table, "bought", epochs=1, **SMALL)), table.iloc[0], table.iloc[1:6]
    method = ShapleyValues(lambda masks: torch.tensor(worth(model, row, background, masks.tolist())))
    expected = method.attribute(torch.ones(1, 4), baselines=0.0)
    np.testing.assert_allclose(dfm.attribute(model, table.head(1), background=background).values, expected, atol=1e-4)


def test_past_twelve_columns_the_dnn_is_sampled_with_honest_errors(monkeypatch):
    table = dfm.simulate(500, sizes=(4,) * 13)[0]
    model, rows, background = scramble(dfm.train(table, "y", epochs=1, **SMALL)), table.head(6), table.tail(20)
    sampled = dfm.attribute(model, rows, background=background)
    monkeypatch.setattr("deepfm_core.explain.attribution.EXACT_UP_TO", 13)
    exact = dfm.attribute(model, rows, background=background)
    assert (sampled.exact, exact.exact) == (False, True)
    assert sampled.gap.abs().max() < 1e-4
    assert 0.6 < np.sqrt((((sampled.values - exact.values) / sampled.errors) ** 2).mean(axis=None)) < 1.5


def test_integrated_gradients_converge_and_agree_on_an_fm():
    rows, background = shop(3, seed=1), shop(9, seed=2)
    deep = dfm.attribute(scrambled(), rows, background=background, method="integrated-gradients")
    assert not deep.exact
    assert 0 < deep.gap.abs().max() < 0.03
    fm = dfm.attribute(scrambled("fm"), rows, background=background, method="integrated-gradients")
    np.testing.assert_allclose(fm.values.iloc[0], brute_force(scrambled("fm"), rows.iloc[0], background), atol=1e-4)


def test_captum_in_another_thread_disturbs_nothing():
    model, table, stop, runs = trained(), shop(500), threading.Event(), []
    scores, again = model.score(table), dfm.train(table, "bought", epochs=2).score(table)

    def explain():
        while not stop.is_set() or not runs:
            runs.append(dfm.attribute(model, table.head(1), background=table, method="integrated-gradients"))

    thread = threading.Thread(target=explain)
    thread.start()
    try:
        while thread.is_alive() and len(runs) < 3:
            assert model.score(table).equals(scores)
        assert dfm.train(table, "bought", epochs=2).score(table).equals(again)
    finally:
        stop.set()
        thread.join()
    assert len(runs) >= 3


def test_importance_follows_what_was_planted():
    table = shop().assign(noise=np.random.default_rng(1).choice(list("xyz"), 3000))
    ranked = dfm.importance(dfm.train(table, "bought", **SMALL), table)
    assert set(ranked.index[:2]) == {"age", "city"}
    assert ranked.index[-1] == "noise"
