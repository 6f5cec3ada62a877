"""Rows dealt into batches, each with the bookkeeping that a step needs and that no weight affects."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from deepfm_core.data.keys import Ints
from deepfm_core.data.prepare import Prepared
from deepfm_core.model.grouping import runs
from deepfm_core.model.priors import Priors

TOGETHER = 48  # Batches made at a time, while the look-up tables are in the cache.
MOST_SLOTS = 2**22
THREADED = 2**15  # Slots in a batch, from which threads work more than they wait for each other.


@dataclass(frozen=True)
class Batch:
    """n rows, which read u distinct rows of the tables."""

    positions: Ints  # [n], in the data
    index: Tensor  # [n, slots], with some values hidden
    value: Tensor | None
    outcome: Tensor
    weight: Tensor
    rows: Tensor  # [u]
    field: Tensor  # [u]
    share: Tensor  # [u, 1], how much of each one's penalty falls to this batch
    readers: Tensor  # For each slot, in the order of `rows`: its place among the n·m pooled vectors,
    factors: Tensor | None  # and its value.
    starts: Tensor  # [u], where each one's slots begin
    ranges: tuple[Tensor, Tensor]  # Which of `rows` are ranges of numbers; their rows and their neighbours'.


class Dealer:
    def __init__(self, data: Prepared, priors: Priors, rng: np.random.Generator) -> None:
        self.data, self.priors, self.rng = data, priors, rng
        self.mean_weight = data.weight[data.train].mean()
        self.widths = np.array(data.rows.widths, np.int32)
        self.within = np.concatenate([np.arange(width, dtype=np.int32) for width in self.widths])

    def deal(self, positions: Ints, size: int) -> Iterator[Batch]:
        """Batches of about `size` rows."""
        parts = np.array_split(positions, max(round(len(positions) / size), 1))
        slots = len(parts[0]) * len(self.within)
        together = int(np.clip(MOST_SLOTS // slots, 1, TOGETHER))
        with ThreadPoolExecutor(min(torch.get_num_threads(), 4)) as pool:
            for start in range(0, len(parts), together):
                some = parts[start : start + together]
                draws = (self.rng.bit_generator.random_raw(slots // 4 + 1).view(np.uint16) for _ in some)
                yield from list((pool.map if slots >= THREADED else map)(self._batch, some, draws))

    def _batch(self, positions: Ints, draws: Ints) -> Batch:
        data, priors, put = self.data, self.priors, self.priors.put
        rows, n, widest = data.rows[positions], len(positions), int(self.widths.max())
        priors.hide(rows.index.reshape(-1), draws)
        labels: Ints = np.arange(n, dtype=np.int32)[:, None]
        distinct, labels, starts = runs(rows.index, labels if rows.value is None else labels * widest + self.within)
        # Each field's rows of the tables lie together, so its slots are still together once sorted.
        field = np.repeat(np.arange(len(self.widths), dtype=np.int32), n * self.widths)
        factors = None
        if rows.value is not None:
            labels, within = np.divmod(labels, widest)
            factors = put(rows.value[labels, (self.widths.cumsum() - self.widths)[field] + within])
        share = np.diff(starts, append=np.int32(len(labels))).astype(np.float32) * priors.share.take(distinct)
        return Batch(
            positions, put(rows.index), None if rows.value is None else put(rows.value),
            put(data.outcome[positions].astype(np.float32)),
            put((data.weight[positions] / self.mean_weight).astype(np.float32)),
            put(distinct), put(field.take(starts)), put(share[:, None]),
            put(labels * len(self.widths) + field), factors, put(starts), priors.ranges(distinct),
        )  # fmt: skip
