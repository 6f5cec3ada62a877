import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from tables import SMALL, planted, scramble, scrambled, shop

import deepfm_core as dfm
from deepfm_core.settings import KINDS


@pytest.mark.parametrize("kind", KINDS)
def test_shares_add_up_overall_and_by_field(kind):
    model, table = scrambled(kind), shop(400, seed=1)
    result, scores = dfm.branches(model, table), model.score(table)
    centred = scores - scores.mean()
    np.testing.assert_allclose(result.terms[["linear", "pairwise", "deep"]].sum(axis=1), centred["logit"], atol=1e-4)
    assert sum(result.shares.values()) == pytest.approx(1)
    assert result.shares["deep"] == pytest.approx(scores["deep"].cov(scores["logit"]) / scores["logit"].var(), abs=1e-4)
    np.testing.assert_allclose(result.by_field.sum(), list(result.shares.values()), atol=1e-4)
    if kind != "dnn":
        without = roc_auc_score(table["bought"] == "yes", (scores["logit"] - scores["deep"]).round(4))
        assert result.switched_off["auc"]["deep"] == pytest.approx(without, abs=2e-3)


def test_orders_match_a_full_analysis_of_variance():
    table = dfm.simulate(2000, sizes=(3, 3, 3, 3))[0]
    model = scramble(dfm.train(table, "y", epochs=1, **SMALL))
    model.network.embedding *= 4
    grid = table.drop(columns="y").drop_duplicates().sort_values(model.columns)
    deep = model.score(grid)["deep"].to_numpy().reshape(3, 3, 3, 3)
    power = np.abs(np.fft.fftn(deep)) ** 2  # A wave's order is the number of fields along which it varies.
    by_order = np.bincount((np.indices(deep.shape) > 0).sum(0).ravel(), power.ravel())[1:]
    expected = np.array([by_order[0], by_order[1], by_order[2:].sum()]) / by_order.sum()
    np.testing.assert_allclose(list(dfm.deep_orders(model, grid).shares.values()), expected, atol=0.04)


def test_higher_order_shows_only_where_it_was_planted():
    plain, triple = (dfm.deep_orders(*planted(0, triple)[:2]).higher_of_logit for triple in (False, True))
    assert plain < 0.02
    assert triple > 0.05
