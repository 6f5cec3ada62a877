"""The pages, and links between them."""

from pathlib import Path

import streamlit as st

PAGES = {
    "overview": ("Overview", "home"),
    "walkthrough": ("Walkthrough", "slideshow"),
    "embeddings": ("Embeddings", "scatter_plot"),
    "interactions": ("Interactions", "grid_on"),
    "fm_vs_dnn": ("FM vs DNN", "account_tree"),
    "score": ("Score", "speed"),
    "evaluate": ("Evaluate", "fact_check"),
    "compare": ("Compare", "balance"),
    "train": ("Train", "model_training"),
}


def path_of(page: str) -> Path:
    return Path(__file__).parents[1] / "views" / f"{page}.py"


def link_to(page: str, label: str) -> None:
    st.page_link(path_of(page), label=label, icon=f":material/{PAGES[page][1]}:")
