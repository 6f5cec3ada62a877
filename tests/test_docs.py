import re
from pathlib import Path

import pandas as pd
import plotly.graph_objects as go
import pytest

import deepfm_core as dfm

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_examples_run_and_their_results_display(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "assets").symlink_to(ROOT / "assets")
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)), names)
    for name in names.keys() & {"quality", "comparison", "split", "why", "pairs", "found"}:
        assert "<table" in names[name]._repr_html_()
    assert isinstance(names["table"], pd.DataFrame)
    assert isinstance(dfm.figures.importance(names["model"], dfm.importance(names["model"])), go.Figure)


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
            assert not anchor or re.search(
                f"^#+ {anchor.replace('-', '.')}$", (page.parent / target).read_text(), re.I | re.M
            )
