import pytest
from tables import SMALL, shop, trained

import deepfm_core as dfm
from deepfm_core.explain import sentences
from deepfm_core.explain.cases import encode_case
from deepfm_core.explain.study import Study
from deepfm_core.model.model import Words
from deepfm_core.settings import KINDS
from deepfm_core.story import STEPS, why_pairs_are_cheap


def with_secrets():
    table = shop()
    table.loc[:8, ["city", "bought"]] = ["Secretville", "yes"]
    table.loc[20:25, "likes"] = "a|secrettag"
    table.loc[30, "spend"] = 987654.32
    return table


def test_the_report_is_small_and_names_nothing_rare():
    table = with_secrets()
    model = dfm.train(table, "bought", **SMALL).reworded(title="<script>alert(1)</script>")
    assert "Secretville" in dfm.embeddings(model, "city").index
    report = dfm.report_html(model, table)
    assert len(report.encode()) < 8_000_000
    assert report.count("Plotly.newPlot(") == len(STEPS)
    assert "Oslo" in report
    assert not [text for text in ("Secretville", "secrettag", "987654", "987,654", "<script>alert") if text in report]


def test_a_private_study_measures_the_true_model_but_does_not_know_rare_names():
    table = with_secrets()
    model = dfm.train(table, "bought", **SMALL)
    study = Study(model, table, private=True)
    assert study.evaluation.auc == pytest.approx(model.training.held_out.auc)
    rare, unseen = (encode_case(study.model, study.example() | {"city": city}) for city in ("Secretville", "Atlantis"))
    assert (rare.index == unseen.index).all()
    rows = study.pair("city", "age", "whole").rows.to_numpy()
    assert (rows == 0).any()
    assert not ((rows > 0) & (rows < 10)).any()


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_has_a_story_with_or_without_a_table(kind):
    for study in (Study(trained(kind), shop()), Study(trained(kind))):
        for step in STEPS:
            said = " ".join(step.tell(study, study.example())[0])
            assert said.strip().endswith(".")
            assert "nan" not in said.lower()


def test_the_story_speaks_in_the_models_words_and_finds_the_planted_pair():
    table = shop(12_000)
    model = dfm.train(table, "bought", **SMALL).reworded(noun="customer", outcome="buys", labels={"city": "Home town"})
    study = Study(model, table)
    said = " ".join(STEPS[4].tell(study, study.example())[0])
    rows = (table["city"] == "Lima") & (table["plan"] == "Pro")
    rate = (table["bought"][rows] == "yes").mean()
    assert f"Home town is Lima and plan is Pro, {rate:.0%} of {rows.sum()} customers buy;" in said
    pairwise = model.score_rows(encode_case(model, study.example()))["pairwise"].item()
    assert f"{pairwise:+.3f}" in why_pairs_are_cheap(study, study.example())


@pytest.mark.parametrize(
    ("one", "many"),
    [
        ("is late", "are late"),
        ("churns", "churn"),
        ("applies for it", "apply for it"),
        ("passes", "pass"),
        ("left", "left"),
    ],
)
def test_plurals(one, many):
    assert sentences.plural(Words(outcome=one)) == many
