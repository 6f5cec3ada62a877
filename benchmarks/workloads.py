"""Made-up tables of a given size, and a stopwatch."""

import time
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa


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
