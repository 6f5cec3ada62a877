"""The user's vocabularies and scalers, in whatever form they were kept."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from deepfm_core.data.keys import Floats, Ints, keyed
from deepfm_core.errors import InputError, listing
from deepfm_core.model.importers.source import Input, unsupported

UNSEEN, PADDING = "__OOV__", "__PAD__"  # FuxiCTR's names, which any mapping may use.


@dataclass(frozen=True)
class Vocabulary:
    keys: list[str]
    indices: Ints  # Each key's row in the source's table.
    unseen: int | None = None
    missing: int | None = None
    padding: tuple[str, ...] = ()  # Tags that the source takes for padding.


@dataclass(frozen=True)
class Scaler:
    """As in `Field`."""

    shift: float = 0.0
    scale: float = 1.0
    bounds: tuple[float, ...] = ()


def by_column(given: Any, what: str, inputs: list[Input], others: Any) -> dict[str, tuple[Any, int | None]]:
    """Per input: its encoder, and its place among the columns of one that was fitted on several.

    `others` are names that may have an encoder though the network does not read them.
    """
    if given is None:
        return {}
    found: dict[str, tuple[Any, int | None]]
    if hasattr(given, "feature_names_in_"):
        found = {str(name): (given, place) for place, name in enumerate(given.feature_names_in_)}
    elif isinstance(given, Mapping):
        found = {str(name): (one, None) for name, one in given.items()}
    else:
        raise InputError(
            f"Cannot tell which columns the {type(given).__name__} in {what}= is for. "
            "Give a dict by column name, or fit it on a DataFrame."
        )
    names = {one.name: one.name if one.name in found else one.table for one in inputs}
    lacking = [name for name, key in names.items() if key not in found]
    if lacking and (strange := sorted(found.keys() - {*names.values(), *map(str, others)})):
        raise InputError(f"{what}= names {listing(strange)}, but has nothing for the network's {listing(lacking)}.")
    return {name: found[key] for name, key in names.items() if key in found}


def own_indices(one: Input) -> Vocabulary:
    """The vocabulary of a column that holds the source's indices."""
    padding = ("0",) if one.type == "tags" else ()
    indices = np.arange(len(padding), one.size)
    return Vocabulary(list(map(str, indices.tolist())), indices, one.unseen, padding=padding)


def read_vocabulary(one: Input, encoder: Any, place: int | None) -> Vocabulary:
    values, indices, unseen = _entries(one.name, encoder, place)
    if not len(indices) or indices.dtype.kind not in "iu":
        raise InputError(f'The vocabulary of "{one.name}" must map each value to its index, a whole number.')
    every = np.append(indices, unseen or 0)
    if len(outside := every[(every < 0) | (every >= one.size)]):
        raise InputError(
            f'The vocabulary of "{one.name}" has the index {outside[-1]:,}, but the network has 0 to '
            f"{one.size - 1:,} there. Is it the vocabulary of another column, or of another training run?"
        )
    column = keyed(pd.Series(values))
    index = np.full(len(column.keys) + 1, -1)  # The last is that of a missing value.
    index[column.codes] = indices
    if len(clash := column.codes[index[column.codes] != indices]):
        twins = [repr(value) for value in pd.Series(values)[column.codes == clash[0]].tolist()]
        raise InputError(
            f'The vocabulary of "{one.name}" tells apart {listing(twins)}, which are one value here. '
            "Keep one of them in it, or leave it out so that this column holds indices."
        )
    first = int(one.type == "tags" and one.masked)
    if unseen is not None and unseen < first:
        raise unsupported(f'Taking unseen tags of "{one.name}" for padding')
    keys, missing, index = np.array(column.keys.to_pylist(), object), int(index[-1]), index[:-1]
    return Vocabulary(
        keys[index >= first].tolist(), index[index >= first], one.unseen if unseen is None else unseen,
        missing if missing >= first else None, tuple(keys[index < first]),
    )  # fmt: skip


def _entries(name: str, encoder: Any, place: int | None) -> tuple[Any, Ints, int | None]:
    """Values, their indices, and the index of all other values."""
    if isinstance(encoder, Mapping):
        known = {value: index for value, index in encoder.items() if value not in (UNSEEN, PADDING)}
        return pd.array(list(known)), np.array(list(known.values())), encoder.get(UNSEEN)
    if hasattr(encoder, "categories_") and (place is not None or len(encoder.categories_) == 1):
        values = encoder.categories_[place or 0]
        rare = getattr(encoder, "infrequent_categories_", {place or 0: None})[place or 0]
        common = ~pd.Index(values).isin([] if rare is None else rare)
        indices = np.where(common, common.cumsum() - 1, common.sum())  # Rare values share the last index.
        if values[-1] != values[-1]:  # NaN comes last, and has an index only by this setting.
            missing = getattr(encoder, "encoded_missing_value", indices[-1])
            values, indices = (
                (values, np.append(indices[:-1], missing)) if missing >= 0 else (values[:-1], indices[:-1])
            )
        unseen = getattr(encoder, "unknown_value", None)
        return values, indices, int(unseen) if unseen is not None and unseen >= 0 else None
    values = getattr(encoder, "classes_", encoder)
    if not isinstance(values, list | tuple | np.ndarray | pd.Index):
        raise InputError(
            f'Cannot read the {type(encoder).__name__} given for "{name}". A vocabulary is a dict from value to '
            "index, a list of values, or a LabelEncoder or OrdinalEncoder that was fitted on that column."
        )
    return (pd.array(values) if isinstance(values, list | tuple) else values), np.arange(len(values)), None


def read_scaler(name: str, scaler: Any, place: int | None) -> Scaler:
    """Anything with a `transform` is measured, so that any scaler serves if it is a straight line."""
    if isinstance(scaler, tuple | list) and len(scaler) == 2:
        if not np.isfinite(scaler).all() or scaler[1] <= 0:
            raise InputError(f'The scaler of "{name}" must be (shift, scale), with a scale above 0.')
        return Scaler(float(scaler[0]), float(scaler[1]))
    width = getattr(scaler, "n_features_in_", 1)
    if not hasattr(scaler, "transform") or (place is None and width > 1):
        raise InputError(
            f'Cannot read the {type(scaler).__name__} given for "{name}". A scaler is a pair (shift, scale), '
            "or a scikit-learn scaler that was fitted on that column."
        )

    def through(method: str, x: Floats) -> Floats:
        grid: Any = np.repeat(x[:, None], width, 1)
        if hasattr(scaler, "feature_names_in_"):
            grid = pd.DataFrame(grid, columns=scaler.feature_names_in_)
        with np.errstate(all="ignore"):
            return np.asarray(getattr(scaler, method)(grid), float).reshape(len(x), -1)[:, place or 0]

    x, bounds = np.array([-1e12, -1e3, -1, 0.5, 3, 1e3, 1e12, 0]), ()
    if getattr(scaler, "clip", False):
        x = through("inverse_transform", through("transform", np.array([-1e30, 1e30])))
        x, bounds = np.linspace(x[0], x[1], 8), tuple(x.tolist())
    z = through("transform", x)
    slope = (z[-2] - z[0]) / (x[-2] - x[0])
    if not (slope > 0 and np.allclose(z, z[-1] + (x - x[-1]) * slope, rtol=1e-9, atol=1e-9)):
        raise InputError(
            f'The {type(scaler).__name__} of "{name}" does more than shift and scale, which cannot be represented '
            "exactly here. Leave it out, and apply it to your tables yourself."
        )
    return Scaler(float(x[-1] - z[-1] / slope), float(1 / slope), bounds)
