"""A model's story in seven steps, which the walkthrough shows one at a time and the report all at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import plotly.graph_objects as go

from deepfm_core import figures
from deepfm_core.explain import sentences
from deepfm_core.explain.cases import Case, encode_case
from deepfm_core.explain.study import Study

_PLAIN_SCALE = {"title_text": "← lowers · raises the score →", "showticklabels": False}  # No log-odds in the story.
Told = tuple[list[str], go.Figure | None]


@dataclass(frozen=True)
class Step:
    title: str
    page: str  # The app's page that goes further.
    tell: Callable[[Study, Case], Told]  # Plain sentences, some perhaps empty, and a chart.


def _predicted(study: Study, _: Case) -> Told:
    rate = study.rate()
    return [sentences.prediction(study)], None if rate is None else figures.base_rate(study.model, rate)


def _quality(study: Study, _: Case) -> Told:
    if study.evaluation is None:
        history = study.model.training.history if study.model.training else ()
        return [sentences.quality(study)], figures.training_curves(history) if history else None
    return [sentences.separation(study), sentences.quality(study)], figures.by_score(study.model, study.calibration())


def _importance(study: Study, _: Case) -> Told:
    said = [sentences.importance(study), sentences.effect(study, study.ranked_fields()[0])]
    return [*said, "These are patterns in the data, not proof of cause."], figures.importance(
        study.model, study.importance(), 8
    )


def _alike(study: Study, _: Case) -> Told:
    if not study.model.has_vectors:
        return ["This model learns one weight per value, and so has no notion of which values are alike."], None
    field = study.field_to_map()
    said = [
        sentences.alike(study, field),
        "Values on the same side of the centre combine with the other fields in similar ways.",
    ]
    chart = figures.embedding_map(study.model, study.map((field,)), find=study.most_alike(field))
    return said, chart.update_traces(marker_colorbar=_PLAIN_SCALE, selector=lambda trace: trace.marker.colorscale)


def _combinations(study: Study, _: Case) -> Told:
    model, said = study.model, [sentences.combinations(study)]
    if not study.strongest_pairs() or not (model.has_pairs or (model.has_deep and study.sample is not None)):
        return said, None
    a, b = sentences.leading_pair(study)
    found = study.findings().query("field_a == @a and field_b == @b").head(1)
    said += [sentences.finding(model, row) for row in found.itertuples()]
    also = (tuple(found["value_a"]), tuple(found["value_b"]))
    pair = study.pair(a, b, "centred" if study.sample is None else "whole")
    if found.empty and study.evaluation:
        said.append("The chart shows the model's strongest pair, which may be noise.")
    return said, figures.value_heatmap(model, pair, also=also).update_traces(
        colorbar=_PLAIN_SCALE, selector={"type": "heatmap"}
    )


def _deep(study: Study, _: Case) -> Told:
    intro = (
        "A score is a sum: of single values, of pairs, and of a neural network (the DNN) that can learn any pattern."
    )
    return [intro if study.model.has_deep else "", sentences.branches(study)], figures.shares(study.branches())


def _case(study: Study, example: Case) -> Told:
    result = study.explain(encode_case(study.model, example))
    return [sentences.score(study, example, result)], figures.explanation(study.model, result, example)


STEPS = (
    Step("What is predicted?", "overview", _predicted),
    Step("How well?", "evaluate", _quality),
    Step("What matters most?", "overview", _importance),
    Step("Which values behave alike?", "embeddings", _alike),
    Step("Which combinations matter?", "interactions", _combinations),
    Step("What does the deep part add?", "fm_vs_dnn", _deep),
    Step("Why this score?", "score", _case),
)


def why_pairs_are_cheap(study: Study, example: Case) -> str:
    """The FM's shortcut, with this case's own numbers."""
    model, network = study.model, study.model.network
    if network.architecture.pairs != "dot":
        return ""
    e = network.embed(encode_case(model, example)).vectors[0, network.in_pairs].double().numpy()
    scale = 1 if network.dimension_scale is None else network.dimension_scale.numpy()
    of_sum, of_each, m = np.sum(scale * e.sum(0) ** 2), np.sum(scale * e**2), len(e)
    return (
        f"{m} fields make {m * (m - 1) // 2:,} pairs, but the model never visits them one by one. It adds up the {m} "
        f"vectors and squares the sum ({of_sum:.3f}), takes away each vector's own square ({of_each:.3f}), and halves "
        f"what is left: {(of_sum - of_each) / 2:+.3f}. That is exactly the sum over all pairs, in one pass "
        "over the fields."
    )
