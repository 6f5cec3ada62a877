import numpy as np
import pandas as pd
import pytest
from tables import SMALL, shop, trained

import deepfm_core as dfm
from deepfm_core.demos import DEMOS
from deepfm_core.explain import sentences
from deepfm_core.explain.comparison import Comparison
from deepfm_core.metrics import sigmoid
from deepfm_core.model.training import recipe


def test_every_kind_is_judged_on_the_same_rows(tmp_path):
    table = shop(8000)
    result = dfm.compare(table, "bought", kinds=["lr", "mf", "deepfm"], user="city", item="plan", **SMALL)
    evaluations = {kind: dfm.evaluate(model, table) for kind, model in result.models.items()}
    assert len({tuple(one.sample.source) for one in evaluations.values()}) == 1
    assert result.quality["auc"].drop("boosted-trees").to_dict() == pytest.approx(
        {k: one.auc for k, one in evaluations.items()}
    )
    assert result.quality["auc"]["boosted-trees"] > 0.7
    assert result.table()["verdict"]["mf"] == "worse"
    result.save(tmp_path)
    pd.testing.assert_frame_equal(Comparison.load(tmp_path).table(), result.table(), atol=1e-5)


def test_equally_good_models_show_no_clear_difference():
    rng = np.random.default_rng(0)
    u, v = rng.integers(20, size=(2, 4000))
    table = pd.DataFrame({"u": u, "v": v}).map("v{}".format)
    table["y"] = rng.random(4000) < sigmoid(rng.normal(size=20)[u] + rng.normal(size=20)[v])
    result = dfm.compare(table, "y", kinds=["lr", "fm"], boosted=False)
    assert result.table("fm")["verdict"]["lr"] == "no clear difference"


def test_an_fm_scores_new_pairs_where_crosses_cannot():
    rng = np.random.default_rng(0)
    user, item = rng.integers(150, size=(2, 20_000))
    taste = np.sign(rng.normal(size=(2, 150)))
    table = pd.DataFrame(
        {"user_id": user, "item_id": item, "y": rng.random(len(user)) < sigmoid(2 * taste[0, user] * taste[1, item])}
    )
    result = dfm.compare(table, "y", kinds=["fm", "wide-deep"], boosted=False, hidden=(1,))
    held = table.index.isin(dfm.evaluate(result.models["fm"], table).sample.source)
    assert result.new_rows == (~np.isin(user[held] * 150 + item[held], user[~held] * 150 + item[~held])).sum()
    assert result.quality["new_auc"]["fm"] > 0.75
    assert result.quality["new_auc"]["lr-crosses"] < 0.6
    assert "clearly better" in sentences.new_pairs(result, result.models["fm"].words)


def test_a_model_knows_how_to_train_itself_again():
    table = shop().assign(extra=1.5)
    label, options = recipe(trained(), table)
    assert dfm.train(table, label, **options).training.held_out == trained().training.held_out


def test_the_demos_are_as_good_as_promised():
    flights, clicks = DEMOS["flights"], DEMOS["clicks"]
    result = dfm.evaluate(flights.model(), flights.table())
    assert (result.scope, len(flights.table())) == ("held-out", 327_346)
    assert result.auc >= 0.725
    assert result.auc == pytest.approx(flights.comparison().quality["auc"]["deepfm"], abs=1e-4)
    verdicts = clicks.comparison().table("fm")["verdict"]
    assert (verdicts["lr"], verdicts["deepfm"]) == ("worse", "better")
    strongest = dfm.interactions(clicks.model(), clicks.table()).head(3)
    assert set(zip(strongest["field_a"], strongest["field_b"], strict=True)) == set(clicks.truth().pairs)
