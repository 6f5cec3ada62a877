"""Sums over the slots of a batch that hold the same value: how gradients get from rows back to values."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from deepfm_core.data.keys import Ints


class Runs(NamedTuple):
    ids: Ints  # Distinct, rising.
    labels: Ints  # Of every slot, in the order of their ids.
    starts: Ints  # Where in `labels` each id's run begins.


def runs(ids: Ints, labels: Ints) -> Runs:
    """Group slots by id. `labels` say which slot is which, and are broadcast against `ids`."""
    # With the label packed in, a plain sort does it, several times faster than argsort.
    bits = int(labels.max()).bit_length()
    kind = np.uint32 if int(ids.max()).bit_length() + bits <= 32 else np.uint64
    keys: Ints = ids.astype(kind)
    keys <<= bits
    keys |= labels.astype(kind)
    keys = keys.reshape(-1)
    keys.sort()
    ordered = keys >> bits
    starts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
    keys &= 2**bits - 1
    return Runs(ordered.take(starts).astype(np.int64), keys.astype(np.int32), starts.astype(np.int32))


def take_rows(table: Tensor, rows: Tensor) -> Tensor:
    """As `index_select`, which is slower on a large table because it does not fetch rows ahead."""
    if table.shape[1] == 1:
        return table[:, 0].index_select(0, rows)[:, None]
    if len(table) < 2**14:
        return table.index_select(0, rows)
    return sum_rows(table, rows, torch.arange(len(rows), dtype=rows.dtype, device=rows.device))


def sum_rows(table: Tensor, rows: Tensor, starts: Tensor, factors: Tensor | None = None) -> Tensor:
    """A sum for each run of `rows` that begins at one of `starts`: those rows of the table, times `factors`."""
    if not table.shape[1]:
        return table.new_zeros(len(starts), 0)
    return F.embedding_bag(rows, table, starts.to(rows.dtype), mode="sum", per_sample_weights=factors)
