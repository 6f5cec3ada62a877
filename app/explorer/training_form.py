"""From a table to a training run: the outcome, the columns, the split and the settings."""

from dataclasses import dataclass
from itertools import combinations
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

import deepfm_core as dfm
from deepfm_core.data.cells import parse_numbers
from deepfm_core.data.plan import Plan
from deepfm_core.data.target import fit_target, label_values
from deepfm_core.demos import Demo
from deepfm_core.settings import COLUMN_TYPES, TEXT_TYPES, TITLES, Settings, Setup
from explorer import option_form, uploads
from explorer.display import aside, halt, say, warn
from explorer.entries import Contents
from explorer.jobs import Job
from explorer.workspace import Upload, workspace

_LIKELY_LABELS = ("label", "target", "y", "click", "clicked", "churn", "outcome", "class", "converted")
_SPLITS = {"random": "At random", "time": "By time", "group": "By group", "test": "Separate test table"}


@dataclass(frozen=True)
class Form:
    upload: Upload
    demo: Demo | None

    def tie(self, name: str) -> dict[str, Any]:
        """Keywords that keep a widget's value for this table, also while the visitor is on other pages."""
        return {"key": f"train/{self.upload.id}/{name}", "persist_state": "session"}

    def recall(self, name: str, question: Any, answer: Any) -> Any:
        """`answer()`, worked out again only when the question changes: on a large table it takes seconds."""
        key = f"train/recall/{name}"
        if st.session_state.get(key, [None])[0] != (self.upload.id, question):
            with st.spinner("Looking at the columns"):
                st.session_state[key] = (self.upload.id, question), answer()
        return st.session_state[key][1]


def show(upload: Upload, demo: Demo | None = None) -> None:
    form, table = Form(upload, demo), upload.table
    label, options = (demo.label, {}) if demo else _outcome(form)
    summary, button = st.container(), st.container()
    columns = st.expander("Columns", expanded=not demo)
    with st.expander("Held-out rows and row weights"):
        split, tested = _split(form, [name for name in table.columns if name != label])
    options |= split
    asked = {name: value for name, value in options.items() if name != "holdout"}
    plan = form.recall("plan", (label, asked), lambda: dfm.plan(table, label, **asked))
    with columns:
        changes, used = _columns(form, plan)
    with st.expander("Model settings", expanded=bool(demo)):
        options |= changes | _settings(form, used)
    with summary:
        say(f"{plan.balance} {len(used)} of the {len(plan.columns)} other columns will be used.")
        for note in plan.warnings():
            warn(note)
    own = workspace()

    def work(job: Job) -> str:
        own.check_room()
        declared = [name for name, kind in options["types"].items() if kind in TEXT_TYPES]
        table, test = upload.as_written(declared), tested.as_written(declared) if tested else None
        model = dfm.train(table, label, test=test, **job.limited_hooks, **options)
        if demo:
            model = model.worded_as(demo.words)
        name = f"{TITLES[options['kind']]}: {PurePath(upload.name).stem}"
        return own.add(name, Contents(model, table, test, None if test is not None else demo)).id

    ready = not own.busy and bool(used) and (tested or st.session_state[form.tie("split")["key"]] != "test")
    if button.button("Train", type="primary", icon=":material/play_arrow:", disabled=not ready):
        own.start("Training", "train", work)
        st.rerun()


def _outcome(form: Form) -> tuple[str, dict[str, Any]]:
    names = list(form.upload.table.columns)
    likely = next((i for i, name in enumerate(names) if name.lower() in _LIKELY_LABELS), None)
    left, right = st.columns(2)
    label = left.selectbox("Outcome to predict", names, likely, placeholder="Choose a column", **form.tie("label"))
    if label is None:
        st.dataframe(form.upload.table.head(5).astype(str), hide_index=True, alt="The first rows of the table")
        halt("Choose the column that holds the outcome, such as whether a customer left.")
    cells = form.upload.table[label]
    values = form.recall("values", label, lambda: label_values(cells))
    numbers = parse_numbers(pd.Series(list(values), dtype="str"))
    if len(values) > 12 and not np.isnan(numbers).any():
        threshold = right.number_input(
            "Positive when at least", value=None, format="%g", **form.tie(f"threshold/{label}")
        )
        if threshold is None:
            halt(
                f"This column runs from {numbers.min():g} to {numbers.max():g}. Say from which value on a row "
                "counts as positive."
            )
        return label, {"threshold": threshold}
    default = (
        form.recall("positive", label, lambda: fit_target(label, cells, Setup(), None).positive)
        if len(values) == 2
        else ()
    )
    positive = right.multiselect(
        "Values that count as positive",
        sorted(list(values)[:200]),
        default,
        select_all=False,
        **form.tie(f"positive/{label}"),
    )
    if not positive:
        if len(values) < 2:
            halt("This column has just one value. If its blanks mean no, choose that value as positive.")
        halt(f"This column has {len(values):,} values. Choose those that count as positive.")
    return label, {"positive": positive}


def _split(form: Form, others: list[str]) -> tuple[dict[str, Any], Upload | None]:
    how = st.segmented_control(
        "Which rows are kept back to measure quality",
        list(_SPLITS),
        default="random",
        required=True,
        format_func=_SPLITS.__getitem__,
        **form.tie("split"),
    )
    options, test = {}, None
    if how == "test":
        test = uploads.table("Test table", "test")
    else:
        options = option_form.inputs(Setup, form.tie("setup")["key"], only=["holdout"])
    if how in ("time", "group"):
        label = (
            "The latest rows, by this column" if how == "time" else "Rows that share this column's value stay together"
        )
        options[how] = st.selectbox(label, others, **form.tie(how))
    options["weight"] = st.selectbox("Column of row weights", others, None, placeholder="None", **form.tie("weight"))
    aside(
        "If only one negative row in ten was kept, give each a weight of 10, or every probability comes out too high."
    )
    return options, test


def _columns(form: Form, plan: Plan) -> tuple[dict[str, Any], list[str]]:
    inferred = plan.table()
    # The editor forgets its edits when it leaves the screen, so they are kept here and handed back to it.
    memory = st.session_state.setdefault(form.tie("edits")["key"], {})
    key = f"{form.tie('editor')['key']}/{hash(plan)}"
    if key not in st.session_state:
        memory["start"] = inferred.assign(
            **{
                part: [
                    memory.get((part, name), value)
                    for name, value in zip(inferred["column"], inferred[part], strict=True)
                ]
                for part in ("used", "type")
            }
        )
    config: dict[str, Any] = {
        "column": "Column", "used": st.column_config.CheckboxColumn("Use"), "reason": "Why", "examples": "Examples",
        "type": st.column_config.SelectboxColumn("Type", options=COLUMN_TYPES, required=True),
    }  # fmt: skip
    start: pd.DataFrame = memory["start"]
    edited = st.data_editor(
        start,
        hide_index=True,
        column_config=config,
        disabled=["column", "reason", "examples"],
        key=key,
        alt="How each column is read",
    )
    aside(
        "Tick a column to use it, and double-click a type to change it. A number is cut into ranges; a "
        "scaled number enters as one quantity."
    )
    for part in ("used", "type"):
        for name, was, now in zip(inferred["column"], inferred[part], edited[part], strict=True):
            memory.pop((part, name), None)
            if was != now:
                memory[part, name] = now
    names, used = edited["column"], edited["used"]
    retyped = edited[used & (edited["type"] != inferred["type"])]
    changes = {
        "drop": list(names[inferred["used"] & ~used]),
        "keep": list(names[used & ~inferred["used"]]),
        "types": dict(zip(retyped["column"], retyped["type"], strict=True)),
    }
    return changes, list(names[used])


def _settings(form: Form, used: list[str]) -> dict[str, Any]:
    key, main = form.tie("settings")["key"], ("kind", "embedding_size", "hidden", "epochs")
    options = option_form.inputs(Settings, key, only=main, across=4)
    options |= kind_inputs([options["kind"]], used, key)
    if st.toggle("More settings", **form.tie("more")):
        options |= option_form.inputs(Settings, key, skip=(*main, "user", "item", "crosses"), across=4)
    return options


def kind_inputs(kinds: list[str], columns: list[str], key: str) -> dict[str, Any]:
    """Inputs that only some kinds need: the user and item of a factorisation, and hand-made crosses."""
    options: dict[str, Any] = {}
    if "mf" in kinds and len(columns) > 1:
        for index, (cell, role) in enumerate(zip(st.columns(2), ("user", "item"), strict=True)):
            options[role] = cell.selectbox(
                f"{role.capitalize()} column, for matrix factorisation", columns, index, key=f"{key}/{role}"
            )
    if "wide-deep" in kinds:
        pairs = list(combinations(columns[:60], 2))
        hint = "Every pair of the six most telling columns"
        options["crosses"] = st.multiselect(
            "Crossed columns, for Wide & Deep",
            pairs,
            format_func=" × ".join,
            placeholder=hint,
            select_all=False,
            key=f"{key}/crosses",
        )
    return options
