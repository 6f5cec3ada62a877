"""DeepFM Explorer. Start it with `streamlit run app`."""

from pathlib import Path

import streamlit as st
from explorer import shell
from explorer.pages import PAGES, path_of

# A Material icon in the tab would be fetched from Google.
icon, logo = (str(Path(__file__).with_name(name)) for name in ("icon.svg", "logo.svg"))
st.set_page_config("DeepFM Explorer", icon, layout="wide", initial_sidebar_state=250)
st.logo(logo, icon_image=icon)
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
