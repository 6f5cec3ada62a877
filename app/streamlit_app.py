"""DeepFM Explorer. Start it with `streamlit run app`."""

from pathlib import Path

import streamlit as st
from explorer.pages import PAGES, loading, offered, path_of

from deepfm_core.startup import preload

# A Material icon in the tab would be fetched from Google.
icon, logo = (str(Path(__file__).with_name(name)) for name in ("icon.svg", "logo.svg"))
st.set_page_config("DeepFM Explorer", icon, layout="wide", initial_sidebar_state=250)
st.logo(logo, icon_image=icon)
page = st.navigation(
    [
        st.Page(
            path_of(name),
            title=title,
            icon=symbol,
            url_path=name.replace("_", "-"),
            default=name == "overview",
            visibility="visible" if offered(name) else "hidden",
        )
        for name, (title, symbol) in PAGES.items()
    ]
)
with loading():
    preload("explorer.shell")
    from explorer import shell
shell.run(page)
