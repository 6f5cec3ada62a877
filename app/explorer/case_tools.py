"""The folded parts of the Score page."""

import io
from pathlib import PurePath
from typing import Any

import pandas as pd
import streamlit as st

import deepfm_core as dfm
from deepfm_core import figures
from deepfm_core.data.schema import Rows
from deepfm_core.data.writing import write_csv
from deepfm_core.explain.attribution import Attribution
from deepfm_core.explain.cases import Case, encode_case
from deepfm_core.explain.sentences import percent, series, shown
from deepfm_core.model.batch import FileScorer
from explorer import links, uploads
from explorer.display import aside, chart, literal, say
from explorer.entries import Entry
from explorer.hosting import hosting


def _what_if(entry: Entry, case: Case, rows: Rows, result: Attribution) -> None:
    model, fields = entry.study.model, entry.study.ranked_fields()
    field = links.select("Field to vary", "vary", fields, fields[0], model.label, width=300)
    chart(figures.sweep(model, dfm.sweep(model, rows, field)), "This case's score for each value of one field")
    aside("Everything else stays as it is. This shows what the model would say, not what would happen.")


def _fewest_changes(entry: Entry, case: Case, rows: Rows, result: Attribution) -> None:
    study, model, now = entry.study, entry.study.model, result.probability.iloc[0]
    if study.sample is None:
        uploads.ask_for_table("Only combinations that occur in the data are suggested, so this needs rows.")
        return
    left, right = st.columns(2, gap="large")
    with left:
        default = list(study.importance().index[:2])
        alter = links.several("Columns that may change", "alter", model.columns, default, model.label, max_selections=8)
    usual = min(max(round(100 * (study.rate() or 0.5), 1), 0.1), 99.9)
    threshold = right.number_input("Threshold (%)", 0.01, 99.99, usual, 1.0, "%g", key=links.key("threshold")) / 100
    side = f"{'to below' if now >= threshold else 'to at least'} {100 * threshold:g}%"
    ways = study.fewest_changes(rows, threshold, alter)
    if not ways:
        say(
            "No change of up to three of these columns, to values that occur together in the data, takes the "
            f"score from {percent(now)} {side}."
        )
        return
    count = len(ways[0].values)
    say(f"Changing {'one column' if count == 1 else f'{count} columns'} takes the score from {percent(now)} {side}:")
    for way in ways:
        changes = series(
            [f"{model.label(column)} from {shown(case[column])} to {value}" for column, value in way.values.items()]
        )
        st.markdown(f"- {literal(changes)}: **{percent(way.probability)}** (seen in {way.rows:,} rows)")


def _side_by_side(entry: Entry, case: Case, rows: Rows, result: Attribution) -> None:
    study, model, key = entry.study, entry.study.model, links.key("pinned")
    st.button("Pin this case", icon=":material/push_pin:", on_click=st.session_state.__setitem__, args=(key, case))
    pinned = st.session_state.get(key)
    if pinned is None or pinned == case:
        aside("Pin a case, then change the inputs above: the two appear here side by side.")
        return
    other = study.explain(encode_case(model, pinned))
    names = f"Pinned: {percent(other.probability.iloc[0])}", f"This one: {percent(result.probability.iloc[0])}"
    left, right = st.columns([2, 3], gap="large")
    differences = [(model.label(c), shown(pinned[c]), shown(case[c])) for c in case if pinned[c] != case[c]]
    left.dataframe(
        pd.DataFrame(differences, columns=["Differs in", *names]), hide_index=True, alt="Where the cases differ"
    )
    with right:
        values = {names[0]: other.values.iloc[0], names[1]: result.values.iloc[0]}
        chart(figures.side_by_side(model, values), "The two cases' explanations")


def _parts(entry: Entry, case: Case, rows: Rows, result: Attribution) -> None:
    chart(figures.fm_and_dnn(entry.study.model, result), "Each column's effect, as its FM part and its DNN part")
    if st.toggle("Check against Integrated Gradients (Captum)", key=links.key("captum")):
        other = entry.study.explain(rows, "integrated-gradients")
        values = {"Shapley values": result.values.iloc[0], "Integrated Gradients": other.values.iloc[0]}
        chart(figures.side_by_side(entry.study.model, values), "The two methods' explanations")
        aside(
            f"Convergence error of Integrated Gradients: {abs(other.gap.iloc[0]):.4f} log-odds. The methods "
            "agree on the FM, and may differ on the DNN."
        )


TOOLS = {
    "What if one field were different?": _what_if,
    "What would it take to cross a threshold?": _fewest_changes,
    "Two cases side by side": _side_by_side,
    "FM and DNN parts, and a second method": _parts,
}


def may_score_files() -> bool:
    return hosting().can_upload


def score_file(entry: Entry) -> None:
    def read(file: Any, reading: dict[str, Any]) -> tuple[str, bytes, list[str]]:
        scorer, scored = FileScorer(entry.study.model, file, limits=hosting().limits, **reading), io.BytesIO()
        write_csv(scorer, scored)
        return f"{PurePath(file.name).stem}-scored.csv", scored.getvalue(), scorer.notes

    if done := uploads.receive("A table with the model's columns", f"score/{entry.id}", read):
        name, data, notes = done
        st.download_button(
            "Download with scores",
            lambda: data,
            name,
            "text/csv",
            type="primary",
            icon=":material/download:",
            on_click="ignore",
        )
        st.markdown("\n".join(f"- {literal(note)}" for note in notes))
