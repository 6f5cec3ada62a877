"""Quality of scores against yes/no outcomes, with row weights. Plain NumPy, so that it loads at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def by_score(outcome: Array, score: Array, weight: Array) -> tuple[Array, Array, Array, Array]:
    """Distinct scores, rising; each row's place among them; the positive and negative weight at each."""
    scores, place = np.unique(score, return_inverse=True)
    return scores, place, np.bincount(place, weight * outcome), np.bincount(place, weight * (1 - outcome))


def auc_influence(outcome: Array, score: Array, weight: Array) -> tuple[float, Array]:
    """AUC, and each row's pull on it (DeLong's method): the pulls' squares sum to its variance."""
    _, place, yes, no = by_score(outcome, score, weight)
    if not yes.sum() or not no.sum():
        return np.nan, np.full(len(score), np.nan)
    beats = (no.cumsum() - no / 2) / no.sum()  # The share of negatives that a positive here outranks.
    beaten = 1 - (yes.cumsum() - yes / 2) / yes.sum()
    area = float((yes * beats).sum() / yes.sum())
    pull = np.where(outcome == 1, (beats[place] - area) / yes.sum(), (beaten[place] - area) / no.sum())
    return area, pull * weight


def auc(outcome: Array, score: Array, weight: Array) -> float:
    return auc_influence(outcome, score, weight)[0]


def log_loss_influence(outcome: Array, logit: Array, weight: Array) -> tuple[float, Array]:
    """Mean log loss, and each row's pull on it."""
    losses = np.logaddexp(0, np.where(outcome == 1, -logit, logit).astype(np.float64))
    mean = float(np.average(losses, weights=weight))
    return mean, (losses - mean) * weight / weight.sum()


def precision_influence(outcome: Array, score: Array, weight: Array) -> tuple[float, Array]:
    """Average precision (the area under precision against recall), and each row's pull on it."""
    _, place, yes, no = by_score(outcome, score, weight)
    if not yes.sum():
        return np.nan, np.full(len(score), np.nan)
    flagged = np.maximum((yes + no)[::-1].cumsum()[::-1], 1e-300)
    precision = yes[::-1].cumsum()[::-1] / flagged
    area = float((yes * precision).sum() / yes.sum())
    # A row is flagged at every threshold up to its score, and moves the precision at each.
    as_yes = precision - area + (yes * (1 - precision) / flagged).cumsum()
    as_no = -(yes * precision / flagged).cumsum()
    return area, np.where(outcome == 1, as_yes[place], as_no[place]) * weight / yes.sum()


def sigmoid(logit: Any) -> Any:
    return np.exp(-np.logaddexp(0, -np.asarray(logit, dtype=np.float64)))


def log_odds(probability: Any) -> Any:
    safe = np.clip(np.asarray(probability, dtype=np.float64), 1e-9, 1 - 1e-9)
    return np.log(safe / (1 - safe))
