"""DeepFM Explorer. Start it with `streamlit run app`."""

from pathlib import Path

import streamlit as st
from explorer import shell
from explorer.pages import PAGES, path_of

st.set_page_config("DeepFM Explorer", ":material/hub:", layout="wide", initial_sidebar_state=250)
st.logo(str(Path(__file__).with_name("logo.svg")))
pages = [
    st.Page(
        path_of(name),
        title=title,
        icon=f":material/{icon}:",
        url_path=name.replace("_", "-"),
        default=name == "overview",
    )
    for name, (title, icon) in PAGES.items()
]
shell.run(st.navigation(pages))
