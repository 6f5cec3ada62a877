import copy

import numpy as np
import pandas as pd
import pytest
import torch
from tables import SMALL, planted, scramble, scrambled, shop

import deepfm_core as dfm
from deepfm_core.explain import sentences
from deepfm_core.explain.interactions import pair_table
from deepfm_core.explain.study import Study


def error(model, table, truth, view):
    errors = []
    for (a, b), true in truth.pairs.items():
        learned = dfm.interaction_table(model, a, b, view=view, background=table).loc[true.index, true.columns]
        errors.append(np.sqrt(((learned - true) ** 2).mean(axis=None) / (true**2).mean(axis=None)))
    return np.mean(errors)


@pytest.mark.parametrize("seed", range(5))
def test_default_training_ranks_the_planted_pairs_first(seed):
    model, table, truth = planted(seed)
    strongest = dfm.interactions(model, table).head(3)
    assert set(zip(strongest["field_a"], strongest["field_b"], strict=True)) == set(truth.pairs)


@pytest.mark.parametrize(("view", "most"), [("centred", 0.50), ("whole", 0.30)])
def test_default_training_recovers_the_planted_tables(view, most):
    assert np.mean([error(*planted(seed), view) for seed in range(5)]) <= most


@pytest.mark.parametrize("kind", ["deepfm", "deep-ffm", "deep-fwfm", "wide-deep", "dnn"])
def test_whole_is_partial_dependence_less_its_additive_fit(kind):
    model, background = scrambled(kind), shop(60, seed=3).dropna()
    table = dfm.interaction_table(model, "city", "plan", background=background)
    cells = background.groupby(["city", "plan"]).size()
    dependence = [model.score(background.assign(city=a, plan=b))["logit"].mean() for a, b in cells.index]
    design = pd.get_dummies(cells.index.to_frame()).to_numpy(float)
    root = np.sqrt(cells.to_numpy())
    residual = dependence - design @ np.linalg.lstsq(design * root[:, None], dependence * root, rcond=None)[0]
    np.testing.assert_allclose(table.stack()[cells.index], residual, atol=1e-4)
    assert table.notna().sum(axis=None) == len(cells)
    strength = dfm.interactions(model, background).set_index(["field_a", "field_b"])["whole"]["city", "plan"]
    assert strength == pytest.approx(np.sqrt(np.average(residual**2, weights=cells)), abs=1e-4)


@pytest.mark.parametrize("kind", ["fm", "ffm", "fwfm", "wide-deep"])
def test_centred_is_raw_less_its_weighted_margins(kind):
    model = scrambled(kind)
    raw, centred = (dfm.interaction_table(model, "plan", "city", view=view) for view in ("raw", "centred"))
    a, b = (dfm.effects(model, name)["rows"].pipe(lambda rows: rows / rows.sum()) for name in ("plan", "city"))
    assert raw.abs().to_numpy().max() > 0.1
    np.testing.assert_allclose(centred, raw.sub(raw @ b, axis=0) - a @ raw + a @ raw @ b, atol=1e-5)


def test_shifting_a_fields_embeddings_changes_only_raw():
    model, table = scrambled(), shop(300, seed=3)
    shifted = copy.deepcopy(model)
    network, (start, end), shift = shifted.network, model.schema.offsets[:2], torch.tensor([0.5, -1.0, 0.3, 0.8])
    network.weight[end:] -= network.embedding[end:] @ shift
    network.embedding[start:end] += shift
    network.layer_biases[0] -= network.layer_weights[0][:, :4] @ shift
    np.testing.assert_allclose(shifted.score(table)["logit"], model.score(table)["logit"], atol=1e-4)

    def results(one):
        views = dfm.interactions(one, table).sort_values(["field_a", "field_b"])
        split = dfm.branches(one, table)
        same = [
            views[["centred", "whole"]],
            list(split.shares.values()),
            split.by_field,
            dfm.attribute(one, table.head(3), background=table).values,
        ]
        return views["raw"].to_numpy(), same + [
            dfm.interaction_table(one, "city", "likes", view=view, background=table) for view in ("centred", "whole")
        ]

    (raw, before), (shifted_raw, after) = results(model), results(shifted)
    assert np.abs(raw - shifted_raw).max() > 0.3
    for a, b in zip(before, after, strict=True):
        np.testing.assert_allclose(a, b, atol=2e-4)


def test_an_additive_model_on_correlated_fields_shows_no_interaction():
    rng = np.random.default_rng(0)
    a = rng.integers(8, size=2000)
    table = pd.DataFrame({"a": a, "b": np.clip(a + rng.integers(-1, 2, 2000), 0, 7)}).map("v{}".format)
    table["y"] = rng.integers(2, size=2000)
    # With no bend in its activation the DNN is additive, however large its weights.
    model = scramble(dfm.train(table, "y", kind="dnn", activation="identity", epochs=1, **SMALL))
    assert model.score(table)["logit"].std() > 0.3
    assert dfm.interactions(model, table)["whole"].item() < 1e-5
    assert dfm.interaction_table(model, "a", "b", background=table, unseen=True).abs().to_numpy().max() < 1e-4


def test_support_can_be_checked_against_the_table():
    table = shop(500)
    pair, yes = pair_table(scrambled(), "city", "likes", "raw", table), table["bought"] == "yes"
    rows = (table["city"] == "Oslo") & table["likes"].str.contains("b", na=False)
    assert pair.rows.loc["Oslo", "b"] == rows.sum()
    assert pair.rate.loc["Oslo", "b"] == pytest.approx(yes[rows].mean())


def test_findings_are_planted_ones_and_survive_retraining():
    model, table, truth = planted()
    found = dfm.findings(model, table)
    assert set(zip(found["field_a"], found["field_b"], strict=True)) == set(truth.pairs)
    for row in found.itertuples():
        assert row.effect * truth.pairs[row.field_a, row.field_b].loc[row.value_a, row.value_b] > 0
    claims = pd.concat([found.head(3), found.head(1).assign(effect=lambda one: -one["effect"])])
    assert dfm.stability(model, table, claims, seeds=1)["holds"].tolist() == [True, True, True, False]


@pytest.mark.parametrize("seed", range(3))
def test_with_shuffled_labels_no_finding_is_stated(seed):
    table = shop(4000, seed)
    table["bought"] = np.random.default_rng(seed).permutation(table["bought"])
    with pytest.warns(dfm.DataWarning, match="not clearly better"):
        model = dfm.train(table, "bought")
    study = Study(model, table)
    assert dfm.findings(model, table).empty
    said = {
        sentences.importance(study),
        sentences.combinations(study),
        sentences.branches(study),
        sentences.alike(study, "city"),
    }
    assert said == {sentences.NO_FINDING}
