from html import escape

import streamlit as st
from explorer import case_form, links, model_panel, shell
from explorer.display import aside, chart, folded, heading, literal, say
from explorer.pages import PAGES, link_to

from deepfm_core import figures
from deepfm_core.explain.cases import encode_case
from deepfm_core.story import STEPS, why_pairs_are_cheap

entry = shell.entry()
study = entry.study
number = links.choice("step", range(1, len(STEPS) + 1), 1)
step, case = STEPS[number - 1], case_form.current(study)

with st.container(horizontal=True, vertical_alignment="center"):
    aside(f"{study.model.words.title} · Step {number} of {len(STEPS)}")
    st.space("stretch")
    link_to(step.page, f"More on the {PAGES[step.page][0]} page")
    buttons = st.container(horizontal=True, width="content", wrap=False)
    buttons.button(
        "Back",
        disabled=number == 1,
        on_click=links.put,
        args=("step", number - 1),
        shortcut="Left",
    )
    buttons.button(
        "Next",
        type="primary",
        disabled=step is STEPS[-1],
        on_click=links.put,
        args=("step", number + 1),
        shortcut="Right",
    )

heading(step.title)
said, figure = step.tell(study, case)
words, picture = st.columns([2, 3], gap="large")
with words:
    # The theme has one size of body text, and a room needs a larger one.
    st.html("".join(f'<p style="font-size: 1.4rem; line-height: 1.4">{escape(line)}</p>' for line in said if line))
    if step is STEPS[-1]:
        for cell, column in zip(st.columns(2) * 2, study.importance().index, strict=False):
            with cell:
                case_form.inputs(study, case, [column])
if figure is not None:
    large = {"tickfont_size": 15, "title_font_size": 15}
    figure.update_layout(font_size=15, legend_font_size=15, height=max(figure.layout.height, 400)).update_xaxes(**large)
    if step.page != "interactions":
        figure.update_yaxes(**large)
    with picture:
        chart(figure, step.title)
        if step is STEPS[-1]:
            aside(
                "The typical case has a middling score, which can differ from the overall rate. Change the "
                "inputs and watch."
            )

if (inside := folded("How DeepFM works")).open:
    with inside:
        say(
            "Each value is looked up as a short list of numbers, its vector. Every value adds a weight of its own; "
            "every pair of values adds the product of their two vectors; and a neural network reads all the vectors "
            "at once. The sum becomes a chance. These are the numbers for the case in the last step."
        )
        chart(
            figures.architecture(study.model, encode_case(study.model, case), case),
            "The network, with this case's numbers",
        )
        if cheap := why_pairs_are_cheap(study, case):
            st.markdown(f"**Why pairs are cheap.** {literal(cheap)}")
            st.latex(
                r"\sum_{i<j} \langle v_i, v_j \rangle = \tfrac12 \Big( \big\| \sum_i v_i \big\|^2 - \sum_i "
                r"\|v_i\|^2 \Big)"
            )
model_panel.report_button(entry)
