import streamlit as st
from explorer import case_form, case_tools, shell
from explorer.display import aside, chart, folded, heading, say

import deepfm_core as dfm
from deepfm_core import figures
from deepfm_core.explain import sentences
from deepfm_core.explain.cases import encode_case, stand_ins, unknown_in

entry = shell.entry()
study, model = entry.study, entry.study.model
case = case_form.current(study)
rows = encode_case(model, case)
result = study.explain(rows)

heading(f"Why does this {model.words.noun} score {sentences.percent(result.probability.iloc[0])}?")
say(sentences.score(study, case, result))
form, picture = st.columns([2, 3], gap="large")
with form:
    columns = list(study.importance().index) if len(model.columns) > 10 else model.columns
    with st.container(height=390 if len(columns) > 10 else "content", border=len(columns) > 10):
        for start in range(0, len(columns), 2):
            for cell, column in zip(st.columns(2), columns[start : start + 2], strict=False):
                with cell:
                    case_form.inputs(study, case, [column])
    if len(columns) > 10:
        aside(f"Scroll for all {len(columns)} inputs; the most important come first.")
    st.button(
        "Another row of the table" if study.examples_are_real else "Another made-up case",
        icon=":material/casino:",
        on_click=case_form.next_example,
        args=(study,),
    )
    if unknown := [model.label(column) for column in unknown_in(model, rows)]:
        aside(f"{sentences.series(unknown)}: the model has not learned this value, and treats it as any rare one.")
    for column, nearest in stand_ins(model, case, rows).items():
        aside(f"{model.label(column)}: training had no {case[column]}, so it is scored as {nearest}.")
    if missing := [model.label(column) for column, cell in case.items() if not cell]:
        aside(f"{sentences.series(missing)}: scored as missing.")
with picture:
    chart(figures.explanation(model, result, case), "Steps from the typical case to this one")
    how = (
        "Exact Shapley values"
        if result.exact
        else "Shapley values, the DNN's part sampled (standard errors up to "
        f"{result.errors.to_numpy().max():.1g} log-odds)"
    )
    typical = "rows of the table" if study.sample is not None else "made-up rows"
    aside(
        "The typical case has a middling score, which can differ from the overall rate. Orange raises "
        f"the score and blue lowers it. {how}, against {len(study.background().ids)} typical {typical}."
    )

for title, tool in case_tools.TOOLS.items():
    if (fold := folded(title)).open:
        with fold:
            tool(entry, case, rows, result)
if (fold := folded("Every term of the formula")).open:
    with fold:
        chart(
            figures.terms_waterfall(dfm.terms_of(model, rows)),
            "Bias, single values, pairs and DNN, adding up to the logit",
        )
        aside(
            "The formula's own terms, which sum exactly to the logit. How an effect is divided among them is "
            "partly an accident of training."
        )
if case_tools.may_score_files() and (fold := folded("Score a whole file")).open:
    with fold:
        case_tools.score_file(entry)
