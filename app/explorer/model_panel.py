"""What can be done with the open model as a whole: take it away, or change the words that describe it."""

import re
from dataclasses import replace

import pandas as pd
import streamlit as st

from deepfm_core.errors import InputError, listing
from deepfm_core.model.storage import to_bytes
from explorer import shell, uploads
from explorer.display import aside, refuse
from explorer.entries import Entry
from explorer.hosting import hosting
from explorer.workspace import workspace


def may_copy(entry: Entry) -> bool:
    """Whether the visitor may have a model of their own that is made from this one, or from its table."""
    return hosting().can_upload and entry.downloadable and not entry.private


def file_name(entry: Entry, suffix: str) -> str:
    return (re.sub(r"\W+", "-", entry.name).strip("-").lower() or "model") + suffix


def report_button(entry: Entry) -> None:
    help = (
        "The walkthrough as one HTML file that works offline. It shows no real row, and no value seen in "
        "fewer than 10 rows."
    )
    st.download_button(
        "Download report",
        entry.report,
        file_name(entry, ".html"),
        "text/html",
        help=help,
        icon=":material/description:",
        on_click="ignore",
    )


def downloads(entry: Entry) -> None:
    model = entry.contents.model
    with st.container(horizontal=True):
        if entry.downloadable:
            st.download_button(
                "Download model",
                lambda: to_bytes(model),
                file_name(entry, ".deepfm"),
                icon=":material/download:",
                on_click="ignore",
            )
        report_button(entry)
    if entry.downloadable:
        private = f" These look like identifiers: {listing(model.identifiers)}." if model.identifiers else ""
        aside(f"The model file holds no rows, but it does list each column's values.{private}")


def ask_for_outcomes(entry: Entry) -> None:
    """Where quality cannot be measured: say why, and offer what would let it be."""
    held, target = entry.contents, entry.contents.model.target
    if target is None and held.table is not None and may_copy(entry):
        others = [name for name in held.table.columns if name not in held.model.columns]
        label = st.selectbox("This model does not know its outcome. Which column holds it?", others, None, width=420)
        if label:
            contents = replace(held, model=held.model.with_label(held.table, label))
            shell.open_entry(workspace().add(f"{entry.name}, predicting {label}", contents).id)
            st.rerun()
    else:
        uploads.ask_for_table(entry.study.unmeasured)


def wording(entry: Entry) -> None:
    """Edits the words of the visitor's own model; a served one is copied first."""
    model, words = entry.contents.model, entry.contents.model.words
    with st.form(f"words/{entry.id}", border=False):
        title = st.text_input("Title", words.title, max_chars=120)
        one, many, does = st.columns(3)
        noun = one.text_input("A row is a…", words.noun, max_chars=40, help="Such as flight or customer.")
        nouns = many.text_input("Several are…", words.nouns, max_chars=40)
        outcome = does.text_input("A positive one…", words.outcome, max_chars=80, help="Such as is late, or leaves.")
        names = pd.DataFrame({"Column": model.columns, "Shown as": map(model.label, model.columns)})
        edited = st.data_editor(names, hide_index=True, disabled=["Column"], alt="The label of each column")
        if not st.form_submit_button("Save as my own copy" if entry.served else "Save in the model", type="primary"):
            return
    labels = {column: text.strip() for column, text in edited.fillna("").to_numpy() if text.strip() not in ("", column)}
    given = {"title": title, "noun": noun, "outcome": outcome} | (
        {} if nouns == words.nouns and noun != words.noun else {"nouns": nouns}
    )
    try:
        model = model.reworded(labels=labels, **{name: text.strip() for name, text in given.items() if text.strip()})
        if entry.served:
            shell.open_entry(workspace().add(f"{entry.name}, my copy", replace(entry.contents, model=model)).id)
        else:
            entry.reword(model)
            workspace().save(entry)
    except InputError as error:
        refuse(error)
    else:
        st.toast("Saved. Every page and the report now use these words.", icon=":material/check:")
        st.rerun()
