import pandas as pd
import streamlit as st
from explorer import case_form, shell, uploads
from explorer.display import Halt, aside, chart, halt, heading, say
from explorer.pages import link_to, offered, path_of
from explorer.workspace import workspace

from deepfm_core import figures
from deepfm_core.explain import sentences
from deepfm_core.explain.evaluation import SCOPES

entry = shell.entry()
study, model = entry.study, entry.study.model
heading("What does the deep part add?")
if study.sample is None:
    uploads.ask_for_table("The split between the FM and the DNN is measured on rows.")
    raise Halt
say(sentences.branches(study))
result = study.branches()
basis = f"{len(result.terms):,} rows {SCOPES[study.evaluation.scope] if study.evaluation else 'of the table'}"

left, right = st.columns([3, 2], gap="large")
with right if model.has_deep else left:
    chart(figures.shares(result), "Shares of the linear, pairwise and deep terms")
    if model.has_deep:
        chart(figures.deep_orders(study.deep_orders()), "What the DNN's output is made of")
    if truth := study.truth():
        aside(f"A three-way effect was planted in this data: {' × '.join(map(model.label, truth.triple))}.")
with left:
    if model.has_deep:
        chart(figures.fm_against_dnn(result), "The FM's part against the DNN's, a dot per row")
    aside(
        f"From {basis}. A share describes this fit, not the data: the DNN can carry what an FM would have "
        "learned without it."
    )
if not (model.has_linear or model.has_pairs):
    aside("This kind of model is a DNN alone, so its FM part is only the bias.")

can_disagree = study.examples_are_real and model.has_deep and (model.has_linear or model.has_pairs)
by_field, without, *apart = st.tabs(
    ["By field", "Without a term", *["Where they disagree"] * can_disagree], key="branch-tabs", on_change="rerun"
)
if by_field.open:
    with by_field:
        chart(figures.shares_by_field(model, result), "Each field's share, by term")
if without.open:
    with without:
        if result.switched_off is None:
            halt(study.unmeasured)
        names = {
            "nothing": "The model as it is",
            "linear": "Single values switched off",
            "pairwise": "Pairs switched off",
            "deep": "DNN switched off",
        }
        present = [True, model.has_linear, model.has_pairs, model.has_deep]
        table = result.switched_off[present].rename(index=names).set_axis(pd.Index(["AUC", "Log loss"]), axis=1)
        st.table(table.map("{:.4f}".format))
        aside(
            f"On {basis}. Switching a term off is not training without it: the other terms would then take "
            "over part of its work."
        )
        demo = entry.contents.demo
        comparison = workspace().results.get((entry.id, "comparison")) or (
            demo.comparison() if demo and entry.served else None
        )
        if comparison and {"fm", "deepfm"} <= comparison.models.keys():
            row = comparison.table("deepfm").loc["fm"]
            say(
                f"Retrained without a DNN, a plain FM differs from DeepFM by {row['difference']:+.4f} ± "
                f"{row['margin']:.4f} in AUC: {row['verdict']}."
            )
        if offered("compare"):
            link_to("compare", "Compare models trained without a term")
if apart and apart[0].open:
    with apart[0]:
        for position, pull in result.disagreements(6).iterrows():
            case = study.row(int(str(position)))
            with st.container(horizontal=True, vertical_alignment="center", border=True, wrap=False):
                cells = [f"{model.label(name)}: {sentences.shown(case[name])}" for name in study.importance().index[:6]]
                st.text(
                    f"FM {pull['fm']:+.2f}, DNN {pull['dnn']:+.2f} log-odds from average\n{' · '.join(cells)}",
                    width="stretch",
                )
                if st.button("Open in Score", key=f"open/{position}"):
                    case_form.fill(study, case)
                    st.switch_page(path_of("score"))
