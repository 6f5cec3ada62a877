import io

import streamlit as st
from explorer import links, model_panel, shell
from explorer.display import aside, chart, halt, heading, literal, say
from explorer.value_search import find_values

import deepfm_core as dfm
from deepfm_core import figures
from deepfm_core.data.writing import write_csv
from deepfm_core.explain import sentences
from deepfm_core.explain.embeddings import RARE

entry = shell.entry()
study, model = entry.study, entry.study.model
heading("Which values behave alike?")
if not model.has_vectors:
    halt("This kind of model has no embeddings: it learns one weight per value. The Overview shows those effects.")
answer = st.container()
picture, controls = st.columns([5, 2], gap="medium")

with controls:
    name = links.select("Field", "field", model.fields, study.field_to_map(), model.label)
    found = find_values("Find a value", "value", model, name, most=1)
    near = st.container()
    with st.popover("Map options", icon=":material/tune:", width="stretch"):
        method = links.segments(
            "Layout",
            "method",
            {"pca": "PCA", "t-sne": "t-SNE"},
            "pca",
            help="PCA keeps large distances; t-SNE keeps neighbours together.",
        )
        dimensions = links.segments("Dimensions", "dimensions", {2: "2-D", 3: "3-D"}, 2)
        others = [other for other in model.fields if other != name]
        fields = (name, *links.several("Add other fields", "with", others, show=model.label, max_selections=7))
        columns = [] if study.table is None or len(fields) > 1 else [c for c in study.table.columns if c != name]
        colour_by = links.select(
            "Colour by",
            "colour",
            ["", *columns],
            "",
            lambda c: model.label(c) if c else "Field" if fields[1:] else "Effect",
        )

result = study.map(fields, method, dimensions, found)
points, marked = result.points, found or study.most_alike(name)
colour = points["field"].map(model.label) if fields[1:] else None
if colour_by:
    colour = points["value"].map(study.typical_of(name, colour_by)).rename(model.label(colour_by))
with answer:
    say(sentences.alike(study, name))
with picture:
    figure = figures.embedding_map(model, result, colour=colour, find=marked)
    chart(figure, "Map of the field's values", config={"displayModeBar": "hover"})
    hidden = f" {result.left_out:,} less frequent values are not drawn; search to see one." if result.left_out else ""
    aside(
        "Values on the same side of the centre combine with other fields in similar ways; a flat map shows "
        f"only part of that. Larger dots have more rows.{hidden}"
    )

own = points[points["field"] == name]
if len(own) > 1:
    with near:
        centre = (own[own["value"].isin(marked)] if marked else own).nlargest(1, "rows")
        value = centre["value"].iloc[0]
        st.markdown(f"**Most like {literal(value)}**")
        if centre["rare"].iloc[0]:
            aside(f"It is in fewer than {RARE} rows, so its place means little.")
        similar = dfm.neighbours(model, name, value, most=5, common=not found)["similarity"]
        names = "Value" if found else "Common value"
        st.table(
            {names: list(map(literal, similar.index)), "Similarity": [f"{x:.2f}" for x in similar]}, hide_index=True
        )


def export() -> bytes:
    file = io.BytesIO()
    table = dfm.embeddings(model, name, background=study.background())
    write_csv([table.rename_axis("value").reset_index()], file)
    return file.getvalue()


if entry.downloadable:
    controls.download_button(
        "Export vectors",
        export,
        model_panel.file_name(entry, "-embeddings.csv"),
        "text/csv",
        icon=":material/download:",
        on_click="ignore",
        width="stretch",
    )
