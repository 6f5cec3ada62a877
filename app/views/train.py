from contextlib import suppress
from pathlib import PurePath

import streamlit as st
from explorer import model_panel, running, shell, training_form, uploads
from explorer.display import Halt, aside, halt, heading, literal, refuse, say, warn
from explorer.entries import Contents, demo_table
from explorer.hosting import KEPT_HOURS, MOST_MODELS, hosting
from explorer.pages import link_to
from explorer.workspace import Upload, workspace

from deepfm_core.demos import DEMOS
from deepfm_core.errors import NO_SKILL, InputError
from deepfm_core.explain import sentences
from deepfm_core.model.storage import from_bytes

own = workspace()
heading("What should it learn from?")
if not hosting().can_upload:
    halt("This site shows one model, and takes no uploads. To train your own, run DeepFM Explorer on your machine.")
say(
    "Bring a table with a yes-or-no outcome, retrain a demo, or load a model file. "
    + (
        "Nothing leaves this machine. Your models and their tables are kept on it, for this browser, until "
        "you delete them."
        if hosting().local
        else f"Only this browser sees what you upload. Up to {MOST_MODELS} models are kept in the server's memory, "
        f"until {KEPT_HOURS} hours after your last visit or until it restarts."
    )
)

job = running.in_full("train", curves=True)
if job and not job.seen:
    job.seen = True
    st.session_state["new"] = job.result
    shell.open_entry(job.result)
    st.rerun()
if (entry := shell.entry()).id == st.session_state.get("new") and not own.busy:
    with st.container(border=True):
        st.markdown(
            f":green[:material/check_circle:] **{literal(entry.name)} is ready.** "
            f"{literal(sentences.quality(entry.study))}"
        )
        if not entry.study.skilful:
            warn(NO_SKILL)
        with st.container(horizontal=True):
            link_to("overview", "Explore it")
            link_to("walkthrough", "Take the tour")
        model_panel.downloads(entry)


def own_table() -> None:
    if upload := uploads.table("Your table", "train"):
        training_form.show(upload)


def demo() -> None:
    chosen = DEMOS[
        st.selectbox(
            "Demo",
            list(DEMOS),
            format_func=lambda name: DEMOS[name].title,
            width=300,
            key="demo",
            persist_state="session",
        )
    ]
    training_form.show(Upload(chosen.title, demo_table(chosen.name), chosen.name), chosen)


def model_file() -> None:
    file = uploads.file_input("A model file (.deepfm)", "model")
    table = uploads.table("A table with its columns (optional; some views need one)", "load")
    if st.button("Load", type="primary", disabled=file is None) and file:
        model = from_bytes(file.getvalue(), file.name)
        contents = Contents(model, table.as_written(model.text_columns) if table else None)
        st.session_state["new"] = own.add(PurePath(file.name).stem, contents).id
        own.forget("load")
        shell.open_entry(st.session_state["new"])
        st.rerun()


def your_models() -> None:
    if not own.entries:
        aside("Models that you train or load appear here.")
    for one in list(own.entries.values()):
        with st.container(horizontal=True, vertical_alignment="center", border=True):
            st.text(one.name, width="stretch")
            st.button("Open", key=f"open/{one.id}", disabled=one is entry, on_click=shell.open_entry, args=(one.id,))
            with st.popover("Delete"):
                st.button("Delete it and its table for good", key=f"delete/{one.id}", on_click=own.delete, args=(one,))
    if not entry.served and entry.id != st.session_state.get("new"):
        model_panel.downloads(entry)


sources = {"Your table": own_table, "Retrain a demo": demo, "Load a model": model_file, "Your models": your_models}
source = st.segmented_control(
    "Start from",
    list(sources),
    default="Your table",
    required=True,
    label_visibility="collapsed",
    key="source",
    persist_state="session",
)
try:
    with suppress(Halt):
        sources[source]()
except InputError as error:
    refuse(error)
