import streamlit as st
from explorer import links, model_panel, running, shell, training_form
from explorer.display import Halt, aside, chart, halt, heading, say, section
from explorer.entries import Contents, served
from explorer.jobs import Job
from explorer.pages import path_of
from explorer.workspace import workspace

import deepfm_core as dfm
from deepfm_core import figures
from deepfm_core.explain import sentences
from deepfm_core.explain.comparison import Comparison
from deepfm_core.model.training import recipe
from deepfm_core.settings import COMPARED, CROSSED, KINDS, TITLES

entry, own = shell.entry(), workspace()
held, model = entry.contents, entry.study.model
fresh: Comparison | None = own.results.get((entry.id, "comparison"))
result = fresh or (held.demo.comparison() if held.demo and entry.served else None)
heading(
    "Would something simpler do?",
    sentences.comparison(result) if result else "",
)
running.in_full("compare")


def open_member(comparison: Comparison, kind: str) -> None:
    if fresh:
        member = comparison.models[kind].worded_as(model.words)
        id = own.add(
            f"{TITLES[kind]}: {entry.name.split(': ')[-1]}", Contents(member, held.table, held.test, held.demo)
        ).id
        own.keep_result(own.entries[id], "comparison", comparison)
    else:
        demo = entry.id.split(".")[0]
        id = f"{demo}.{kind}" if f"{demo}.{kind}" in served() else demo
    shell.open_entry(id)
    st.switch_page(path_of("overview"))


if result:
    picture, controls = st.columns([3, 1], gap="large")
    with controls:
        against = links.select(
            "Measured against", "against", list(result.quality.index), result.reference, TITLES.__getitem__
        )
        if kind := st.menu_button("Open a model", list(result.models), format_func=TITLES.__getitem__, width="stretch"):
            open_member(result, kind)
    with picture:
        chart(figures.comparison(result.table(against)), "Each model's AUC against the reference")
    st.table(sentences.comparison_table(result, against), hide_index=True)
    when = "" if fresh else " Worked out in advance."
    aside(
        f"All on the same {result.rows:,} held-out rows. An interval covers the luck of those rows, not the "
        f"luck of training.{when}"
    )
    section("Why factorise?")
    say(
        "A hand-made cross learns a weight for each pair of values that it has seen. An FM builds a pair's "
        "effect from the two values' vectors, so it can also score pairs that never occurred."
    )
    say(sentences.new_pairs(result, model.words))
    if result.quality["new_auc"].notna().any():
        baseline = CROSSED if CROSSED in result.models else against
        st.table(sentences.comparison_table(result, baseline, "new").iloc[:, :5], hide_index=True)

if not model_panel.may_copy(entry):
    halt("This site does not train models for its visitors.")
if held.table is None or entry.study.evaluation is None:
    model_panel.ask_for_outcomes(entry)
    raise Halt
with st.expander("Run another comparison") if result else st.container():
    say("Train the alternatives on the same rows, and see.")
    kinds = st.multiselect("Kinds of model", list(KINDS), COMPARED, TITLES.__getitem__, key=links.key("kinds"))
    chosen = training_form.kind_inputs(kinds, model.columns, links.key("compare"))
    aside("Boosted trees (scikit-learn) are added as a baseline, and with Wide & Deep, its crosses alone.")

    def work(job: Job) -> None:
        assert held.table is not None
        label, options = recipe(model, held.table)
        options |= chosen | {"holdout": options.get("holdout") or 0.2}
        own.keep_result(
            entry,
            "comparison",
            dfm.compare(held.table, label, kinds=kinds, test=held.test, **job.limited_hooks, **options),
        )

    st.button(
        "Compare",
        type="primary",
        disabled=own.busy or not kinds,
        on_click=own.start,
        args=("Comparing", "compare", work),
    )
