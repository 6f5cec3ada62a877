"""The one network behind every kind: logit = bias + linear + pairwise + deep.

Shapes: n rows, m fields, k numbers per vector; D is k, or m·k where a value has a vector per partner field.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deepfm_core.data.schema import Rows, Schema
from deepfm_core.model.grouping import sum_rows, take_rows
from deepfm_core.model.products import layer

ACTIVATE: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": F.relu,
    "leaky-relu": F.leaky_relu,
    "gelu": F.gelu,
    "silu": F.silu,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "identity": lambda x: x,
}


@dataclass(frozen=True)
class Architecture:
    embedding_size: int  # 0 where no term reads a vector.
    pairs: str | None  # "dot", "weighted" or "field-aware"
    hidden: tuple[int, ...] = ()  # Empty where there is no DNN.
    activation: str = "relu"
    projection: bool = False
    crosses: tuple[tuple[int, int], ...] = ()  # Positions of fields.
    cross_cells: int = 0  # How many value pairs have a weight of their own.


class Embedded(NamedTuple):
    weights: Tensor  # [n, m], each field's first-order term
    vectors: Tensor  # [n, m, D]
    ids: Tensor  # [n, m], each field's first embedding row, which crosses look up

    def take(self, which: Tensor | slice) -> "Embedded":
        return Embedded(self.weights[which], self.vectors[which], self.ids[which])


class Terms(NamedTuple):
    """Log-odds per row."""

    bias: Tensor
    linear: Tensor
    pairwise: Tensor
    deep: Tensor

    @property
    def logit(self) -> Tensor:
        return self.bias + self.linear + self.pairwise + self.deep


class Network(nn.Module):
    TABLES = ("weight", "embedding")  # The parameters with a row per value.
    in_linear: Tensor
    in_pairs: Tensor
    in_deep: Tensor
    cross_fields: Tensor
    cross_keys: Tensor

    def __init__(self, schema: Schema, architecture: Architecture) -> None:
        """Every parameter starts as zero, or as one if it is a factor: no random number is drawn."""
        super().__init__()
        self.schema, self.architecture = schema, architecture
        fields, k = schema.fields, architecture.embedding_size
        m, rows = len(fields), int(schema.offsets[-1])
        self.partners = m if architecture.pairs == "field-aware" else 1
        self.bias = nn.Parameter(torch.zeros(()))
        self.weight = nn.Parameter(torch.zeros(rows))
        self.embedding = nn.Parameter(torch.zeros(rows, self.partners * k))
        self.field_scale = nn.Parameter(torch.ones(m)) if architecture.projection else None
        self.dimension_scale = nn.Parameter(torch.ones(k)) if architecture.projection else None
        # Only the part above the diagonal is read.
        self.pair_scale = nn.Parameter(torch.ones(m, m)) if architecture.pairs == "weighted" else None
        for term in ("linear", "pairs", "deep"):
            positions = [i for i, field in enumerate(fields) if getattr(field, term)]
            self.register_buffer(f"in_{term}", torch.tensor(positions, dtype=torch.long), persistent=False)
        crosses = torch.tensor(architecture.crosses, dtype=torch.long).view(-1, 2)
        self.register_buffer("cross_fields", crosses, persistent=False)
        self.register_buffer("cross_keys", torch.zeros(architecture.cross_cells, dtype=torch.long))  # Sorted.
        self.cross_weight = nn.Parameter(torch.zeros(architecture.cross_cells))
        sizes = [len(self.in_deep) * k, *architecture.hidden, 1] if architecture.hidden else []
        self.layer_weights = nn.ParameterList(torch.zeros(b, a) for a, b in itertools.pairwise(sizes))
        self.layer_biases = nn.ParameterList(torch.zeros(size) for size in sizes[1:])

    def embed(self, rows: Rows) -> Embedded:
        device = self.bias.device
        value = None if rows.value is None else torch.as_tensor(rows.value, device=device)
        return self.weigh(self.pool(torch.as_tensor(rows.index, device=device), value, rows.widths))

    def pool(self, index: Tensor, value: Tensor | None, widths: tuple[int, ...]) -> Embedded:
        """From slots to one weight and one vector per field, as the tables hold them."""
        flat, shape = index.reshape(-1), (len(index), len(widths))
        if value is None:
            vectors = take_rows(self.embedding, flat).view(*shape, self.embedding.shape[1])
            return Embedded(self.weight.index_select(0, flat).view(shape), vectors, index)
        first = index.new_tensor([0, *itertools.accumulate(widths[:-1])])
        starts = (torch.arange(len(index), device=index.device)[:, None] * index.shape[1] + first).view(-1)

        def total(table: Tensor) -> Tensor:
            return sum_rows(table, flat, starts, value.reshape(-1)).view(*shape, table.shape[1])

        weights = total(self.weight[:, None])[..., 0]
        powers = [field.mean_vectors - field.mean_weights for field in self.schema.fields]
        if any(powers):  # Slot values pool the vectors; these fields pool their weights otherwise.
            tags = torch.stack([part.count_nonzero(1) for part in value.split(list(widths), 1)], 1)
            weights = weights * tags.clamp(min=1).float() ** weights.new_tensor(powers)
        return Embedded(weights, total(self.embedding), index.index_select(1, first))

    def weigh(self, pooled: Embedded) -> Embedded:
        """Turn each field's pooled weight into its first-order term."""
        weights, m = pooled.weights, len(self.schema.fields)
        if len(self.in_linear) < m:
            weights = weights * weights.new_zeros(m).index_fill(0, self.in_linear, 1)
        return pooled._replace(weights=weights if self.field_scale is None else weights * self.field_scale)

    def terms(self, embedded: Embedded, first_sums: Tensor | None = None) -> Terms:
        """`first_sums` are those of the DNN's first layer, if the caller has them already. They are used up."""
        linear, pairwise = self.fm_terms(embedded)
        if self.architecture.hidden and first_sums is None:
            inputs = _among(self.mean_vectors(embedded.vectors), self.in_deep).flatten(1)
            first_sums = layer(inputs, self.layer_weights[0], self.layer_biases[0])
        deep = torch.zeros_like(linear) if first_sums is None else self.deep_from(first_sums)
        return Terms(self.bias.expand_as(linear), linear, pairwise, deep)

    def fm_terms(self, embedded: Embedded, drop: Callable[[Tensor], Tensor] | None = None) -> tuple[Tensor, Tensor]:
        """Linear and pairwise. `drop` is training's dropout, on each term's parts: the network itself has no modes."""
        weights, vectors, ids = embedded
        linear = (drop(weights) if drop else weights).sum(1)
        pairwise = torch.zeros_like(linear)
        if self.architecture.pairs:
            parts = self._pair_parts(vectors, apart=bool(drop))
            pairwise = (drop(parts) if drop else parts).sum(1)
        if self.architecture.crosses:
            a, b = self.cross_fields.T
            pairwise = pairwise + self.crossed(ids[:, a], ids[:, b]).sum(1)
        return linear, pairwise

    def _pair_parts(self, vectors: Tensor, *, apart: bool) -> Tensor:
        """Parts that sum to the pair term: one per field, or for the plain FM, if `apart`, one per dimension."""
        if self.architecture.pairs != "dot":
            return self.products(vectors, vectors).sum(2) / 2
        e = _among(vectors, self.in_pairs)
        if not apart and self.dimension_scale is None:
            return all_pairs(e, e.sum(1))[:, None]
        parts = (e.sum(1).square() - (e * e).sum(1)) / 2
        return parts if self.dimension_scale is None else parts * self.dimension_scale

    def mean_vectors(self, vectors: Tensor) -> Tensor:
        """[..., D] to [..., k]: what the DNN and the map see of a value."""
        return vectors if self.partners == 1 else vectors.unflatten(-1, (self.partners, -1)).mean(-2)

    def pair_factors(self) -> Tensor:
        """[m, m]: what each field pair's product is multiplied by; 0 where the pair has no term."""
        m = len(self.schema.fields)
        member = self.bias.new_zeros(m).index_fill(0, self.in_pairs, bool(self.architecture.pairs))
        upper = member.outer(member) * (1 if self.pair_scale is None else self.pair_scale)
        return upper.triu(1) + upper.triu(1).T

    def products(self, left: Tensor, right: Tensor) -> Tensor:
        """[..., m, m]: the bilinear form of field f's vector on the left with field g's on the right."""
        if self.partners > 1:
            left, right = (side.unflatten(-1, (self.partners, -1)) for side in (left, right))
        left = left if self.dimension_scale is None else left * self.dimension_scale
        dots = left @ right.mT if self.partners == 1 else (left * right.transpose(-2, -3)).sum(-1)
        return dots * self.pair_factors()

    def facing(self, f: int, g: int, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
        """Vectors [a, D] of field f and [b, D] of field g, as [a, k] and [b, k] whose dot is their term."""
        if self.partners > 1:
            left = left.unflatten(-1, (self.partners, -1))[:, g]
            right = right.unflatten(-1, (self.partners, -1))[:, f]
        left = left if self.dimension_scale is None else left * self.dimension_scale
        return left * self.pair_factors()[f, g], right

    def crossed(self, first: Tensor, second: Tensor) -> Tensor:
        """The hand-made weight of each pair of embedding rows; 0 for a pair that has none."""
        keys = self.cross_key(first, second)
        if not len(self.cross_keys):
            return self.bias.new_zeros(keys.shape)
        place = torch.searchsorted(self.cross_keys, keys.contiguous()).clamp(max=len(self.cross_keys) - 1)
        return self.cross_weight.index_select(0, place.view(-1)).view(keys.shape) * (self.cross_keys[place] == keys)

    def cross_key(self, first: Tensor, second: Tensor) -> Tensor:
        return torch.minimum(first, second).long() * len(self.weight) + torch.maximum(first, second)

    def pair_terms(self, left: Embedded, right: Embedded) -> Tensor:
        """[..., m, m]: the pair term with field f as on the left and field g as on the right."""
        terms = self.products(left.vectors, right.vectors)
        a, b = torch.cat([self.cross_fields, self.cross_fields.flip(1)]).T
        terms[..., a, b] += self.crossed(left.ids[..., a], right.ids[..., b])
        return terms

    def first_layer(self) -> Tensor:
        """[m, k, h]: what each field's vector adds to the DNN's first layer, which is a plain sum of them."""
        weight: Tensor = self.layer_weights[0].T.unflatten(0, (len(self.in_deep), -1))
        return weight.new_zeros(len(self.schema.fields), *weight.shape[1:]).index_copy(0, self.in_deep, weight)

    def deep_from(self, x: Tensor) -> Tensor:
        """The DNN's output [...], from its first layer's sums [..., h], which it may overwrite."""
        name = self.architecture.activation
        for i in range(1, len(self.layer_weights)):
            x = ACTIVATE[name](x) if name != "relu" or x.requires_grad else x.relu_()
            x = layer(x, self.layer_weights[i], self.layer_biases[i])
        return x.squeeze(-1)


def all_pairs(e: Tensor, total: Tensor) -> Tensor:
    """[n]: the products of every pair of fields, summed in O(k·m), from vectors [n, m, k] and their total [n, k]."""
    squares: Tensor = torch.linalg.vector_norm(e.flatten(1), dim=1).square()  # Makes no copy of e.
    return ((total * total).sum(1) - squares) / 2


def _among(vectors: Tensor, positions: Tensor) -> Tensor:
    return vectors if len(positions) == vectors.shape[1] else vectors.index_select(1, positions)


def fold_batch_norm(
    weight: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, gain: Tensor, shift: Tensor, eps: float
) -> tuple[Tensor, Tensor]:
    """A linear layer followed by batch norm is one linear layer, once training is over."""
    factor = gain / (variance + eps).sqrt()
    return weight * factor[:, None], (bias - mean) * factor + shift
