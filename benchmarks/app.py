"""The app's speed and memory, as a browser sees them. Linux only; needs Chromium and the dev extra.

python benchmarks/app.py [demo] [crowd] [sizes]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "browser"))
from driving import chromium, server, settle

PAGES = ["Walkthrough", "Embeddings", "Interactions", "FM vs DNN", "Score", "Evaluate", "Compare", "Overview"]
# Timed inside the page, from the click to the frame in which the result is there.
UNTIL = """const until = test => new Promise((done, fail) => {
    setTimeout(() => fail(new Error(`Nothing came on ${location.pathname}`)), 20000);
    const look = () => test() ? done() : requestAnimationFrame(look); look(); });"""
SWITCH = f"""async name => {{ {UNTIL}
    const title = () => document.querySelector("h1")?.innerText, before = title(), start = performance.now();
    [...document.querySelectorAll("[data-testid=stSidebarNavLink]")].find(a => a.innerText.includes(name)).click();
    const fresh = () => [...document.querySelectorAll("[data-testid=stPlotlyChart]")]
        .filter(chart => !chart.closest("[data-stale=true]"));
    await until(() => title() && title() != before && fresh().length
        && fresh().every(chart => chart.querySelector(".cartesianlayer .trace, .heatmaplayer image")));
    return (performance.now() - start) / 1000; }}"""
EDIT = f"""async ([count, pause, delay]) => {{ {UNTIL}
    const sleep = ms => new Promise(done => setTimeout(done, ms)), times = [];
    const chart = () => document.querySelector(".js-plotly-plot:has(.barlayer .trace)")?.textContent;
    await sleep(delay);
    for (let i = 0; i < count; i++) {{
        const before = chart(), start = performance.now();
        document.querySelector(`[data-testid=stNumberInputStep${{i % 8 < 4 ? "Up" : "Down"}}]`).click();
        await until(() => chart() && chart() != before);
        times.push((performance.now() - start) / 1000);
        await sleep(Math.max(pause - 1000 * times.at(-1), 100));
    }}
    return times; }}"""


def open_page(browser, url):
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    page.goto(url)
    page.wait_for_selector(".js-plotly-plot .trace", state="attached", timeout=300_000)
    return page


def switches(page, names):
    times = []
    for name in names:
        page.wait_for_timeout(500)
        times.append(page.evaluate(SWITCH, name))
        settle(page)
    return times


def report(what, times):
    print(
        f"{what}: median {np.median(times):.2f} s, 95th percentile {np.quantile(times, 0.95):.2f} s, n = {len(times)}"
    )


def demo(browser, home):
    starts = []
    for _ in range(5):
        began = time.perf_counter()
        with server("streamlit run app", home) as (url, _):
            open_page(browser, url).close()
            starts.append(time.perf_counter() - began)
    report("Process start to first chart", starts)
    with server("streamlit run app", home) as (url, _):
        page = open_page(browser, url)
        times = switches(page, PAGES * 5)
        report("Page switch, first visits included", times)
        print("  first visits:", dict(zip(PAGES, np.round(times, 2).tolist(), strict=False)))
        switches(page, ["Score"])
        report("Changed input to new score", page.evaluate(EDIT, [40, 400, 500]))
        page.close()


def crowd(browser, home):
    with server("streamlit run app", home) as (url, process):
        pages = [open_page(browser, url) for _ in range(10)]
        switches(pages[0], PAGES)
        for page in pages:
            switches(page, ["Score"])
        for page, delay in zip(pages, np.random.default_rng(0).uniform(1000, 4000, 10), strict=True):
            page.evaluate(f"arguments => {{ window.timing = ({EDIT})(arguments) }}", [12, 3000, delay])
        report("The same with ten visitors", np.concatenate([page.evaluate("window.timing") for page in pages]))
        peak = Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
        print(f"Peak server memory: {int(peak) * 1024 / 1e6:.0f} MB")
        for page in pages:
            page.close()


def sizes(browser, home):
    import deepfm_core as dfm

    small, wide = (6, 8, 10, 12, 16, 20, 24, 30), (20,) * 39
    for name, rows, fields in (
        ("20,000 rows", 20_000, small),
        ("2M rows", 2_000_000, small),
        ("40 fields", 600_000, wide),
    ):
        table = dfm.simulate(rows, sizes=fields)[0].astype("category")
        if fields is wide:
            table["user_id"] = np.arange(rows) % 100_000
        table.to_parquet(home / "table.parquet")
        dfm.train(table, "y", epochs=1).save(home / "model.deepfm")
        files = {"DEEPFM_MODEL": str(home / "model.deepfm"), "DEEPFM_TABLE": str(home / "table.parquet")}
        began, names = time.perf_counter(), [page for page in PAGES if page != "Compare"]
        with server("streamlit run app", home, **files) as (url, _):
            page = open_page(browser, url)
            print(f"{name}: start to first chart {time.perf_counter() - began:.1f} s")
            times = switches(page, names * 2)
            print("  first visits:", dict(zip(names, np.round(times, 2).tolist(), strict=False)))
            report("  later visits", times[len(names) :])
            page.close()


if __name__ == "__main__":
    with chromium() as browser, tempfile.TemporaryDirectory() as folder:
        for part in (demo, crowd, sizes):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part(browser, Path(folder))
