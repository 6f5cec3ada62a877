"""A trained model: its network, what it predicts, and how it came to be."""

import os
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from deepfm_core.data.fields import MISSING, OTHER
from deepfm_core.data.keys import Floats
from deepfm_core.data.schema import Rows, Schema, pick
from deepfm_core.data.split import Split
from deepfm_core.data.target import Target, fit_target
from deepfm_core.errors import NO_SKILL, DataWarning, InputError
from deepfm_core.metrics import sigmoid
from deepfm_core.model.network import Network
from deepfm_core.model.products import ROUND
from deepfm_core.model.tabulated import tabulate
from deepfm_core.settings import Settings, Setup

TERMS = ("bias", "linear", "pairwise", "deep")
SCORES = ("probability", "logit", *TERMS)


@dataclass(frozen=True)
class Words:
    """How pages and reports speak of this model."""

    title: str = "What does this model predict?"
    outcome: str = "is positive"  # Completes "the chance that a <noun> …".
    noun: str = "row"
    nouns: str = "rows"
    labels: dict[str, str] = field(default_factory=dict)  # By column name.
    source: str = ""  # Where the data is from.

    @classmethod
    def of(cls, target: Target) -> "Words":
        state = f"{target.column} {target.condition}"
        return cls(f"Which rows have {state}?", f"has {state}")


@dataclass(frozen=True)
class Check:
    """One point of the training curves. Losses are log loss."""

    epoch: float
    train_loss: float
    valid_loss: float
    valid_auc: float


@dataclass(frozen=True)
class Quality:
    """How the model did, when trained, on rows that it had not learned from."""

    rows: int
    auc: float
    auc_error: float  # One standard error.
    log_loss: float
    base_log_loss: float  # Of giving every row the base rate.

    @property
    def beats_base_rate(self) -> bool:
        return self.auc - 2.33 * self.auc_error > 0.5 and self.log_loss < self.base_log_loss


@dataclass(frozen=True)
class Training:
    settings: Settings
    split: Split
    rows: int
    rate: float  # The share of positive rows, by weight.
    history: tuple[Check, ...]
    validation: Quality
    held_out: Quality | None
    left_out: dict[str, str]  # Column: reason.
    notes: tuple[str, ...]
    identifiers: tuple[str, ...]  # Columns whose values look like IDs.

    @property
    def proof(self) -> Quality:
        """The best evidence of quality that training left."""
        return self.held_out or self.validation

    @property
    def cautions(self) -> tuple[str, ...]:
        """What whoever trained the model should be told."""
        return self.notes if self.proof.beats_base_rate else (*self.notes, NO_SKILL)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    network: Network
    target: Target | None = None
    training: Training | None = None  # None for an imported model.
    words: Words = field(default_factory=Words)

    def __post_init__(self) -> None:
        self.network.requires_grad_(False)

    @property
    def schema(self) -> Schema:
        return self.network.schema

    @property
    def columns(self) -> list[str]:
        """The columns that the model reads."""
        return list(self.schema.columns)

    @property
    def text_columns(self) -> list[str]:
        """For `read_table(text=…)`: columns whose values, such as 1.10 or $5, would change if read as numbers."""
        plain = r"-?(0|[1-9]\d*)(\.\d*[1-9])?(e[-+]?\d+)?|\d{4}-\d\d-\d\d.*|true|false"
        return [
            one.column
            for one in self.schema.fields
            if one.type == "tags"
            or not (one.part or one.points or pd.Series(one.values, dtype="str").str.fullmatch(plain).all())
        ]

    @property
    def fields(self) -> list[str]:
        """As `columns`, except that a date gives several fields."""
        return [field.name for field in self.schema.fields]

    @property
    def has_vectors(self) -> bool:
        return self.network.architecture.embedding_size > 0

    @property
    def has_pairs(self) -> bool:
        return bool(self.network.architecture.pairs or self.network.architecture.crosses)

    @property
    def has_deep(self) -> bool:
        return bool(self.network.architecture.hidden)

    @property
    def has_linear(self) -> bool:
        return len(self.network.in_linear) > 0

    @property
    def parameters(self) -> int:
        weights = sum(field.size for field in self.schema.fields if not field.linear)
        return sum(parameter.numel() for parameter in self.network.parameters()) - weights

    @property
    def identifiers(self) -> list[str]:
        """Columns whose values, all of which the model file holds, look like IDs."""
        if self.training:
            return [name for name in self.training.identifiers if name in self.columns]
        return [field.column for field in self.schema.fields if len(field.values) > 500]

    def label(self, name: str) -> str:
        """The display name of a column or field."""
        for one in self.schema.fields:
            if one.part and one.name == name:
                return self.label(one.column) + name.removeprefix(one.column)
        return self.words.labels.get(name, name)

    def encode(self, table: pd.DataFrame | Rows) -> Rows:
        return table if isinstance(table, Rows) else self.schema.encode(table)

    @torch.inference_mode()
    def terms(self, rows: Rows) -> Floats:
        """[n, 4]: bias, linear, pairwise and deep, in log-odds."""
        network, terms = self.network, np.empty((len(rows), len(TERMS)))
        # Pieces that fit the processor's cache are scored fastest.
        step = ROUND * int(np.clip(2**19 // ROUND // (rows.index.shape[1] * max(network.embedding.shape[1], 1)), 1, 16))
        tabulated = tabulate(network, min(len(rows), 2**11), step)  # Longer tables would not stay in the cache.
        for start in range(0, len(rows), step):
            embedded = network.embed(rows[start : start + step])
            piece = network.terms(embedded, first_sums=tabulated.sums(embedded) if tabulated else None)
            terms[start : start + step] = torch.stack(piece, 1).cpu().numpy()
        return terms

    def logits(self, rows: Rows) -> Floats:
        return np.asarray(self.terms(rows).sum(1))

    def score_rows(self, rows: Rows) -> pd.DataFrame:
        terms = self.terms(rows)
        logit = terms.sum(1)
        return pd.DataFrame(np.column_stack([sigmoid(logit), logit, terms]), columns=list(SCORES))

    def score(self, table: pd.DataFrame) -> pd.DataFrame:
        """Per row: the probability, the logit, and the four terms that sum to the logit.

        `attrs["unseen"]` and `attrs["missing"]` give each column's share of such values, where it has any.
        A `DataWarning` names the columns with many more of them than training had.
        """
        rows = self.encode(table)
        scores = self.score_rows(rows).set_axis(table.index)
        coverage = self.schema.coverage(rows)
        scores.attrs = {str(what): shares[shares > 0].to_dict() for what, shares in coverage.items()}
        if surprises := self._surprises(coverage):
            warnings.warn("; ".join(surprises), DataWarning, stacklevel=2)
        return scores

    def coverage(self, table: pd.DataFrame) -> pd.DataFrame:
        """Per column, the share of rows whose value is `unseen` (or too rare to learn) or `missing`."""
        return self.schema.coverage(self.encode(table))

    def _surprises(self, coverage: pd.DataFrame) -> list[str]:
        found = []
        for column, positions in self.schema.columns.items():
            usual = self.schema.fields[positions[0]].shares
            for what, level in (("unseen", OTHER), ("missing", MISSING)):
                if (share := coverage[what][column]) > 2 * usual[level] + 0.05:
                    found.append(f'"{column}" is {what} in {share:.0%} of rows')
        return found

    def reworded(self, **words: Any) -> "Model":
        """The same model under other `Words`: title, outcome, noun, nouns, labels or source."""
        if unknown := words.get("labels", {}).keys() - set(self.columns):
            raise InputError(f'The model has no column "{unknown.pop()}" to label.')
        if "noun" in words:
            words.setdefault("nouns", f"{words['noun']}s")
        model = replace(self, words=replace(self.words, **words))
        if len({model.label(name) for name in self.columns}) < len(self.columns):
            raise InputError("Two columns cannot have the same label.")
        return model

    def worded_as(self, words: Words) -> "Model":
        """The same model under the words of another, less the labels of columns that this one does not read."""
        labels = {name: text for name, text in words.labels.items() if name in self.columns}
        return self.reworded(**vars(words) | {"labels": labels})

    def with_label(self, table: pd.DataFrame, label: str, **setup: Any) -> "Model":
        """For an imported model: the same one, knowing which column is its outcome. Takes `positive=`."""
        cells = pick(table, [label])[label]
        target = fit_target(str(cells.name), cells, Setup(**setup), None)
        return replace(self, target=target, words=replace(Words.of(target), labels=self.words.labels))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. It appears whole or not at all."""
        from deepfm_core.model.storage import save

        save(self, path)

    def __repr__(self) -> str:
        held = self.training and self.training.held_out
        quality = f", held-out AUC {held.auc:.3f}" if held else ""
        return f"<Model of whether a {self.words.noun} {self.words.outcome}: {len(self.columns)} columns{quality}>"
