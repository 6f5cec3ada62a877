"""Effects, embeddings and what-ifs."""

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import cosine_similarity
from tables import SMALL, scrambled, shop, trained

import deepfm_core as dfm


@pytest.mark.parametrize("kind", ["deepfm", "lr", "deep-ffm", "wide-deep"])
def test_effects_and_sweeps_match_rescoring(kind):
    model, background = scrambled(kind), shop(30, seed=1)
    for name in ("plan", "spend"):
        field = model.schema.fields[model.schema.position(name)]
        logits = np.array(
            [model.score(background.assign(**{name: field.cell_of(level)}))["logit"] for level in field.listed]
        )
        mean = logits.mean(1)
        expected = mean - np.average(mean, weights=field.support[field.listed])
        np.testing.assert_allclose(dfm.effects(model, name, background=background)["effect"], expected, atol=1e-4)
        swept = dfm.sweep(model, background.head(1), name, most=1000)
        np.testing.assert_allclose(swept["probability"], 1 / (1 + np.exp(-logits[:, 0])), atol=1e-5)


def test_the_map_and_neighbours_match_scikit_learn():
    model = scrambled()
    table = dfm.embeddings(model, "likes")
    vectors, result = table.filter(regex=r"^v\d"), dfm.embedding_map(model, "likes", dimensions=3)
    learned = (table["rows"] >= 20).to_numpy()
    np.testing.assert_allclose(result.variance, PCA(3).fit(vectors[learned]).explained_variance_ratio_, atol=1e-5)
    assert result.points["rare"].tolist() == (~learned).tolist()
    centred = vectors - np.average(vectors, axis=0, weights=table["rows"])
    expected = (
        pd.Series(cosine_similarity(centred[learned], centred.loc[["a"]])[:, 0], table.index[learned])
        .drop("a")
        .nlargest(3)
    )
    pd.testing.assert_series_equal(
        dfm.neighbours(model, "likes", "a", most=3)["similarity"], expected, check_names=False, atol=1e-5
    )


def test_values_that_behave_alike_are_neighbours():
    rng = np.random.default_rng(0)
    a, b = rng.integers(12, size=(2, 8000))
    table = (
        pd.DataFrame({"a": a, "b": b}).map("v{}".format).assign(y=rng.random(8000) < np.where((a + b) % 2, 0.7, 0.3))
    )
    model = dfm.train(table, "y", **SMALL)
    assert set(dfm.neighbours(model, "a", "v0", most=5).index) == {"v2", "v4", "v6", "v8", "v10"}
    assert dfm.embedding_map(model, ["a", "b"], method="t-sne").points[["x", "y"]].notna().all(axis=None)


def test_fewest_changes_are_fewest_cross_the_line_and_occur_in_the_data():
    model, table = trained(), shop()
    row = table.dropna().query("city == 'Pune' and plan == 'Basic'").head(1)
    options = table[["city", "plan"]].dropna().drop_duplicates()
    options["chance"] = model.score(options.merge(row.drop(columns=["city", "plan"]), how="cross"))[
        "probability"
    ].to_numpy()
    options["changes"] = (options["city"] != "Pune").astype(int) + (options["plan"] != "Basic")
    threshold = options.query("changes == 1")["chance"].max() + 1e-3
    [best, *_] = ways = dfm.fewest_changes(model, row, table, threshold=threshold, alter=["city", "plan"])
    assert {tuple(way.values.values()) for way in ways} <= {
        (o.city, o.plan) for o in options.itertuples() if o.chance >= threshold
    }
    assert best.probability == pytest.approx(model.score(row.assign(**best.values))["probability"].item(), abs=1e-5)
    assert len(dfm.fewest_changes(model, row, table, threshold=threshold - 2e-3, alter=["city", "plan"])[0].values) == 1
    unseen = table[~((table["city"] == best.values["city"]) & (table["plan"] == best.values["plan"]))]
    assert best.values not in [
        way.values for way in dfm.fewest_changes(model, row, unseen, threshold=threshold, alter=["city", "plan"])
    ]
