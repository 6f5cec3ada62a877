"""The gradient-boosted baseline: scikit-learn's histogram trees, on the rows that the networks get."""

import threading

import numpy as np

from deepfm_core.data.cells import parse_numbers
from deepfm_core.data.fields import date_part
from deepfm_core.data.keys import Floats, Ints
from deepfm_core.data.prepare import Prepared
from deepfm_core.data.schema import pick
from deepfm_core.errors import Cancelled

MOST_CATEGORIES = 250  # The trees take no more; larger fields are target-encoded.
MOST_TAGS = 50


def boosted_logits(data: Prepared, seed: int, cancel: threading.Event | None) -> tuple[Floats, int]:
    """Logits for the held-out rows, and the number of the trees' nodes."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    features, categorical = _features(data)
    train, valid = data.train, data.valid
    trees = HistGradientBoostingClassifier(early_stopping=False, categorical_features=categorical, random_state=seed)

    def fit(rows: Ints, **checks: Floats) -> None:
        trees.fit(features[rows], data.outcome[rows], data.weight[rows] if np.ptp(data.weight) else None, **checks)
        if cancel and cancel.is_set():
            raise Cancelled

    # As for the networks: the validation rows say how long to train, and are then learned from too.
    if np.ptp(data.outcome[valid]):
        trees.set_params(max_iter=1000, early_stopping=True)
        fit(train, X_val=features[valid], y_val=data.outcome[valid], sample_weight_val=data.weight[valid])
        trees.set_params(max_iter=max(int(trees.validation_score_.argmax()), 1), early_stopping=False)
    fit(np.append(train, valid))
    nodes = sum(len(tree.nodes) for [tree] in trees._predictors)
    return trees.decision_function(features[data.held]), nodes


def _features(data: Prepared) -> tuple[Floats, list[bool]]:
    columns, categorical = [], []
    new: list[Floats | Ints]
    for position, field in enumerate(data.schema.fields):
        levels, share = data.schema.levels(data.rows, position)
        if field.points:
            cells = pick(data.table, [field.column])[field.column]
            x = parse_numbers(date_part(cells, field.part) if field.part else cells)
            new = [np.clip(x, -1e300, 1e300)]
        elif field.type == "tags":
            new = [((levels == tag) * share).sum(1) for tag in field.commonest(MOST_TAGS)]
        elif field.size > MOST_CATEGORIES:
            new = [_target_encoded(levels[:, 0], data)]
        else:
            new = [levels[:, 0]]
        columns += new
        categorical += [field.type == "category" and field.size <= MOST_CATEGORIES] * len(new)
    return np.column_stack(columns).astype(float), categorical


def _target_encoded(levels: Ints, data: Prepared) -> Floats:
    from sklearn.model_selection import KFold
    from sklearn.preprocessing import TargetEncoder

    encoder = TargetEncoder(target_type="binary", smooth=10, cv=KFold(5))  # The rows are shuffled already.
    own = encoder.fit_transform(levels[data.train, None], data.outcome[data.train])
    encoded = encoder.transform(levels[:, None])
    encoded[data.train] = own
    return np.asarray(encoded[:, 0])
