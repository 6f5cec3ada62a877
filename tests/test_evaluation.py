import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference
from tables import SMALL, options_for, shop, trained

import deepfm_core as dfm
from deepfm_core import metrics

MEASURES = (metrics.auc_influence, metrics.precision_influence, metrics.log_loss_influence)


def draw(rng, rows):
    score = rng.normal(size=rows).round(1)
    return (
        np.append([0.0, 1.0], rng.random(rows - 2) < metrics.sigmoid(score[2:] - 1)),
        score,
        rng.uniform(0.5, 3, rows),
    )


@given(st.integers(0, 10**6), st.integers(3, 200))
def test_metrics_match_scikit_learn(seed, rows):
    y, score, weight = draw(np.random.default_rng(seed), rows)
    expected = [
        reference.roc_auc_score(y, score, sample_weight=weight),
        reference.average_precision_score(y, score, sample_weight=weight),
        reference.log_loss(y, metrics.sigmoid(score), sample_weight=weight),
    ]
    np.testing.assert_allclose([measure(y, score, weight)[0] for measure in MEASURES], expected)


@pytest.mark.parametrize("measure", MEASURES)
def test_standard_errors_match_the_spread_over_fresh_samples(measure):
    rng = np.random.default_rng(0)
    values, pulls = zip(*(measure(*draw(rng, 1500)) for _ in range(400)), strict=True)
    assert np.mean([np.sqrt((pull**2).sum()) for pull in pulls]) == pytest.approx(np.std(values), rel=0.12)


def test_curves_confusion_and_slices_match_scikit_learn():
    model, table = trained(), shop(2000, seed=5)
    result, chance, y = dfm.evaluate(model, table), model.score(table)["probability"], table["bought"] == "yes"
    counts = result.confusion(0.3)
    assert [counts.passes, counts.false_alarms, counts.misses, counts.hits] == reference.confusion_matrix(
        y, chance >= 0.3
    ).ravel().tolist()
    point = result.curves().iloc[40]
    flagged = chance >= point["threshold"] - 1e-12
    assert point["precision"] == pytest.approx(reference.precision_score(y, flagged))
    assert point["recall"] == pytest.approx(reference.recall_score(y, flagged))
    slices, pro = result.slices(model, "plan"), table["plan"] == "Pro"
    assert slices["auc"]["Pro"] == pytest.approx(reference.roc_auc_score(y[pro], chance[pro]))
    assert slices["auc"].is_monotonic_increasing
    groups = result.calibration()
    assert np.average(groups["observed"], weights=groups["rows"]) == pytest.approx(y.mean())


@pytest.mark.parametrize("form", ["shuffled", "csv", "european", "parquet", "jsonl"])
def test_a_copy_of_the_table_gives_the_same_model_and_held_out_figures(form, tmp_path):
    copy, path = shop().sample(frac=1, random_state=1), tmp_path / f"t.{form.replace('european', 'csv')}"
    if form != "shuffled":
        {
            "csv": lambda: copy.to_csv(path, index=False),
            "european": lambda: copy.to_csv(path, index=False, sep=";", decimal=",", date_format="%d.%m.%Y"),
            "parquet": lambda: copy.astype({"spend": "float32"}).to_parquet(path, index=False),
            "jsonl": lambda: copy.to_json(path, orient="records", lines=True, date_format="iso"),
        }[form]()
        copy = dfm.read_table(path)
    held_out, result = trained().training.held_out, dfm.evaluate(trained(), copy)
    assert (result.scope, result.rows) == ("held-out", 600)
    assert result.auc == pytest.approx(held_out.auc)
    assert dfm.train(copy, "bought", **options_for("deepfm")).training.held_out == held_out


def test_no_other_table_is_called_held_out():
    for table in (pd.concat([shop(), shop(5, seed=9)]), shop().iloc[1:], shop(seed=9)):
        result = dfm.evaluate(trained(), table)
        assert (result.held_out, result.rows) == (False, len(table))
        assert "training rows may be among them" in result.basis
    assert dfm.evaluate(dfm.train(shop(), "bought", holdout=0, epochs=1), shop()).scope == "training"


def test_identical_rows_fall_on_both_sides():
    table = pd.DataFrame({"x": list("aabb") * 500, "y": [0, 1] * 1000})
    held = table.iloc[dfm.evaluate(dfm.train(table, "y", epochs=1), table).sample.source]
    assert held.value_counts().between(70, 130).tolist() == [True] * 4


def test_splits_by_time_and_by_group():
    table = shop().assign(customer=np.arange(3000) // 6)
    for option, column in (("time", "joined"), ("group", "customer")):
        model = dfm.train(table, "bought", epochs=1, **{option: column})
        held = table.index.isin(dfm.evaluate(model, table).sample.source)
        assert held.mean() == pytest.approx(0.2, abs=0.02)
        assert set(table[column][held]).isdisjoint(table[column][~held])
        assert (
            ("customer" not in model.columns)
            if option == "group"
            else table[column][held].min() > table[column][~held].max()
        )


def test_a_separate_test_table():
    table, test = shop(), shop(800, seed=7)
    model = dfm.train(table, "bought", test=test, **SMALL)
    assert model.training.rows == len(table)
    result = dfm.evaluate(model, test[::-1])
    assert (result.scope, result.auc) == ("test", pytest.approx(model.training.held_out.auc))
    assert dfm.evaluate(model, table).scope == "training"
    with pytest.raises(dfm.InputError, match="also in the training table"):
        dfm.train(table, "bought", test=pd.concat([test, table.head(400)]))


@pytest.mark.parametrize("repeated", ["all", "positives"])
def test_copies_of_a_row_stay_on_one_side(repeated):
    table = shop(800)
    table = pd.concat([table, *[table if repeated == "all" else table.query("bought == 'yes'")] * 2])
    model = dfm.train(table, "bought", epochs=1)
    held = np.isin(np.arange(len(table)), dfm.evaluate(model, table).sample.source)
    assert held.mean() == pytest.approx(0.2, abs=0.01)
    assert set(table.index[held]).isdisjoint(table.index[~held])
