"""One model with one table, and everything worked out about them, each thing once.

The app and the report ask a Study, so that they agree, and so that a page costs no more on a large table.
"""

import copy
import threading
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import wraps
from itertools import combinations
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import numpy as np
import pandas as pd

from deepfm_core.data.fields import Field
from deepfm_core.data.schema import Rows
from deepfm_core.data.simulate import Truth
from deepfm_core.errors import InputError
from deepfm_core.explain import attribution, branches, cases, effects, embeddings, findings, interactions, whatif
from deepfm_core.explain.branches import Branches, DeepOrders
from deepfm_core.explain.evaluation import Evaluation, evaluate_sample
from deepfm_core.explain.samples import Sample, background_of, made_up, made_up_table, sample_of
from deepfm_core.model.model import Model
from deepfm_core.model.network import Embedded

P = ParamSpec("P")
T = TypeVar("T")
PRIVATE_FLOOR = 10  # What is shared with outsiders names no value, and no cell, of fewer rows.
_QUICK_CELLS = 20_000  # Value pairs, over all field pairs, up to which `whole` is worked out at once.
_REMEMBERED = 200


def remembered(method: Callable[Concatenate["Study", P], T]) -> Callable[Concatenate["Study", P], T]:
    """Work a result out once. A second thread that asks meanwhile waits for the first."""

    @wraps(method)
    def recall(study: "Study", /, *args: P.args, **kwargs: P.kwargs) -> T:
        key = (method.__name__, *args, *kwargs.items())
        with study._lock:
            first = key not in study._results
            result = study._results.setdefault(key, Future())
            study._results.move_to_end(key)
            if len(study._results) > _REMEMBERED:
                del study._results[next(old for old in study._results if len(old) > 1)]
        if first:
            try:
                result.set_result(method(study, *args, **kwargs))
            except Exception as error:
                result.set_exception(error)
        return cast(T, result.result())

    return recall


class Study:
    """With `private`, it keeps no cell of the table and no name of a rare value, so it can show none."""

    def __init__(
        self,
        model: Model,
        table: pd.DataFrame | None = None,
        *,
        test: pd.DataFrame | None = None,
        private: bool = False,
        truth: Callable[[], Truth | None] | None = None,
    ) -> None:
        self._results: OrderedDict[tuple[Any, ...], Future[Any]] = OrderedDict()
        self._lock = threading.Lock()
        self._truth = truth
        self.private = private
        self.sample = None if table is None else sample_of(model, table)
        self.evaluation: Evaluation | None = None
        column = f', in the column "{model.target.column}"' if model.target else ""
        self.unmeasured = f"Measuring quality needs rows with their outcome{column}."  # Why there is no evaluation.
        # Quality and example cases come from the held-out rows where there are any.
        judged = table if test is None else test
        self.judged = self.sample if test is None else sample_of(model, test)
        if judged is not None and self.judged is not None and not np.isnan(self.judged.outcome).all():
            try:
                self.evaluation = evaluate_sample(model, judged, self.judged)
                self.judged = self.evaluation.sample
            except InputError as error:
                self.unmeasured = str(error)
        self.table, self._judged_table = (None, None) if private else (table, judged)
        if private:
            network = copy.copy(model.network)
            network.schema = model.schema.without_rare_names(PRIVATE_FLOOR)
            model = replace(model, network=network)
        self.model = model

    def reworded(self, model: Model) -> "Study":
        """The same results under another model's words."""
        study = copy.copy(self)
        study.model = replace(self.model, words=model.words)
        return study

    @property
    def skilful(self) -> bool:
        """False where the model is known to be no better than the base rate."""
        if self.evaluation and (self.evaluation.held_out or not self.model.training):
            return self.evaluation.beats_base_rate
        return self.model.training is None or self.model.training.proof.beats_base_rate

    @remembered
    def truth(self) -> Truth | None:
        return self._truth() if self._truth else None

    @remembered
    def rate(self) -> float | None:
        """The share of positive rows."""
        if self.sample is not None and (known := ~np.isnan(self.sample.outcome)).any():
            return float(np.average(self.sample.outcome[known], weights=self.sample.weight[known]))
        return self.model.training.rate if self.model.training else None

    @remembered
    def background(self) -> Embedded:
        return background_of(self.model, self.sample)

    @remembered
    def importance(self) -> pd.DataFrame:
        return attribution.importance(self.model, self.sample)

    def ranked_fields(self) -> list[str]:
        """Fields, those of the most important column first."""
        fields = self.model.schema.fields
        return [fields[p].name for column in self.importance().index for p in self.model.schema.columns[column]]

    @remembered
    def effects(self, field: str) -> pd.DataFrame:
        ordered = self.model.schema.fields[self.model.schema.position(field)].ordered
        table = effects.effects(self.model, field, background=self.sample, most=300 if ordered else 20)
        return table.assign(observed=table["observed"].where(table["rows"] >= self._floor))

    @remembered
    def map(
        self, fields: tuple[str, ...], method: str = "pca", dimensions: int = 2, also: tuple[str, ...] = ()
    ) -> embeddings.EmbeddingMap:
        return embeddings.embedding_map(
            self.model, fields, method=method, dimensions=dimensions, background=self.background(), also=also
        )

    @remembered
    def most_alike(self, field: str) -> tuple[str, ...]:
        return embeddings.most_alike(self.model, field) if self.skilful else ()

    @remembered
    def typical_of(self, field: str, column: str) -> "pd.Series[Any]":
        assert self.sample is not None
        assert self.table is not None
        return embeddings.typical_of(self.model, field, self.sample.thinned(200_000), self.table[column])

    @remembered
    def field_to_map(self) -> str:
        """A field whose map is worth a look: an important one with many well-learned values."""
        fields = [self.model.schema.fields[self.model.schema.position(name)] for name in self.ranked_fields()]
        learned = {field.name: (field.support >= embeddings.RARE).sum() for field in fields}

        def worth(field: Field) -> tuple[bool, bool, int]:
            many = learned[field.name] >= 5
            return many and bool(self.most_alike(field.name)), many and not field.ordered, min(learned[field.name], 5)

        return max(fields, key=worth).name

    @remembered
    def fm_interactions(self) -> pd.DataFrame:
        return interactions.interactions(self.model, self.sample, whole=False)

    @remembered
    def whole_interactions(self) -> pd.DataFrame:
        return interactions.interactions(self.model, self.sample)

    @property
    def whole_is_quick(self) -> bool:
        sizes = [min(len(field.listed), interactions.MOST_VALUES) for field in self.model.schema.fields]
        cells = sum(min(a * b, interactions.MOST_CELLS) + 70 for a, b in combinations(sizes, 2))
        return self.sample is not None and cells <= _QUICK_CELLS

    def whole_interactions_if_ready(self) -> pd.DataFrame | None:
        """Where they are slow, this starts them in the background and gives None until they are done."""
        result = self._results.get(("whole_interactions",))
        if self.whole_is_quick or (result and result.done()):
            return self.whole_interactions()
        if result is None:
            threading.Thread(target=self.whole_interactions, daemon=True).start()
        return None

    @remembered
    def strongest_pairs(self) -> list[tuple[str, str]]:
        """Up to five, by the whole model. Where trying every pair is slow, it tries the likeliest."""
        model = self.model
        ranked = self.whole_interactions() if self.whole_is_quick else self.fm_interactions()
        pairs = list(zip(ranked["field_a"], ranked["field_b"], strict=True))
        if self.whole_is_quick or self.sample is None:
            return pairs[:5]
        if not model.has_pairs:
            pairs = list(combinations(sorted(self.ranked_fields()[:4], key=model.fields.index), 2))
        sample = self.sample.thinned(interactions.OVERVIEW_ROWS)

        def strength(pair: tuple[str, str]) -> float:
            f, g = map(model.schema.position, pair)
            return interactions.whole_strength(model, sample, f, g, self.background())

        return sorted(pairs[:8], key=strength, reverse=True)[:5]

    @remembered
    def pair(
        self, a: str, b: str, view: str, also: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())
    ) -> interactions.PairTable:
        base = self.background()
        pair = interactions.pair_table(self.model, a, b, view, self.sample, most=60, also=also, background=base)
        if pair.rate is None or pair.rows is None:
            return pair
        few = pair.rows < self._floor  # In private, such a cell looks like one with no rows.
        return replace(pair, rate=pair.rate.mask(few), rows=pair.rows.mask(few, 0))

    @remembered
    def findings(self) -> pd.DataFrame:
        if self.sample is None or self.evaluation is None or not self.skilful:
            return pd.DataFrame(columns=findings.COLUMNS)
        return findings.find(self.model, self.sample, self.evaluation.sample, self.strongest_pairs())

    @remembered
    def branches(self) -> Branches:
        return branches.branches(self.model, self._scored_rows())

    @remembered
    def deep_orders(self) -> DeepOrders:
        return branches.deep_orders(self.model, self._scored_rows())

    @remembered
    def curves(self) -> pd.DataFrame:
        return self._measured().curves()

    @remembered
    def calibration(self) -> pd.DataFrame:
        return self._measured().calibration()

    @remembered
    def slices(self, field: str) -> pd.DataFrame:
        return self._measured().slices(self.model, field)

    def percentile(self, logit: float) -> float | None:
        """The share of rows that score lower."""
        if self.judged is None:
            return None
        logits, below = self._ranked_logits()
        return float(below[np.searchsorted(logits, logit - 1e-6)])

    @remembered
    def example(self, number: int = 0) -> cases.Case:
        """A case to explain: a real row if there is one to show, else made up. The first scores high."""
        if self.judged is None or self._judged_table is None:
            table = made_up_table(self.model, 200)
        else:
            table = self._judged_table.iloc[self.judged.thinned(200).source]
        if number == 0:
            ranked = np.argsort(self.model.logits(self.model.encode(table)), kind="stable")
            return cases.case_of(self.model, table, ranked[int(0.85 * len(table))])
        return cases.case_of(self.model, table, number % len(table))

    @property
    def examples_are_real(self) -> bool:
        return self._judged_table is not None

    def row(self, position: int) -> cases.Case:
        """The case at a position that `branches` names."""
        assert self._judged_table is not None
        return cases.case_of(self.model, self._judged_table, position)

    def explain(self, rows: Rows, method: str = "shapley") -> attribution.Attribution:
        return attribution.attribute(self.model, rows, background=self.background(), method=method)

    def fewest_changes(self, rows: Rows, threshold: float, alter: list[str]) -> list[whatif.Change]:
        assert self.sample is not None
        return whatif.fewest_changes(self.model, rows, self.sample, threshold=threshold, alter=alter)

    def warm_up(self) -> None:
        """Work out what the pages open with."""
        self.effects(self.ranked_fields()[0])
        for a, b in self.strongest_pairs()[:1]:
            self.pair(a, b, "centred" if self.sample is None else "whole")
        for result in (self.fm_interactions, self.findings, self.branches, self.example, self.deep_orders):
            result()

    @property
    def _floor(self) -> int:
        return PRIVATE_FLOOR if self.private else 1

    def _measured(self) -> Evaluation:
        if self.evaluation is None:
            raise InputError(self.unmeasured)
        return self.evaluation

    def _scored_rows(self) -> Sample:
        return made_up(self.model, 5000) if self.judged is None else self.judged

    @remembered
    def _ranked_logits(self) -> tuple[Any, Any]:
        sample = self._scored_rows().thinned(20_000)
        logits = self.model.logits(sample.rows)
        order = np.argsort(logits)
        return logits[order], np.append(0, sample.weight[order].cumsum()) / sample.weight.sum()
