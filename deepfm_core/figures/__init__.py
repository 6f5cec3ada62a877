"""Result in, Plotly figure out: the charts of the app, the report and notebooks."""

from deepfm_core.figures.branches import deep_orders, fm_against_dnn, shares, shares_by_field
from deepfm_core.figures.case import explanation, fm_and_dnn, side_by_side, sweep, terms_waterfall
from deepfm_core.figures.embeddings import embedding_map
from deepfm_core.figures.interactions import field_heatmap, value_heatmap
from deepfm_core.figures.network import architecture
from deepfm_core.figures.overall import base_rate, effects, importance
from deepfm_core.figures.quality import (
    by_score,
    calibration,
    comparison,
    lift,
    precision_recall,
    roc,
    slices,
    training_curves,
)

__all__ = [
    "architecture",
    "base_rate",
    "by_score",
    "calibration",
    "comparison",
    "deep_orders",
    "effects",
    "embedding_map",
    "explanation",
    "field_heatmap",
    "fm_against_dnn",
    "fm_and_dnn",
    "importance",
    "lift",
    "precision_recall",
    "roc",
    "shares",
    "shares_by_field",
    "side_by_side",
    "slices",
    "sweep",
    "terms_waterfall",
    "training_curves",
    "value_heatmap",
]
