"""Tables that break other tools."""

import numpy as np
import pandas as pd
import pytest
from tables import SMALL, shop

import deepfm_core as dfm


def test_numbers_of_any_size():
    rng = np.random.default_rng(0)
    x = 10 ** rng.uniform(-3, 9, 3000)
    table = pd.DataFrame({"x": x, "y": rng.random(3000) < np.where(x > 1, 0.8, 0.2), "z": x[::-1]})
    table.loc[:20, ["x", "z"]] = [np.inf, -np.inf]
    model = dfm.train(table, "y", types={"z": "scaled"}, **SMALL)
    assert np.isfinite(model.score(table)).all(axis=None)
    assert dfm.evaluate(model, table).auc > 0.7


def test_odd_column_names():
    names = {"city": "home.city", "plan": "the plan ", "age": "年齢", "spend": "probability", "likes": 7}
    table = shop().rename(columns=names)
    model = dfm.train(table, "bought", **SMALL)
    assert dfm.evaluate(model, table).auc > 0.7
    assert list(dfm.attribute(model, table.head(1)).values)[:3] == ["home.city", "the plan ", "年齢"]


def test_many_distinct_ids():
    rng = np.random.default_rng(0)
    users = rng.integers(10**18, 2 * 10**18, 60_000)[rng.integers(60_000, size=150_000)]
    table = pd.DataFrame({"user_id": users, "slot": rng.integers(2, size=len(users))})
    table["y"] = rng.random(len(users)) < 0.2 + 0.4 * table["slot"]
    model = dfm.train(table, "y", epochs=1, **SMALL)
    assert set(model.schema.fields[0].values) <= set(map(str, users))
    assert model.identifiers == ["user_id"]
    assert dfm.evaluate(model, table).auc > 0.68


def test_weights_undo_downsampling():
    table = shop(20_000)
    kept = table[(table["bought"] == "yes") | (np.arange(len(table)) % 5 == 0)]
    kept = kept.assign(w=np.where(kept["bought"] == "yes", 1, 5))
    model = dfm.train(kept, "bought", weight="w", **SMALL)
    assert "w" not in model.columns
    assert model.score(table)["probability"].mean() == pytest.approx((table["bought"] == "yes").mean(), abs=0.03)


def test_the_users_table_is_left_as_it_was():
    table = shop(200).set_axis(np.arange(200)[::-1] // 2)
    before = table.copy()
    scores = dfm.train(table, "bought", **SMALL).score(table)
    pd.testing.assert_frame_equal(table, before)
    assert scores.index.equals(table.index)
