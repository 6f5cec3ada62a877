"""The FM's terms about each field's mean.

Adding one vector to all of a field's embeddings can be offset elsewhere with no prediction changed. It moves
effects between the raw linear and pair terms, and leaves these as they were.
"""

import numpy as np
import torch
from torch import Tensor

from deepfm_core.explain.samples import embed_levels
from deepfm_core.model.model import Model
from deepfm_core.model.network import Embedded


def mean_vector(model: Model, position: int) -> Tensor:
    """[D]: a field's vectors, averaged by how often each value occurred in training."""
    field = model.schema.fields[position]
    levels = np.flatnonzero(field.support)
    return torch.as_tensor(field.shares[levels]).float() @ embed_levels(model, position, levels).vectors


def mean_vectors(model: Model) -> Tensor:
    return torch.stack([mean_vector(model, position) for position in range(len(model.schema.fields))])


def cross_mean(model: Model, f: int, g: int, ids: Tensor) -> Tensor:
    """For embedding rows of field f: the mean weight of their hand-made cross with field g's values."""
    network, offsets = model.network, model.schema.offsets
    low, high = network.cross_keys // len(network.weight), network.cross_keys % len(network.weight)
    own, partner = (low, high) if f < g else (high, low)
    inside = (own >= offsets[f]) & (own < offsets[f + 1]) & (partner >= offsets[g]) & (partner < offsets[g + 1])
    shares = torch.as_tensor(model.schema.fields[g].shares).float()[partner[inside] - offsets[g]]
    return torch.zeros_like(network.weight).index_add(0, own[inside], network.cross_weight[inside] * shares)[ids]


def pair_values(model: Model, f: int, g: int, left: Embedded, right: Embedded, *, centred: bool) -> Tensor:
    """[L]: the pair term of fields f and g, for L pairs of their values."""
    network = model.network
    a, b = left.vectors, right.vectors
    if centred:
        a, b = a - mean_vector(model, f), b - mean_vector(model, g)
    a, b = network.facing(f, g, a, b)
    values = (a * b).sum(1)
    if (min(f, g), max(f, g)) in network.architecture.crosses:
        values = values + network.crossed(left.ids, right.ids)
        if centred:
            values = values - _cross_offset(model, f, g, left.ids, right.ids)
    return values


def _cross_offset(model: Model, f: int, g: int, left: Tensor, right: Tensor) -> Tensor:
    every = torch.arange(*model.schema.offsets[f : f + 2].tolist())
    overall = torch.as_tensor(model.schema.fields[f].shares).float() @ cross_mean(model, f, g, every)
    return cross_mean(model, f, g, left) + cross_mean(model, g, f, right) - overall


def centred_terms(model: Model, embedded: Embedded, means: Tensor) -> tuple[Tensor, Tensor]:
    """Each field's own term [n, m] and each pair's [n, m, m]. With a constant, they sum to y_FM."""
    network, ids = model.network, embedded.ids
    vectors = embedded.vectors - means
    linear = embedded.weights + network.products(vectors, means.expand_as(vectors)).sum(2)
    pairs = network.pair_terms(*[embedded._replace(vectors=vectors)] * 2)
    for f, g in network.architecture.crosses:
        offset = _cross_offset(model, f, g, ids[:, f], ids[:, g])
        for own, partner in ((f, g), (g, f)):
            pairs[:, own, partner] -= offset
            linear[:, own] += cross_mean(model, own, partner, ids[:, own])
    return linear, pairs
