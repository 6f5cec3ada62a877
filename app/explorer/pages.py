"""The pages, and links between them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import streamlit as st

from explorer.hosting import PERMISSIONS, hosting

PAGES = {
    "overview": ("Overview", ":material/home:"),
    "walkthrough": ("Walkthrough", ":material/slideshow:"),
    "embeddings": ("Embeddings", ":material/scatter_plot:"),
    "interactions": ("Interactions", ":material/grid_on:"),
    "fm_vs_dnn": ("FM vs DNN", ":material/account_tree:"),
    "score": ("Score", ":material/speed:"),
    "evaluate": ("Evaluate", ":material/fact_check:"),
    "compare": ("Compare", ":material/balance:"),
    "train": ("Train", ":material/model_training:"),
}


def path_of(page: str) -> Path:
    return Path(__file__).parents[1] / "views" / f"{page}.py"


def offered(page: str) -> bool:
    """Whether the menu lists a page: on some hosts, two of them could only refuse."""
    host = hosting()
    return {"train": host.can_upload, "compare": not host.model or host.allowed >= set(PERMISSIONS)}.get(page, True)


def link_to(page: str, label: str) -> None:
    st.page_link(path_of(page), label=label, icon=PAGES[page][1])


@contextmanager
def loading() -> Iterator[None]:
    """Around the slow imports. A visit's first run draws an empty chart, so the browser loads Plotly meanwhile."""
    slot = st.empty()
    if "link" not in st.session_state:
        with slot.container():
            st.caption("Loading the model…")
            blank = {"data": [{}], "layout": {"xaxis": {"visible": False}, "yaxis": {"visible": False}}}
            st.plotly_chart(blank, height=10, config={"staticPlot": True})
    yield
    slot.empty()
