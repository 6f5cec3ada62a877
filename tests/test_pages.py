"""Every page, without a browser."""

import time
from pathlib import Path

import pandas as pd
import pytest
import streamlit as st
from explorer.pages import PAGES
from streamlit.testing.v1 import AppTest
from tables import SMALL, shop, trained
from test_report import with_secrets

import deepfm_core as dfm
from deepfm_core.demos import DEMOS
from deepfm_core.model.model import Model
from deepfm_core.settings import KINDS

APP = Path(__file__).parents[1] / "app" / "streamlit_app.py"
FOLDS = [
    "What if one field were different?",
    "What would it take to cross a threshold?",
    "Two cases side by side",
    "FM and DNN parts, and a second method",
    "Every term of the formula",
    "Score a whole file",
    "How DeepFM works",
    "Change the title and wording",
]
TABS = {
    "fm_vs_dnn": ("branch-tabs", ["Without a term", "Where they disagree"]),
    "evaluate": ("quality-tabs", ["ROC, precision, calibration and lift", "Training curves"]),
}


@pytest.fixture
def start(tmp_path, monkeypatch):
    def start(model=None, table=None, query=None, **env):
        if model:
            model.save(tmp_path / "m.deepfm")
            env["MODEL"] = str(tmp_path / "m.deepfm")
        if table is not None:
            table.to_parquet(tmp_path / "t.parquet")
            env["TABLE"] = str(tmp_path / "t.parquet")
        for name, value in env.items():
            monkeypatch.setenv(f"DEEPFM_{name}", value)
        st.cache_resource.clear()
        app = AppTest.from_file(str(APP), default_timeout=120)
        app.query_params.update(query or {})
        return app

    return start


def visit(app, page):
    if "link" not in app.session_state and page != "overview" and not app.query_params:
        app.run()
    app.switch_page(f"views/{page}.py")
    return check(app.run())


def check(app):
    assert not app.exception, app.exception
    assert not app.error, [error.value for error in app.error]
    assert app.title
    return app


def tour(app):
    """Opens every page, fold, tab and step. Returns all that was sent to the browser."""
    sent = []

    def collect():
        sent.extend(str(element.proto) for element in app.main if getattr(element, "proto", None))

    for page in PAGES:
        visit(app, page)
        for fold in FOLDS:
            app.session_state[f"fold/{fold}"] = True
        check(app.run())
        collect()
        key, tabs = TABS.get(page, ("", []))
        for tab in tabs:
            app.session_state[key] = tab
            check(app.run())
            collect()
        for _ in range(6 * (page == "walkthrough")):
            check(button(app, "Next").click().run())
            collect()
    return "".join(sent)


def button(app, label):
    return next(one for one in app.button if one.label == label)


def words(app):
    return " ".join(one.value for one in [*app.title, *app.markdown, *app.caption, *app.info]).replace("\\", "")


def finish_job(app):
    deadline = time.monotonic() + 120
    while app.get("progress") and time.monotonic() < deadline:
        time.sleep(0.2)
        app.run()
    return check(app)


@pytest.mark.parametrize("demo", DEMOS)
def test_every_page_of_a_demo(start, demo):
    app = start(query={"model": demo}).run()
    assert DEMOS[demo].words.title in words(app)
    sent = tour(app)
    assert all(text in sent for text in ("Running total", "Share of the score", "Typical"))


@pytest.mark.parametrize("kind", KINDS)
def test_every_page_of_every_kind(start, kind):
    assert "Oslo" in tour(start(trained(kind), shop(), ALLOW="rows upload download"))


@pytest.mark.parametrize("table", [None, shop().drop(columns="bought"), shop(3)], ids=["none", "unlabelled", "tiny"])
@pytest.mark.parametrize("imported", [False, True])
def test_every_page_with_less_to_go_on(start, table, imported):
    model = Model(trained().network) if imported else trained()
    sent = tour(start(model, table, ALLOW="rows upload download"))
    assert "Oslo" in sent
    assert ("measured on rows. Add a table" in sent.replace("\\", "")) == (table is None)


@pytest.mark.parametrize("columns", [["at", "clock", "noon", "size", "lists"], ["plan"]])
def test_every_page_with_awkward_columns(start, columns):
    table = shop(1500)
    table = table.assign(
        at=(table["joined"] + pd.to_timedelta(table.index % 2 * 7, "h")).mask(table.index % 9 == 0),
        clock=pd.date_range("2020", periods=len(table), freq="7min").strftime("%H:%M"),
        noon=table["joined"] + pd.Timedelta("12h"),
        size=table["spend"].mask(table.index % 3 == 0, float("inf")),
        lists=table["likes"].str.split("|"),
    )[[*columns, "bought"]]
    app = start(dfm.train(table, "bought", **SMALL), table, ALLOW="rows upload download")
    assert columns[0] in tour(app)
    for _ in range(8):
        check(button(visit(app, "score"), "Another row of the table").click().run())
    assert "has not learned this value" not in words(app)


def test_a_host_shows_nothing_rare_and_offers_nothing_by_default(start):
    table = with_secrets()
    model = dfm.train(table, "bought")
    assert "Secretville" in tour(start(model, table, ALLOW="rows"))
    sent = tour(start(model, table, ALLOW=""))
    offers = (
        "Download model",
        "Export vectors",
        "max_upload_size",
        "Check stability",
        "Another row of the table",
        "Open in Score",
    )
    assert [text for text in ("Secretville", "secrettag", "987654", *offers) if text in sent] == []


def test_score_follows_its_inputs_and_the_link(start):
    app, model = visit(start(), "score"), DEMOS["flights"].model()
    check(app.selectbox(key="flights/x.month").select("September").run())
    check(app.number_input(key="flights/x.hour").set_value(6).run())
    case = {name: app.session_state[f"flights/x.{name}"] for name in model.columns}
    chance = model.score(DEMOS["flights"].table().head(1).assign(**case))["probability"].item()
    assert f"{chance:.{int(chance < 0.095)}%}" in words(app)
    assert visit(start(query=dict(app.query_params)), "score").title[0].value == app.title[0].value


def test_a_stale_link_says_so(start):
    for query in ({"a": "gone"}, {"model": "gone"}, {"x.gone": "1"}):
        assert "no longer matches" in words(visit(start(query=query), "interactions"))
    app = visit(start(query={"a": "origin", "b": "hour", "fbclid": "1"}), "interactions")
    assert "no longer matches" not in words(app)
    assert app.selectbox(key="flights/b").value == "hour"


def test_retrain_a_demo_compare_and_delete(start):
    app = visit(start(), "train")
    check(app.segmented_control(key="source").set_value("Retrain a demo").run())
    check(app.selectbox(key="demo").select("clicks").run())
    app.selectbox(key="train/clicks/settings/kind").select("fm")
    check(app.number_input(key="train/clicks/settings/epochs").set_value(1).run())
    finish_job(button(app, "Train").click().run())
    assert "FM: Simulated ads demo is ready" in words(app)
    assert "has no DNN" in words(visit(app, "fm_vs_dnn"))
    visit(app, "compare").multiselect[0].set_value(["lr", "fm"]).run()
    finish_job(button(app, "Compare").click().run())
    assert list(app.table[0].value["Model"])[-1] == "Logistic regression"
    assert not app.query_params
    visit(app, "train").segmented_control(key="source").set_value("Your models").run()
    check(button(app, "Delete it and its table for good").click().run())
    assert "Will this flight be late" in words(visit(app, "overview"))


@pytest.mark.parametrize(
    ("user", "admitted"),
    [
        ({}, False),
        ({"is_logged_in": True, "email": "a@other.example"}, False),
        ({"is_logged_in": True, "email": "a@firm.example", "email_verified": False}, False),
        ({"is_logged_in": True, "email": "A@Firm.example"}, True),
    ],
)
def test_a_login_admits_only_those_named(start, monkeypatch, user, admitted):
    monkeypatch.setattr(st, "user", user)
    app = start(LOGIN="@firm.example").run()
    assert not app.exception
    assert ("Will this flight be late" in words(app)) == admitted


def test_an_imported_model_can_be_told_its_outcome(start):
    app = visit(start(Model(trained().network), shop(), ALLOW="rows upload download"), "evaluate")
    check(app.main.selectbox[0].select("bought").run())
    assert "training rows may be among them" in words(app)
