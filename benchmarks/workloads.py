"""Made-up tables of a given size, and stopwatches."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

import deepfm_core as dfm

ROWS, SCORED = 300_000, 100_000
SHAPES: dict[str, tuple[list[int], dict[str, Any], int]] = {
    # Values per field, the network, and the rows of a peer's epoch: its rate does not depend on them.
    "small": ([2000, 2000, 1000, 200, 100, 50, 24, 12, 7, 7], {"hidden": (128, 64), "batch_size": 1024}, 102_400),
    "large": (
        [100_000] * 9 + [10_000] * 9 + [1000] * 9 + [100] * 12,
        {"hidden": (256, 128), "batch_size": 2048},
        40_960,
    ),
}


def categories(rows: int, sizes: Sequence[int], seed: int = 0) -> pd.DataFrame:
    """Text columns with skewed values, each in two rows or more where there is room, and a label `y`."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(0)
    table, logit = {}, np.full(rows, -1.0)
    for field, size in enumerate(sizes):
        codes = (rng.random(rows) ** 3 * size).astype(np.int32)
        codes[: 2 * size] = np.arange(min(2 * size, rows)) // 2
        rng.shuffle(codes)
        table[f"f{field}"] = pd.array(pa.array([f"v{code:x}" for code in range(size)]).take(codes), dtype="str")
        logit += effects.normal(0, len(sizes) ** -0.5, size)[codes]
    return pd.DataFrame(table).assign(y=(rng.logistic(size=rows) < logit).astype(int))


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def our_rates(table: pd.DataFrame, options: dict[str, Any]) -> dict[str, float]:
    """`train` runs from the first step to the finished model, validation included; `whole` is the entire call.

    `checked` is the validation rows scored for each row trained on.
    """
    reports, started = [], time.perf_counter()
    model = dfm.train(
        table, "y", holdout=0, epochs=3, **options,
        progress=lambda state: reports.append((time.perf_counter(), state.epoch * len(table))),
    )  # fmt: skip
    (first, before), (last, rows) = reports[0], reports[-1]
    rates = {"train": (rows - before) / (last - first), "whole": rows / (time.perf_counter() - started)}
    rates["checked"] = len(model.training.history) * model.training.validation.rows / rows
    model.score(table.head(100))
    return rates | {"score": SCORED / seconds(partial(model.score, table.head(SCORED)))}
