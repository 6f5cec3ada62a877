"""Fast questions to the DNN. Its first layer is a sum over fields, so swapping a field is one addition."""

import torch
from torch import Tensor

from deepfm_core.model.model import Model
from deepfm_core.model.network import Embedded

PIECE = 4096  # Rows per call of the DNN: more would not fit the processor's cache.


def field_sums(model: Model, embedded: Embedded) -> Tensor:
    """[n, m, h]: what each field adds to the first layer."""
    vectors = model.network.mean_vectors(embedded.vectors)
    return torch.einsum("nmk,mkh->nmh", vectors, model.network.first_layer())


def membership(model: Model) -> Tensor:
    """[columns, m]: 1 where a field comes from a column."""
    members = torch.zeros(len(model.columns), len(model.schema.fields))
    for column, positions in enumerate(model.schema.columns.values()):
        members[column, positions] = 1
    return members


def column_sums(model: Model, embedded: Embedded) -> Tensor:
    """[n, columns, h]: as `field_sums`, with the parts of a date together."""
    return membership(model) @ field_sums(model, embedded)


def output(model: Model, sums: Tensor) -> Tensor:
    """The DNN's output [...], from the fields' total [..., h]."""
    return model.network.deep_from(sums + model.network.layer_biases[0])


def partial_dependence(model: Model, background: Embedded, settings: dict[int, Embedded]) -> Tensor:
    """[L]: the DNN's mean over the background, with some fields set to each of L levels in turn."""
    network, first = model.network, model.network.first_layer()
    others = [position for position in range(len(first)) if position not in settings]
    rest = field_sums(model, background)[:, others].sum(1) + network.layer_biases[0]
    vectors = torch.cat([network.mean_vectors(levels.vectors) for levels in settings.values()], 1)
    weights = first[list(settings)].flatten(0, 1)
    pieces = vectors.split(max(PIECE // len(rest), 1))
    return torch.cat([network.deep_from((piece @ weights)[:, None] + rest).mean(1) for piece in pieces])


def walk(model: Model, start: Tensor, steps: Tensor, generator: torch.Generator) -> Tensor:
    """One estimate [n, p] of Shapley values from `start` [n, h], taking `steps` [n, p, h].

    Each row takes its steps in a random order and in the reverse. That is exact for effects of one or two
    players, and the estimates of a row always sum to its whole change.
    """
    n, players, _ = steps.shape
    order = torch.rand(n, players, generator=generator).argsort(1)
    place = order.argsort(1)
    taken = (place[:, None] < torch.arange(players + 1)[:, None]).float()  # [n, p + 1, p]
    gains = []
    size = max(PIECE // (2 * players + 2), 1)
    for mask, begin, step in zip(taken.split(size), start.split(size), steps.split(size), strict=True):
        path = output(model, torch.baddbmm(begin[:, None], torch.cat([mask, 1 - mask], 1), step))
        forward, backward = path.chunk(2, 1)
        gains.append((forward.diff() - backward.diff()) / 2)
    return torch.cat(gains).gather(1, place)
