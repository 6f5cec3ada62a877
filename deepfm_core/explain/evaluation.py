"""How good a model is on a table, and on which of its rows that was measured."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from deepfm_core import metrics
from deepfm_core.data.keys import Floats, Ints, keyed
from deepfm_core.data.schema import match_names, pick
from deepfm_core.data.split import digest
from deepfm_core.errors import InputError
from deepfm_core.explain.samples import Sample, sample_of
from deepfm_core.model.model import Model, Quality
from deepfm_core.model.training import measure

Interval = tuple[float, float]
SCOPES = {
    "held-out": "held out from training",
    "test": "of the separate test table, held out from training",
    "training": "that the model was trained on, which flatters it",
    "other": "of a table that is not the training table; training rows may be among them",
}
FEWEST_IN_SLICE = 30


@dataclass(frozen=True)
class Confusion:
    """Rows at one threshold. Weights are scaled so that the four still sum to the rows."""

    threshold: float
    hits: float  # Flagged, and positive.
    false_alarms: float
    misses: float
    passes: float  # Not flagged, and negative.


@dataclass(frozen=True)
class Evaluation:
    """Intervals are 95%, for the luck of these rows; they do not cover the luck of training."""

    auc: float
    log_loss: float
    pr_auc: float
    intervals: dict[str, Interval]
    rate: float  # The share of positive rows.
    base_log_loss: float  # Of giving every row that rate.
    rows: int
    scope: str  # A key of SCOPES.
    beats_base_rate: bool
    sample: Sample = field(repr=False)
    logits: Floats = field(repr=False)

    @property
    def held_out(self) -> bool:
        return self.scope in ("held-out", "test")

    @property
    def basis(self) -> str:
        """Which rows the figures come from."""
        return f"{self.rows:,} {'weighted ' if np.ptp(self.sample.weight) else ''}rows {SCOPES[self.scope]}"

    def table(self) -> pd.DataFrame:
        figures = {name: (getattr(self, name), *interval) for name, interval in self.intervals.items()}
        return pd.DataFrame.from_dict(figures, orient="index", columns=["value", "low", "high"])

    def curves(self, most: int = 200) -> pd.DataFrame:
        """By falling threshold: the share flagged, recall, false alarm rate, precision and lift."""
        scores, _, yes, no = metrics.by_score(self.sample.outcome, self.logits, self.sample.weight)
        at = np.unique(np.linspace(0, len(scores) - 1, most + 1)[1:].round().astype(int))
        hits, alarms = yes[::-1].cumsum()[at], no[::-1].cumsum()[at]
        table = pd.DataFrame({"threshold": metrics.sigmoid(scores[::-1][at]), "flagged": hits + alarms})
        table["precision"] = hits / table["flagged"]
        table["flagged"] /= yes.sum() + no.sum()
        return table.assign(
            recall=hits / yes.sum(), false_alarms=alarms / no.sum(), lift=table["precision"] / self.rate
        )

    def calibration(self, groups: int = 10) -> pd.DataFrame:
        """Rows in equal groups by score: the mean predicted probability, the observed rate and its margin."""
        groups = int(np.clip(self.rows // FEWEST_IN_SLICE, 1, groups))
        edges = np.quantile(self.logits, np.arange(1, groups) / groups)
        table = self._by_group(np.arange(self.rows), np.searchsorted(edges, self.logits))
        return table.reset_index(drop=True)

    def confusion(self, threshold: float) -> Confusion:
        flagged, (outcome, weight) = (
            self.logits >= metrics.log_odds(threshold),
            (self.sample.outcome, self.sample.weight),
        )
        passes, misses, alarms, hits = np.bincount(2 * flagged + outcome.astype(int), weight / weight.mean(), 4)
        return Confusion(threshold, hits, alarms, misses, passes)

    def slices(self, model: Model, name: str, most: int = 60) -> pd.DataFrame:
        """Quality for each common value of a field, lowest AUC first. Slices under 30 rows are left out."""
        position = model.schema.position(name)
        levels, share = model.schema.levels(self.sample.rows, position)
        one = model.schema.fields[position]
        row, slot = np.nonzero((share > 0) & np.isin(levels, one.commonest(most)))
        level = levels[row, slot]
        table = self._by_group(row, level).query(f"rows >= {FEWEST_IN_SLICE}")
        quality = [self._part(row[level == value]) for value in table.index]
        table = table.assign(
            auc=[q.auc for q in quality],
            auc_margin=[1.96 * q.auc_error for q in quality],
            log_loss=[q.log_loss for q in quality],
        )
        return table.set_axis(pd.Index(one.names[table.index], name=one.name)).sort_values("auc")

    def _part(self, rows: Ints) -> Quality:
        return measure(self.sample.outcome[rows], self.logits[rows], self.sample.weight[rows] + 1e-12, self.rate)

    def _by_group(self, rows: Ints, groups: Ints) -> pd.DataFrame:
        weight = self.sample.weight[rows].astype(float)
        sums = pd.DataFrame({
            "rows": 1, "weight": weight, "squares": weight**2,
            "predicted": weight * metrics.sigmoid(self.logits[rows]), "observed": weight * self.sample.outcome[rows],
        }).groupby(groups).sum()  # fmt: skip
        table = sums[["predicted", "observed"]].div(sums["weight"], axis=0).assign(rows=sums["rows"])
        variance = table["predicted"] * (1 - table["predicted"]) * sums["squares"] / sums["weight"] ** 2
        return table.assign(margin=1.96 * variance**0.5)

    def _repr_html_(self) -> str:
        return f"<p>On {self.basis}.</p>{self.table().round(4).to_html()}"


def evaluate(model: Model, table: pd.DataFrame) -> Evaluation:
    """Quality on a labelled table. Given its own training table, a model is judged on the held-out rows."""
    if model.target is None:
        raise InputError("This model does not know its label column. Import it with label=.")
    pick(table, [model.target.column])
    return evaluate_sample(model, table, sample_of(model, table))


def evaluate_sample(model: Model, table: pd.DataFrame, sample: Sample) -> Evaluation:
    sample = sample if not np.isnan(sample.outcome).any() else sample[np.flatnonzero(~np.isnan(sample.outcome))]
    scope, chosen = _recognise(model, table if len(sample) == len(table) else table.iloc[sample.source], sample)
    sample = sample if chosen is None else sample[chosen]
    outcome, weight = sample.outcome, sample.weight
    if len(np.unique(outcome[weight > 0])) < 2:
        raise InputError(f"Quality needs both outcomes, and the {len(sample):,} labelled rows to measure on lack one.")
    logits, groups = model.logits(sample.rows), groups_of(model, table, sample.source)
    measures = {
        "auc": metrics.auc_influence(outcome, logits, weight),
        "log_loss": metrics.log_loss_influence(outcome, logits, weight),
        "pr_auc": metrics.precision_influence(outcome, logits, weight),
    }
    intervals = {}
    for name, (value, pull) in measures.items():
        half = margin(pull, groups)
        intervals[name] = (max(value - half, 0), value + half if name == "log_loss" else min(value + half, 1))
    rate = float(np.average(outcome, weights=weight))
    # A table can have another base rate than training had; the model is held to the one that it could know.
    quality = measure(outcome, logits, weight, model.training.rate if model.training else rate)
    # Rows that the model has learned prove nothing; what training measured then speaks.
    proof = quality if scope in ("held-out", "test") or not model.training else model.training.proof
    return Evaluation(
        measures["auc"][0],
        measures["log_loss"][0],
        measures["pr_auc"][0],
        intervals,
        rate,
        metrics.log_loss_influence(outcome, metrics.log_odds(rate), weight)[0],
        len(sample),
        scope,
        proof.beats_base_rate and quality.beats_base_rate,
        sample,
        logits,
    )


def margin(pull: Floats, groups: Ints | None) -> float:
    """Half a 95% interval, from each row's pull on a figure. Rows of one group rise and fall together."""
    return float(1.96 * np.sqrt(((pull if groups is None else np.bincount(groups, pull)) ** 2).sum()))


def groups_of(model: Model, table: pd.DataFrame, rows: Ints) -> Ints | None:
    name = model.training.split.group if model.training else None
    if not name or not match_names(table.columns, [name]):
        return None
    return keyed(pick(table, [name])[name].iloc[rows]).codes + 1


def _recognise(model: Model, table: pd.DataFrame, sample: Sample) -> tuple[str, Ints | None]:
    """What these labelled rows are to the model, and which of them to use if not all."""
    if model.training:
        split = model.training.split
        with suppress(InputError):  # A table without the split's columns is some other table.
            hashes = split.identify(table, sample.outcome)
            if (found := digest(hashes)) == split.test_digest:
                return "test", None
            if found == split.digest:
                held = split.divide(table, sample.outcome, hashes)[2]
                return ("held-out", held) if len(held) else ("training", None)
    return "other", None
