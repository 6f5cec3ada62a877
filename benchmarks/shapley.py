"""Exact Shapley values for 10 fields and 64 background rows, beside shap's Exact explainer."""

from functools import partial
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
import shap
from workloads import seconds

import deepfm_core as dfm
from deepfm_core.data.schema import Rows

ROWS = 20


def main() -> None:
    table, _ = dfm.simulate(20_000, sizes=(30, 40, 50, 60, 70, 80, 90, 100, 110, 120))
    model = dfm.train(table, "y", epochs=4)
    rows, background = table.head(ROWS), table.tail(64)
    encoded = model.encode(rows)

    fields = model.schema.fields

    def encoded_logits(index: Any) -> Any:  # The fastest way in, which is not public.
        return model.logits(Rows(index.astype(np.int32), None, encoded.widths))

    def scored_logits(index: Any) -> Any:  # The public way, given its quickest kind of table.
        levels = index.astype(np.int32) - model.schema.offsets[:-1]
        cells = {f.name: pd.Categorical.from_codes(levels[:, i], f.names) for i, f in enumerate(fields)}
        return model.score(pd.DataFrame(cells))["logit"].to_numpy()

    masker = shap.maskers.Independent(model.encode(background).index, max_samples=64)
    ours = partial(dfm.attribute, model, rows, background=background)
    for name, logits in (("model.score", scored_logits), ("encoded rows", encoded_logits)):
        theirs = partial(shap.explainers.Exact(logits, masker), encoded.index, silent=True)
        difference = np.abs(theirs().values - ours().values.to_numpy()).max()
        runs = [(seconds(ours), seconds(theirs)) for _ in range(5)]
        mine, shaps = (1000 * median(times) / ROWS for times in zip(*runs, strict=True))
        print(f"ms a row: {mine:.1f} against {shaps:.1f} for shap on {name}, {shaps / mine:.1f} times as fast")
        print(f"Largest difference: {difference:.1e} log-odds")


if __name__ == "__main__":
    main()
