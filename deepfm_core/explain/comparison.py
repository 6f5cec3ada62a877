"""Several kinds of model and a boosted baseline, trained on one split and judged on the same rows."""

import json
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from deepfm_core import metrics
from deepfm_core.data.fields import FIRST
from deepfm_core.data.keys import Bools, Floats, Ints
from deepfm_core.data.plan import make_plan
from deepfm_core.data.prepare import Prepared, prepare
from deepfm_core.data.writing import atomic
from deepfm_core.errors import InputError
from deepfm_core.explain.boosting import boosted_logits
from deepfm_core.explain.evaluation import groups_of, margin
from deepfm_core.model.loop import Progress
from deepfm_core.model.model import Model
from deepfm_core.model.storage import load
from deepfm_core.model.training import crossed_fields, read_options, stages, train_prepared
from deepfm_core.settings import BOOSTED, COMPARED, CROSSED


@dataclass(frozen=True)
class Comparison:
    quality: pd.DataFrame  # By kind: auc, log_loss, parameters, seconds; new_auc and new_log_loss.
    differences: pd.DataFrame  # kind, against, among ("all" or "new"), AUC difference, its 95% margin.
    rows: int  # Held out.
    new_rows: int  # Of those, the rows with two known values that never occurred together in training.
    models: dict[str, Model]

    @property
    def reference(self) -> str:
        return "deepfm" if "deepfm" in self.quality.index else str(self.quality["auc"].idxmax())

    def table(self, against: str | None = None, *, among: str = "all") -> pd.DataFrame:
        """A row per kind, best first, with its AUC less that of `against` and what that shows."""
        against = against or self.reference
        chosen = self.differences.query("against == @against and among == @among").set_index("kind")
        table = self.quality[["auc", "log_loss", "parameters", "seconds"]]
        if among == "new":
            table = table.assign(auc=self.quality["new_auc"], log_loss=self.quality["new_log_loss"])
        table = table.join(chosen[["difference", "margin"]].astype(float))
        clear = table["difference"].abs() > table["margin"]
        verdict = np.where(clear, np.where(table["difference"] > 0, "better", "worse"), "no clear difference")
        table["verdict"] = np.where(table.index == against, "reference", verdict)
        return table.sort_values("auc", ascending=False, kind="stable")

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for kind, model in self.models.items():
            model.save(folder / f"{kind}.deepfm")
        frames = {"quality": self.quality.reset_index(), "differences": self.differences}
        record = {
            name: json.loads(frame.to_json(orient="records", double_precision=6)) for name, frame in frames.items()
        }
        with atomic(folder / "comparison.json") as file:
            file.write(json.dumps(record | {"rows": self.rows, "new_rows": self.new_rows}).encode())

    @classmethod
    def load(cls, folder: Path) -> "Comparison":
        record = json.loads((folder / "comparison.json").read_bytes())
        quality = pd.DataFrame(record["quality"]).set_index("kind").astype({"new_auc": float, "new_log_loss": float})
        models = {kind: load(folder / f"{kind}.deepfm") for kind in quality.index if kind != BOOSTED}
        differences = pd.DataFrame(record["differences"], columns=_DIFFERENCE)
        return cls(quality, differences, record["rows"], record["new_rows"], models)

    def _repr_html_(self) -> str:
        return self.table().round(4).to_html()


_DIFFERENCE = ["kind", "against", "among", "difference", "margin"]


def compare(
    table: pd.DataFrame,
    label: str,
    *,
    kinds: Sequence[str] = COMPARED,
    boosted: bool = True,
    test: pd.DataFrame | None = None,
    progress: Callable[[Progress], object] | None = None,
    cancel: threading.Event | None = None,
    most_parameters: int | None = None,
    **options: Any,
) -> Comparison:
    """Train each kind with the same `options` (those of `train`). Only Wide & Deep gets the crosses.

    Its DNN can score new pairs too, so its wide side is also trained alone, as "lr-crosses".
    """
    setup, settings = read_options(options)
    each = {
        kind: replace(settings, kind=kind, crosses=settings.crosses if kind == "wide-deep" else ()) for kind in kinds
    }
    if not each or (not setup.holdout and test is None):
        raise InputError("A comparison needs at least one kind, and held-out rows or a test table.")
    plan = make_plan(table, label, setup)
    data = prepare(table, plan, setup, replace(settings, kind="deepfm", hidden=(1,)), test)
    for chosen in each.values():
        data.for_kind(chosen)  # Refuses a setting before any time is spent.
    if len(np.unique(data.outcome[data.held])) < 2:
        raise InputError("The held-out rows do not have both outcomes. Hold out more, or add rows.")
    crosses = crossed_fields(data, plan, replace(settings, kind="wide-deep", hidden=(1,)))
    if "wide-deep" in each and crosses:
        names = [field.name for field in data.schema.fields]
        each[CROSSED] = replace(settings, kind="lr", crosses=tuple((names[f], names[g]) for f, g in crosses))
    models, logits, cost = {}, {}, {}
    for (kind, chosen), report in zip(each.items(), stages(len(each), progress), strict=True):
        started, own = time.perf_counter(), data.for_kind(chosen)
        models[kind] = train_prepared(own, plan, chosen, report, cancel, most_parameters)
        logits[kind] = models[kind].logits(own.rows[data.held])
        cost[kind] = models[kind].parameters, time.perf_counter() - started
    if boosted:
        started = time.perf_counter()
        logits[BOOSTED], nodes = boosted_logits(data, settings.seed, cancel)
        cost[BOOSTED] = nodes, time.perf_counter() - started
    new = _new_pairs(data, crosses)
    groups = groups_of(next(iter(models.values())), data.table, data.held)
    quality, differences = pd.DataFrame.from_dict(cost, orient="index", columns=["parameters", "seconds"]), []
    for among, prefix, rows in (("all", "", np.ones(len(new), bool)), ("new", "new_", new)):
        measured, found = _judge(data, logits, rows, groups)
        quality[[f"{prefix}auc", f"{prefix}log_loss"]] = measured
        differences += [(a, b, among, *gap) for (a, b), gap in found.items()]
    frame = pd.DataFrame(differences, columns=_DIFFERENCE)
    return Comparison(quality.rename_axis("kind"), frame, len(new), int(new.sum()), models)


def _judge(
    data: Prepared, logits: dict[str, Floats], rows: Bools, groups: Ints | None
) -> tuple[Floats, dict[tuple[str, str], tuple[float, float]]]:
    """AUC and log loss per model, and each paired difference in AUC with its margin."""
    outcome, weight = data.outcome[data.held][rows], data.weight[data.held][rows]
    if min(outcome.sum(), (1 - outcome).sum()) < (1 if rows.all() else 10):
        return np.full((len(logits), 2), np.nan), {}
    areas = {kind: metrics.auc_influence(outcome, z[rows], weight) for kind, z in logits.items()}
    losses = [metrics.log_loss_influence(outcome, z[rows], weight)[0] for z in logits.values()]
    differences = {
        (a, b): (
            areas[a][0] - areas[b][0],
            margin(areas[a][1] - areas[b][1], None if groups is None else groups[rows]),
        )
        for a, b in permutations(logits, 2)
    }
    return np.column_stack([[area for area, _ in areas.values()], losses]), differences


def _new_pairs(data: Prepared, pairs: Sequence[tuple[int, int]]) -> Bools:
    """Per held-out row: in some pair of fields, both its values occurred in training, but never together."""
    seen, held = data.rows[np.append(data.train, data.valid)], data.rows[data.held]
    new = np.zeros(len(held), bool)
    for f, g in pairs:
        (a, b), (known_a, known_b) = (
            [data.schema.slots(rows, p).row[:, 0].astype(np.int64) for p in (f, g)] for rows in (held, seen)
        )
        new |= (a >= FIRST) & (b >= FIRST) & ~np.isin(a << 32 | b, np.unique(known_a << 32 | known_b))
    return new
