"""Everything that can be chosen about a training run. Python, the CLI and the app all read it here."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from deepfm_core.errors import InputError, listing
from deepfm_core.options import check, option


class Kind(NamedTuple):
    """A member of the model family: which terms the one network switches on."""

    title: str
    pairs: str | None  # "dot", "weighted" (a weight per field pair) or "field-aware"
    deep: bool
    linear: bool = True


KINDS = {
    "deepfm": Kind("DeepFM", "dot", deep=True),
    "lr": Kind("Logistic regression", None, deep=False),
    "mf": Kind("Matrix factorisation", "dot", deep=False),
    "fm": Kind("FM", "dot", deep=False),
    "ffm": Kind("Field-aware FM", "field-aware", deep=False),
    "fwfm": Kind("Field-weighted FM", "weighted", deep=False),
    "dnn": Kind("DNN", None, deep=True, linear=False),
    "wide-deep": Kind("Wide & Deep", None, deep=True),
    "deep-ffm": Kind("Deep field-aware FM", "field-aware", deep=True),
    "deep-fwfm": Kind("Deep field-weighted FM", "weighted", deep=True),
}
BOOSTED = "boosted-trees"  # The baseline of a comparison.
CROSSED = "lr-crosses"  # Wide & Deep's wide side by itself, which joins it in a comparison.
TITLES = {name: kind.title for name, kind in KINDS.items()} | {BOOSTED: "Boosted trees", CROSSED: "Crosses alone"}
COMPARED = ("lr", "fm", "dnn", "wide-deep", "deepfm")
ACTIVATIONS = ("relu", "leaky-relu", "gelu", "silu", "tanh", "sigmoid", "identity")
COLUMN_TYPES = ("category", "number", "scaled", "tags", "date")
TEXT_TYPES = ("category", "tags")  # A column declared as one of these is read as it was written.


@dataclass(frozen=True)
class Setup:
    """What a table's columns mean, where inference should not decide, and how its rows are split."""

    positive: tuple[str, ...] = option((), "Label values that count as positive.")
    threshold: float | None = option(None, "Labels at or above this count as positive.", within=(-1e300, 1e300))
    drop: tuple[str, ...] = option((), "Columns to leave out.")
    keep: tuple[str, ...] = option((), "Columns to use even if they would be left out.")
    types: tuple[tuple[str, str], ...] = option((), f"Column types: {', '.join(COLUMN_TYPES)}.")
    weight: str | None = option(None, "Column of row weights, as after downsampling.")
    time: str | None = option(None, "Hold out the latest rows by this column.")
    group: str | None = option(None, "Keep rows that share this column's value on one side of the split.")
    holdout: float = option(0.2, "Share of rows kept from training, to measure quality.", within=(0, 0.9))

    def __post_init__(self) -> None:
        for name in ("positive", "drop", "keep"):
            object.__setattr__(self, name, _as_tuple(getattr(self, name)))
        pairs = self.types.items() if isinstance(self.types, Mapping) else self.types
        object.__setattr__(self, "types", tuple((str(column), kind) for column, kind in pairs))
        check(self)
        for column, kind in self.types:
            if kind not in COLUMN_TYPES:
                raise InputError(f'"{column}" cannot have type "{kind}". Choose from {listing(COLUMN_TYPES)}.')
        if self.time and self.group:
            raise InputError("Split by time or by group, not both.")
        if self.positive and self.threshold is not None:
            raise InputError("Give positive values or a threshold, not both.")


@dataclass(frozen=True)
class Settings:
    """The network and how it is trained."""

    kind: str = option("deepfm", "Which model of the family.", choices=tuple(KINDS))
    user: str | None = option(None, "The user column, for kind mf.")
    item: str | None = option(None, "The item column, for kind mf.")
    crosses: tuple[tuple[str, str], ...] = option((), "Pairs of fields that get a weight per value pair.")
    embedding_size: int = option(16, "Numbers in each value's vector.", within=(1, 256))
    hidden: tuple[int, ...] = option((128, 64), "Widths of the DNN's layers.", within=(1, 4096))
    activation: str = option("relu", "The DNN's activation.", choices=ACTIVATIONS)
    batch_norm: bool = option(False, "Normalise each hidden layer over the batch.")
    dropout: float = option(0.1, "Share of the DNN's units dropped in each step.", within=(0, 0.9))
    fm_dropout: float = option(0.0, "Share of the FM's terms dropped in each step.", within=(0, 0.9))
    projection: bool = option(False, "Learn a weight per field and per embedding dimension in the FM.")
    embedding_penalty: float = option(1.5, "Pull of embeddings towards zero; adapts from here.", within=(0, 1e6))
    linear_penalty: float = option(1.0, "Pull of first-order weights towards zero.", within=(0, 1e6))
    smoothing: float = option(30.0, "Pull of neighbouring bins towards each other.", within=(0, 1e6))
    deep_penalty: float = option(0.01, "Cost of the DNN's output: keeps it small.", within=(0, 100))
    fm_first: float = option(0.8, "How far the FM learns as if alone: keeps pairs in the FM.", within=(0, 1))
    bins: int = option(32, "Ranges that a number is cut into; more where the outcome jumps.", within=(2, 1024))
    min_count: int = option(2, 'Values in fewer rows than this count as "other".', within=(1, 10**9))
    epochs: int = option(100, "Most passes over the rows; training stops early.", within=(1, 1000))
    learning_rate: float = option(0.01, "Size of the optimiser's steps.", within=(1e-6, 1000))
    batch_size: int | None = option(None, "Rows per step; by default from the table.", within=(2, 2**20))
    seed: int = option(0, "The same seed gives the same split and model.", within=(0, 2**32 - 1))
    device: str = option("cpu", "Where to train.", choices=("cpu", "cuda", "mps"))

    def __post_init__(self) -> None:
        object.__setattr__(self, "hidden", _as_tuple(self.hidden))
        object.__setattr__(self, "crosses", tuple(_as_tuple(pair) for pair in self.crosses))
        check(self)
        if any(len(pair) != 2 or pair[0] == pair[1] for pair in self.crosses):
            raise InputError('Each cross is two different fields, as in crosses=[("city", "hour")].')
        if KINDS[self.kind].deep and not self.hidden:
            raise InputError(f"{KINDS[self.kind].title} needs at least one hidden layer.")


def _as_tuple(value: object) -> tuple[object, ...]:
    """Callers may give one value, or any collection of them."""
    if value is None:
        return ()
    return tuple(value) if hasattr(value, "__iter__") and not isinstance(value, str) else (value,)
