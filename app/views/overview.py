import pandas as pd
import streamlit as st
from explorer import links, model_panel, shell
from explorer.display import aside, chart, folded, literal, say, section, warn
from explorer.pages import link_to

from deepfm_core import figures
from deepfm_core.explain import sentences
from deepfm_core.settings import TITLES

entry = shell.entry()
study = entry.study
model, training = study.model, study.model.training

with st.container(horizontal=True, horizontal_alignment="distribute", vertical_alignment="center"):
    st.title(literal(model.words.title), anchor=False, width="content")
    link_to("walkthrough", "New here? Take the five-minute tour")
say(sentences.prediction(study))
say(sentences.quality(study))
left, right = st.columns([2, 3], gap="large")
with left:
    with st.container(height=48, border=False, horizontal=True, vertical_alignment="center"):
        section("What matters most?")
    say(sentences.importance(study))
    chart(figures.importance(model, study.importance()), "Each column's share of the influence on the score")
with right:
    with st.container(height=48, border=False, horizontal=True, wrap=False, vertical_alignment="center"):
        section("How does it matter?")
        fields = study.ranked_fields()
        field = links.select("Field", "effect", fields, fields[0], model.label, label_visibility="collapsed", width=170)
    say(sentences.effect(study, field))
    planted = truth.main.get(field) if (truth := study.truth()) else None
    chart(figures.effects(model, study.effects(field), planted), "The score for each value of the chosen field")

with st.container(horizontal=True):
    link_to("interactions", "See what matters in combination")
    link_to("score", "Try a case")
    if model_panel.may_copy(entry):
        link_to("train", "Use your own table")
kind = TITLES[training.settings.kind] if training else "imported"
aside(f"Model: {kind}. These are patterns in the data, not proof of cause. {model.words.source}")
for note in training.notes if training and not entry.private else ():
    warn(note)

with st.expander("The columns"):
    rows = [(model.label(name), read_as, "") for name, read_as in model.schema.column_types().items()]
    rows += [
        (name, "left out", why) for name, why in (training.left_out if training and not entry.private else {}).items()
    ]
    st.dataframe(pd.DataFrame(rows, columns=["Column", "Read as", "Why"]), hide_index=True, alt="The model's columns")
if model_panel.may_copy(entry) and (words := folded("Change the title and wording")).open:
    with words:
        model_panel.wording(entry)
model_panel.downloads(entry)
