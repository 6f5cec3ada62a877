"""Taking in a visitor's tables and model files."""

from collections.abc import Callable
from typing import Any, TypeVar

import pandas as pd
import streamlit as st

import deepfm_core as dfm
from deepfm_core.data.formats import Format
from deepfm_core.errors import InputError
from explorer import option_form, shell
from explorer.display import aside, literal, refuse
from explorer.entries import Contents
from explorer.hosting import hosting
from explorer.workspace import Upload, workspace

T = TypeVar("T")


def file_input(label: str, slot: str, help: str | None = None) -> Any:
    megabytes = max(hosting().limits.upload_bytes // 10**6, 1)
    return st.file_uploader(label, key=f"upload/{slot}", help=help, max_upload_size=megabytes)


def receive(label: str, slot: str, read: Callable[[Any, dict[str, Any]], T]) -> T | None:
    """An uploader, with options for an ambiguous file. `read` runs once for each file and choice of them."""
    limits = hosting().limits
    help = (
        f"CSV, TSV, Excel, Parquet, JSON Lines or libsvm, compressed or not. Up to {limits.rows:,} rows, "
        f"{limits.columns} columns and {limits.cells:,} cells; the deepfm command takes larger tables."
    )
    file = file_input(label, slot, help)
    if file is None:
        st.session_state.pop(f"read/{slot}", None)
        return None
    message = st.container()
    with st.expander("How the file is read"):
        reading = option_form.inputs(Format, f"format/{slot}/{file.file_id}")
    attempt = file.file_id, reading
    if st.session_state.get(f"read/{slot}", [None])[0] != attempt:
        try:
            file.seek(0)
            with message, st.spinner("Reading"):
                st.session_state[f"read/{slot}"] = attempt, read(file, reading), None
        except InputError as error:
            st.session_state[f"read/{slot}"] = attempt, None, str(error)
    _, result, problem = st.session_state[f"read/{slot}"]
    if problem:
        with message:
            refuse(problem)
    return result  # type: ignore[no-any-return]


def table(label: str, slot: str) -> Upload | None:
    """The visitor's table for this purpose. It stays when they leave the page or reload it."""
    own = workspace()

    def read(file: Any, reading: dict[str, Any]) -> None:
        own.forget(slot)  # A file that is refused must not leave the last one standing in for it.
        own.hold(slot, Upload(file.name, _read(file, reading), data=file.getvalue(), reading=reading))

    receive(label, slot, read)
    upload = own.uploads.get(slot)
    if upload:
        with st.container(horizontal=True, vertical_alignment="center"):
            notes = " ".join(upload.table.attrs.get("notes", ()))
            aside(f"Using {upload.name}: {len(upload.table):,} rows, {upload.table.shape[1]} columns. {notes}")
            st.button("Forget it", key=f"forget/{slot}", type="tertiary", on_click=own.forget, args=(slot,))
    return upload


def ask_for_table(why: str) -> None:
    """Offer to give the open model a table, where a view cannot do without one."""
    entry, own = shell.entry(), workspace()
    if not (hosting().can_upload and entry.downloadable):
        st.info(literal(why), icon=":material/info:")
        return
    st.info(literal(f"{why} Add a table with the model's columns."), icon=":material/info:")

    def read(file: Any, reading: dict[str, Any]) -> str:
        contents = Contents(entry.contents.model, _read(file, reading | {"text": entry.contents.model.text_columns}))
        added = own.add(f"{entry.name} on {file.name}", contents)
        if not entry.served and entry.contents.table is None:
            own.delete(entry)
        return added.id

    if added := receive("Table", f"for/{entry.id}", read):
        del st.session_state[f"read/for/{entry.id}"]
        shell.open_entry(added)
        st.rerun()


def _read(file: Any, reading: dict[str, Any]) -> pd.DataFrame:
    return dfm.read_table(file, limits=hosting().limits, **reading)
