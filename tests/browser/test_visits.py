"""The literal `streamlit run app`, in Chromium."""

import re

import pandas as pd
import pytest
from driving import ROOT, box, choose, download, expect, go, server, settle, upload
from tables import shop, trained

import deepfm_core as dfm
from deepfm_core.story import STEPS

ODD = {"Oslo": "<b>x</b>", "Lima": "![x](y)", "Pune": "$5-$10", "Kyiv": "www.x.example :smile:", "Doha": "*a* -> `b`"}


def chart(page, number=0):
    return page.locator(".js-plotly-plot").nth(number)


def walk(page):
    go(page, "Walkthrough", STEPS[0].title)
    for step in STEPS:
        settle(page, step.title)
        expect(chart(page)).to_be_in_viewport(ratio=0.95)
        if step is not STEPS[-1]:
            page.get_by_role("button", name="Next").click()


def test_click_a_cell_edit_a_case_and_share_the_links(app, visitor):
    page = visitor(f"{app}/interactions")
    settle(page, "Which combinations matter?")
    cell = chart(page).locator(".scatterlayer .point").last.bounding_box()
    page.mouse.move(cell["x"] + cell["width"] / 2, cell["y"] + cell["height"] / 2, steps=3)
    expect(page.locator(".hovertext")).to_contain_text("Click to open")
    first, second = page.locator(".hovertext tspan").first.text_content().split(" × ")
    assert (first, second) != ("Month", "Weekday")
    page.mouse.down()
    page.mouse.up()
    expect(chart(page, 1).locator(".xtitle, .ytitle")).to_have_text([second, first])
    expect(page).to_have_url(re.compile("&[ab]="))
    expect(chart(visitor(page.url), 1).locator(".xtitle, .ytitle")).to_have_text([second, first])

    go(page, "Score", "Why does this flight score")
    before = page.locator("h1").inner_text()
    choose(page, "Airline", "Nowhere Air")
    expect(page.get_by_text("has not learned this value")).to_be_visible()
    choose(page, "Month", "September")
    expect(chart(page)).to_contain_text("Month: September")
    expect(page.locator("h1")).not_to_have_text(before)
    expect(page).to_have_url(re.compile("September"))
    settle(visitor(page.url), page.locator("h1").inner_text())


def test_walk_the_demo_and_open_its_report_offline(app, visitor, tmp_path):
    page = visitor(app)
    settle(page, "Will this flight be late?")
    walk(page)
    expect(page).to_have_url(re.compile("step=7"))
    settle(visitor(page.url), STEPS[-1].title)
    page.go_back()
    settle(page, "Will this flight be late?")
    report = visitor(download(page, "Download report", tmp_path).as_uri(), offline=True)
    expect(report.locator(".js-plotly-plot .main-svg .cartesianlayer")).to_have_count(len(STEPS))
    expect(report.locator("body")).to_contain_text("24% of flights are late")


def test_upload_train_explore_download_load(app, visitor, tmp_path):
    table = shop(6000).replace({"city": ODD}).rename(columns={"plan": "<i>plan</i> [a](b)"})
    table.to_csv(tmp_path / "odd.csv", index=False)
    page, stranger = visitor(f"{app}/train"), visitor(f"{app}/train")
    settle(page)
    upload(page, tmp_path / "odd.csv")
    choose(page, "Outcome to predict", "bought")
    page.get_by_test_id("stBaseButton-primary").click()
    expect(page.get_by_text("DeepFM: odd is ready")).to_be_visible()
    model = download(page, "Download model", tmp_path)
    assert dfm.load(model).training.held_out.auc > 0.7

    go(page, "Embeddings", "alike")
    choose(page, "Field", "city")
    expect(chart(page)).to_contain_text("<b>x</b>")
    go(page, "Interactions", "combinations")
    expect(page.get_by_text("Where city is ![x](y) and <i>plan</i> [a](b) is Pro")).to_be_visible()
    expect(chart(page, 1)).to_contain_text("$5-$10")
    go(page, "Score", "Why does this row")
    for value in ODD.values():
        choose(page, "city", value)
        expect(chart(page)).to_contain_text(f"city: {value}")
        expect(page.get_by_test_id("stMain").locator("img, .katex, b, i, p a[href*='x.example']")).to_have_count(0)
    assert "?" not in page.url
    page.get_by_text("Score a whole file").click()
    upload(page, tmp_path / "odd.csv")
    scored = pd.read_csv(download(page, "Download with scores", tmp_path))
    assert scored["probability"].tolist() == pytest.approx(
        dfm.load(model).score(table)["probability"].tolist(), abs=1e-6
    )
    walk(page)
    page.reload()
    expect(page.get_by_text("Which rows have bought = yes?")).to_be_visible()

    stranger.reload()
    stranger.get_by_text("Your models", exact=True).click()
    expect(stranger.get_by_text("Models that you train or load appear here")).to_be_visible()
    stranger.get_by_text("Load a model", exact=True).click()
    expect(stranger.get_by_text("A model file (.deepfm)")).to_be_visible()
    upload(stranger, model)
    stranger.get_by_role("button", name="Load", exact=True).click()
    expect(stranger.get_by_text("deepfm-odd is ready")).to_be_visible()
    go(stranger, "FM vs DNN", "deep part")
    upload(stranger, tmp_path / "odd.csv")
    expect(stranger.get_by_text("rows held out from training")).to_be_visible()


def test_training_outlives_a_reload_while_another_visitor_queues(app, visitor):
    first, second = visitor(f"{app}/train"), visitor(f"{app}/train")
    for page in (first, second):
        page.get_by_text("Retrain a demo", exact=True).click()
        settle(page)
    first.get_by_label("Hidden layers", exact=True).fill("512, 256")
    first.keyboard.press("Enter")
    settle(first)
    first.get_by_test_id("stBaseButton-primary").click()
    expect(first.get_by_text("Training:")).to_be_visible()
    second.get_by_label("Epochs", exact=True).fill("1")
    second.keyboard.press("Enter")
    settle(second)
    second.get_by_test_id("stBaseButton-primary").click()
    expect(second.get_by_text("in the queue, with 1 ahead")).to_be_visible()
    second.reload()
    go(second, "Overview", "Will this flight be late?")
    first.reload()
    expect(chart(first)).to_contain_text("Validation rows")
    first.get_by_role("button", name="Cancel").click()
    expect(first.get_by_text("Cancelled")).to_be_visible()
    go(second, "Train", "learn from")
    expect(second.get_by_text("DeepFM: Flights demo is ready")).to_be_visible()


def test_only_local_names_are_answered(app, visitor):
    page = visitor(app.replace("127.0.0.1", "rebound.example"))
    connect = """() => new Promise(done => {
        const socket = new WebSocket(`ws://${location.host}/_stcore/stream`);
        socket.onopen = () => done(true);
        socket.onerror = () => done(false);
    })"""
    assert not page.evaluate(connect)
    assert visitor(app).evaluate(connect)


def test_the_procfile_serves_a_hosts_own_model_under_its_name(visitor, tmp_path):
    trained().save(tmp_path / "m.deepfm")
    shop().to_csv(tmp_path / "t.csv", index=False)
    command = (ROOT / "Procfile").read_text().removeprefix("web: ")
    files = {"DEEPFM_MODEL": str(tmp_path / "m.deepfm"), "DEEPFM_TABLE": str(tmp_path / "t.csv")}
    with server(command, tmp_path / "home", DEEPFM_ADDRESS="127.0.0.1", STREAMLIT_SERVER_PORT="1", **files) as (url, _):
        page = visitor(url.replace("127.0.0.1", "models.example"))
        settle(page, "Which rows have bought = yes?")
        assert page.get_by_text("Download model").count() == 0
        go(page, "Score", "Why does this row")
        expect(page.get_by_text("Another made-up case")).to_be_visible()
        expect(box(page, "city")).to_be_visible()
        assert page.get_by_test_id("stSidebarNav").get_by_role("link", name="Train").count() == 0
        page.goto(page.url.replace("/score", "/train"))
        expect(page.get_by_text("takes no uploads")).to_be_visible()


def test_the_community_cloud_entry_point(visitor, tmp_path):
    with server("streamlit run cloud/streamlit_app.py --server.address 127.0.0.1", tmp_path) as (url, _):
        page = visitor(url.replace("127.0.0.1", "cloud.example") + "/train")
        expect(page.get_by_text("hours after your last visit")).to_be_visible()
        go(page, "Score", "Why does this flight score")
