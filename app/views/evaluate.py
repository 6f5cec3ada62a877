import streamlit as st
from explorer import links, model_panel, shell
from explorer.display import Halt, aside, chart, heading, literal, say, section, warn

from deepfm_core import figures
from deepfm_core.explain import sentences

study = shell.entry().study
model, result, words = study.model, study.evaluation, study.model.words
history = model.training.history if model.training else ()
heading("How good is it?", sentences.quality(study))
if result is None:
    model_panel.ask_for_outcomes(shell.entry())
    if history:
        chart(figures.training_curves(history), "Training curves")
    raise Halt
if not result.held_out:
    warn(
        "These rows are not known to be held out from training, so the figures may be better than new rows would give."
    )

left, right = st.columns([3, 2], gap="large")
with left:
    say(sentences.separation(study))
    chart(figures.by_score(model, study.calibration()), "What happened, from the lowest scores to the highest")
with right:
    meanings = {
        "auc": ("AUC", "How often a positive row outscores a negative one. Guessing gives 0.5."),
        "log_loss": (
            "Log loss",
            f"How far off the chances are; lower is better. The base rate gives {result.base_log_loss:.3f}.",
        ),
        "pr_auc": ("PR-AUC", f"Average precision over all thresholds. Guessing gives {result.rate:.3f}."),
    }
    for name, (value, low, high) in result.table().iterrows():
        label, meaning = meanings[str(name)]
        with st.container(horizontal=True, vertical_alignment="center", border=True, wrap=False):
            st.metric(label, f"{value:.3f}", width=110)
            aside(f"95% interval {low:.3f} to {high:.3f}. {meaning}")

section("If the highest scores are flagged")
step = 1.0 if result.rate > 0.05 else 0.1 if result.rate > 0.005 else 0.01
top = min(100.0, 200 * step) - step
start = study.curves().query("flagged >= @result.rate")["threshold"].iloc[0]
default = min(max(round(100 * start / step) * step, step), top)
threshold = st.slider("Flag a score of at least", step, top, default, step, "%g%%", key=links.key("flag")) / 100
counts = result.confusion(threshold)
say(sentences.confusion(words, counts))
st.table(
    {
        " ": ["Flagged", "Not flagged"],
        literal(f"{words.nouns.capitalize()} that {sentences.plural(words, past=True)}"): [
            f"{counts.hits:,.0f} caught",
            f"{counts.misses:,.0f} missed",
        ],
        "The others": [f"{counts.false_alarms:,.0f} false alarms", f"{counts.passes:,.0f} rightly left alone"],
    },
    hide_index=True,
)

slices, curves, training = st.tabs(
    ["Where it does worst", "ROC, precision, calibration and lift", "Training curves"],
    key="quality-tabs",
    on_change="rerun",
)
if slices.open:
    with slices:
        fields = study.ranked_fields()
        table = study.slices(links.select("Slice by", "slice", fields, fields[0], model.label, width=300))
        if table["auc"].notna().any():
            chart(figures.slices(table, result.auc), "AUC within each value of the field, worst first")
            aside(
                "Within a slice the field itself no longer helps to tell rows apart, so slices often fall "
                "below the whole."
            )
        else:
            st.info("No value of this field has 30 rows with both outcomes. Try another field.")
if curves.open:
    with curves:
        charts = {
            "ROC": figures.roc(study.curves()),
            "Precision and recall": figures.precision_recall(study.curves()),
            "Calibration": figures.calibration(study.calibration()),
            "Lift": figures.lift(study.curves()),
        }
        for cell, (title, figure) in zip(
            [*st.columns(2, gap="large"), *st.columns(2, gap="large")], charts.items(), strict=True
        ):
            with cell:
                st.markdown(f"**{title}**")
                chart(figure, title)
if training.open:
    with training:
        if history:
            chart(figures.training_curves(history), "Training curves")
            aside("Validation rows are a part of the training rows, set aside to decide when to stop.")
        else:
            st.info("This model was imported, so it has no training history.")
aside(f"Figures from {result.basis}.")
