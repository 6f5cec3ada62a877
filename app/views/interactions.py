import pandas as pd
import streamlit as st
from explorer import links, model_panel, running, shell, uploads
from explorer.display import aside, chart, halt, heading, literal, say, section
from explorer.jobs import Job
from explorer.value_search import find_values
from explorer.workspace import workspace

import deepfm_core as dfm
from deepfm_core import figures
from deepfm_core.explain import sentences
from deepfm_core.figures.interactions import MOST_FIELDS, MOST_VALUES

entry, own = shell.entry(), workspace()
study, model = entry.study, entry.study.model
heading("Which combinations matter?")
if len(model.fields) < 2 or not (model.has_pairs or model.has_deep):
    halt("This model adds up one effect per field, so it has no interactions. A DeepFM on two or more columns does.")
views = {"whole": "Whole model"} if study.sample is not None else {}
views |= {"centred": "FM, centred", "raw": "FM, raw ⟨vᵢ,vⱼ⟩"} if model.has_pairs else {}
if not views:
    uploads.ask_for_table("This model has no pair term, and what its DNN does with pairs only shows on rows.")
    halt("Embeddings and Score work without a table.")
say(sentences.combinations(study))

first, second = sentences.leading_pair(study)
with st.container(horizontal=True, vertical_alignment="bottom"):
    view = links.segments("View", "view", views, "whole" if study.whole_is_quick or not model.has_pairs else "centred")
    a = links.select("First field", "a", model.fields, first, model.label)
    others = [name for name in model.fields if name != a]
    b = links.select("Second field", "b", others, second if second != a else first, model.label)
    with st.popover("Options", icon=":material/tune:"):
        unseen = links.remember("unseen", False, lambda text: text == "True")
        st.toggle(
            "Show pairs that no row has",
            help="Marked with a cross. Estimating such pairs is what an FM is for.",
            **links.widget("unseen"),
        )
        crowded = len(model.fields) > MOST_FIELDS
        every = crowded and st.toggle("Show every field in the overview", key=links.key("every"))
        also = (
            find_values(literal(f"Also show, of {model.label(a)}"), "show", model, a, most=8),
            find_values(literal(f"Also show, of {model.label(b)}"), "show", model, b, most=8),
        )


def open_clicked() -> None:
    for point in st.session_state[f"fields/{entry.id}/{a}/{b}"]["selection"]["points"]:
        for side, position in zip("ab", point.get("customdata", ()), strict=False):
            links.put(side, model.fields[position])


@st.fragment(run_every=1)
def wait_for_whole() -> None:
    if study.whole_interactions_if_ready() is not None:
        st.rerun()
    aside("The whole model's overview is being worked out. Meanwhile this shows the FM's, centred.")


left, right = (st.container(), st.container()) if every else st.columns([4, 5], gap="medium")
with left:
    strengths = study.whole_interactions_if_ready() if view == "whole" else None
    figure = figures.field_heatmap(
        model,
        study.fm_interactions() if strengths is None else strengths,
        "centred" if strengths is None and view == "whole" else view,
        (a, b),
        60 if every else MOST_FIELDS,
    )
    chart(
        figure,
        "Strength of each pair of fields",
        key=f"fields/{entry.id}/{a}/{b}",
        on_select=open_clicked,
        selection_mode="points",
    )
    if view == "whole" and strengths is None:
        wait_for_whole()
    shown = f" These are the {MOST_FIELDS} fields with the strongest pairs." if crowded and not every else ""
    aside(f"How much each pair of fields typically moves the score, in log-odds. Click a cell to open it.{shown}")
with right:
    pair = study.pair(a, b, view, also)
    if pair.effect.empty:
        halt("One of these fields has no value common enough to show.")
    chart(figures.value_heatmap(model, pair, unseen=unseen, also=also), "Interaction of each pair of values")
    cut = (
        " Large fields show their commonest values; find others under Options."
        if max(pair.effect.shape) > MOST_VALUES
        else ""
    )
    blank = (
        f" Blank cells have {'under 10' if study.private else 'no'} rows."
        if pair.rows is not None and (pair.rows == 0).any(axis=None) and not unseen
        else ""
    )
    aside(sentences.VIEWS[view] + blank + cut)

if truth := study.truth():
    with left:
        section("What was planted")
        names = [f"{model.label(x)} × {model.label(y)}" for x, y in truth.pairs]
        say(f"This data is simulated, with three pairs planted: {sentences.series(names)}.")
        tables = truth.pairs | {(y, x): table.T for (x, y), table in truth.pairs.items()}
        say(
            "The planted table is drawn on the same scale as the learned one above it."
            if (a, b) in tables
            else "Nothing was planted for the chosen pair."
        )
    if (a, b) in tables:
        with right:
            st.markdown("**Planted**")
            chart(figures.value_heatmap(model, pair, also=also, planted=tables[a, b]), "The planted interaction")
if study.sample is None:
    uploads.ask_for_table("Without rows, support is unknown and the DNN's part of an interaction is not shown.")

found = study.findings().groupby(["field_a", "field_b"]).head(3).head(8)
if not found.empty:
    section("The clearest combinations")
    running.in_full("interactions")
    checked: pd.DataFrame | None = own.results.get((entry.id, "stability"))
    marks = {
        True: " :green-badge[holds in all 3 retrainings]",
        False: " :orange-badge[does not hold in all 3 retrainings]",
    }
    st.markdown("\n".join(
        f"- {literal(sentences.finding(model, row))}{'' if checked is None else marks[bool(checked['holds'].iloc[i])]}"
        for i, row in enumerate(found.itertuples())
    ))  # fmt: skip

    def check(job: Job) -> None:
        assert study.table is not None
        own.keep_result(entry, "stability", dfm.stability(model, study.table, found, **job.hooks))

    if checked is None and model.training and model_panel.may_copy(entry):
        help = "Trains the model three more times from other random starts, and marks the findings that come back."
        st.button(
            "Check stability",
            help=help,
            disabled=own.busy,
            on_click=own.start,
            args=("Checking stability", "interactions", check),
        )
