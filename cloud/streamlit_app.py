"""The entry point for Streamlit Community Cloud: the same app, without the local-only settings in app/."""

import os
import runpy
import sys
from pathlib import Path

import streamlit as st

APP = Path(__file__).resolve().parents[1] / "app"

os.environ["DEEPFM_HOSTED"] = "1"
st.secrets.load_if_toml_exists()  # Turns top-level secrets, such as DEEPFM_MODEL, into environment variables.
if str(APP) not in sys.path:
    sys.path.append(str(APP))
runpy.run_path(str(APP / "streamlit_app.py"))
