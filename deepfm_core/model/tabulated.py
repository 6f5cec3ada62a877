"""The DNN's first layer, with the fields that have few values looked up instead of multiplied.

The layer is a plain sum over fields. A field of 100 values in a batch of 2,048 rows needs 100 products, not 2,048.
"""

from itertools import groupby

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from deepfm_core.model import products
from deepfm_core.model.batches import Batch
from deepfm_core.model.grouping import sum_rows
from deepfm_core.model.network import Embedded, Network

REPEATS = 8  # Rows per value, from which looking up is the cheaper.
WORTHWHILE = 2**25  # Multiplications saved in a batch, from which they outweigh the extra steps.


def tabulate(network: Network, rows: int, batch: int) -> "Tabulated | None":
    """The layer for so many rows, taken in batches, if that is faster than one product."""
    shape, fields = network.architecture, network.schema.fields
    if not (shape.hidden and network.bias.is_cpu) or network.partners > 1 or len(network.in_deep) < len(fields):
        return None
    few = [i for i, one in enumerate(fields) if one.type in ("category", "number") and one.size * REPEATS <= rows]
    if products.ONEDNN and len(few) < len(fields) * 2 / 3:  # One whole product is then the faster.
        return None
    saved = len(few) * min(rows, batch) * shape.embedding_size * shape.hidden[0]
    return Tabulated(network, few) if saved >= WORTHWHILE else None


class Tabulated:
    """f of the m fields are looked up. Each is padded to the v values of the longest, so that one product serves."""

    def __init__(self, network: Network, few: list[int]) -> None:
        self.network, self.few, m = network, np.array(few), len(network.schema.fields)
        self.weight = network.layer_weights[0].data.T  # [m·k, h]
        first, sizes = network.schema.offsets[few], np.diff(network.schema.offsets)[few]
        self.rows = first[:, None] + np.minimum(np.arange(sizes.max()), sizes[:, None])  # [f, v], of the embedding
        self.shift = (np.arange(len(few)) * sizes.max() - first).astype(np.int32)
        k = network.architecture.embedding_size
        stretches = [list(run) for looked_up, run in groupby(range(m), few.__contains__) if not looked_up]
        self.others = [slice(run[0] * k, (run[-1] + 1) * k) for run in stretches]
        self.refresh()

    def refresh(self) -> None:
        """Call whenever the network's weights have changed."""
        embedding = self.network.embedding.data
        self.values = torch.as_tensor(embedding.numpy().take(self.rows, 0, mode="clip"))  # [f, v, k]
        self.weights = self.weight.unflatten(0, (-1, embedding.shape[1])).index_select(0, torch.as_tensor(self.few))
        self.table = self.values @ self.weights
        self.table[0] += self.network.layer_biases[0].data

    def sums(self, embedded: Embedded) -> Tensor:
        """[n, h], outside autograd. The vectors must be those of the ids."""
        places = torch.as_tensor(embedded.ids.numpy()[:, self.few] + self.shift)
        sums = F.embedding_bag(places, self.table.flatten(0, 1), mode="sum")
        for part in self.others:
            sums.addmm_(embedded.vectors.data.flatten(1)[:, part], self.weight[part])
        return sums

    def gradients(self, batch: Batch, vectors: Tensor, by_sum: Tensor, by_vector: Tensor) -> tuple[Tensor, Tensor]:
        """Those of the layer's weight and bias. That of the vectors, [n, m, k], is added to `by_vector`.

        Of the slots that hold one looked-up value, the first gets the gradient of them all.
        """
        (n, m, k), by_weight = vectors.shape, self.weight.new_empty(self.weight.shape)
        for part in self.others:
            by_vector.view(n, -1)[:, part].addmm_(by_sum, self.weight[part].T)
            torch.mm(vectors.data.flatten(1)[:, part].T, by_sum, out=by_weight[part])
        readers = batch.readers.numpy()
        # Where each value's slots begin among the batch's; one that is absent, or padding, has none.
        starts = np.append(batch.starts.numpy(), np.int32(len(readers)))[np.searchsorted(batch.rows.numpy(), self.rows)]
        rows = np.concatenate([readers[start : start + n] for start in starts[:, 0]]) // m
        runs = starts - starts[:, :1] + n * np.arange(len(starts))[:, None]
        by_table = sum_rows(by_sum, torch.as_tensor(rows), torch.as_tensor(runs).view(-1)).view(self.table.shape)
        by_weight.view(m, k, -1).numpy()[self.few] = (self.values.mT @ by_table).numpy()
        first = torch.as_tensor(readers.take(starts.reshape(-1), mode="clip")).long()
        by_vector.view(-1, k).index_add_(0, first, (by_table @ self.weights.mT).view(-1, k))
        return by_weight.T, by_table[0].sum(0)
