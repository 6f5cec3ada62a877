"""Lets a value with few rows borrow from values that occur in like company, such as films with the same viewers.

A value's weight and vector are its own, plus a learned linear function of its profile. The function is folded into
the tables afterwards, so the finished model is a plain one.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from deepfm_core.data.fields import FIRST
from deepfm_core.data.keys import Floats
from deepfm_core.data.prepare import Prepared
from deepfm_core.model.network import Embedded, Network

FEWEST_VALUES = 100
MOST_ROWS = 100_000  # From here on, values have more rows of their own, and the profiles' cost begins to show.
RANK = 64  # Numbers that sum up the company.
SPREAD, COUNT = 2.0, 0.5  # The size of the two parts of a profile: company, and log count.
PENALTY = 100


@dataclass(frozen=True)
class Profiles:
    fields: list[int]
    table: Floats  # [rows of the tables, 1 + RANK]; zero outside those fields.


def profiles(data: Prepared) -> Profiles | None:
    """For each value of the large categories: how common it is, and which values of other fields it meets."""
    schema, seen = data.schema, data.seen
    large = [i for i, one in enumerate(schema.fields) if one.type == "category" and len(one.values) >= FEWEST_VALUES]
    if not large or len(seen) >= MOST_ROWS or len(schema.fields) < 2:
        return None
    from scipy import sparse

    rows = data.rows[seen]
    (n, slots), size = rows.index.shape, int(schema.offsets[-1])
    held = np.ones(n * slots, np.float32) if rows.value is None else (rows.value.reshape(-1) != 0).astype(np.float32)
    holds = sparse.csr_array((held, rows.index.reshape(-1), np.arange(n + 1) * slots), (n, size)).tocsc()
    fields, table = [], np.zeros((size, 1 + RANK), np.float32)
    shuffled = np.random.default_rng(0).permutation(n)
    for field in large:
        own = slice(schema.offsets[field] + FIRST, schema.offsets[field + 1])
        values, others = holds[:, own], holds[:, np.r_[: schema.offsets[field], own.stop : size]]
        as_is, by_chance = ((_company(some, others, 8) ** 2).sum() for some in (values, values[shuffled]))
        if as_is > 1.2 * by_chance:  # Where values meet as if at random, profiles would only be more noise to fit.
            fields.append(field)
            places = _company(values, others, RANK)
            counts = np.log(schema.fields[field].support[FIRST:])
            table[own, 0] = COUNT * (counts - counts.mean()) / max(counts.std(), 0.5)
            table[own, 1 : 1 + places.shape[1]] = SPREAD * places / max(np.sqrt((places**2).sum(1).mean()), 0.1)
    return Profiles(fields, table) if fields else None


def _company(values: Any, others: Any, rank: int) -> Floats:
    """[values, rank at most], from sparse matrices of which rows hold each value, and each of other fields."""
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    meetings = (values.T @ others).sqrt()
    # Meeting a value that everyone meets says little.
    meetings = meetings * np.log1p(values.shape[1] / (1 + (meetings > 0).sum(0))).astype(np.float32)
    left, lengths, _ = randomized_svd(normalize(meetings), rank, n_iter=2, random_state=0)
    return np.asarray((left - left.mean(0)) * lengths)


class Context(nn.Module):
    def __init__(self, found: Profiles, network: Network) -> None:
        super().__init__()
        self.fields, self.offsets = found.fields, network.schema.offsets
        self.profiles = torch.as_tensor(found.table, device=network.bias.device)
        self.mix = nn.Parameter(self.profiles.new_zeros(len(self.fields), 1 + RANK, 1 + network.embedding.shape[1]))

    def add_to(self, pooled: Embedded) -> None:
        extra = (self._of(pooled) @ self.mix.data).transpose(0, 1)  # [n, fields, 1 + D]
        pooled.weights[:, self.fields] += extra[..., 0]
        pooled.vectors[:, self.fields] += extra[..., 1:]

    def gradient(self, pooled: Embedded, by_weight: Tensor, by_vector: Tensor, part: float) -> Tensor:
        """`part` is the batch's share of a pass, and so of the penalty."""
        by_extra = torch.cat([by_weight[:, self.fields, None], by_vector[:, self.fields]], 2).transpose(0, 1)
        return torch.baddbmm(self.mix.data, self._of(pooled).mT, by_extra, beta=PENALTY * part)

    def fold_into(self, network: Network) -> None:
        for field, mix in zip(self.fields, self.mix.data, strict=True):
            own = slice(self.offsets[field], self.offsets[field + 1])
            extra = self.profiles[own] @ mix
            network.weight.data[own] += extra[:, 0]
            network.embedding.data[own] += extra[:, 1:]

    def _of(self, pooled: Embedded) -> Tensor:
        return nn.functional.embedding(pooled.ids[:, self.fields].T, self.profiles)
