"""What training assumes of the tables' rows until the data says otherwise.

Each penalty is on the loss summed over one pass. A step pays only for the rows that it touches, each in
proportion to how many of that row's occurrences it holds, so that no step sweeps a whole table.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from deepfm_core.data.fields import FIRST, MISSING, OTHER, Field
from deepfm_core.data.keys import Floats, Ints
from deepfm_core.model.network import Network
from deepfm_core.settings import Settings

MILDEST, HARSHEST = 2 / 3, 200  # How far the embedding penalty may move from where it starts, as factors.
CROWDED = 25  # Fields, from which the embedding penalty starts higher.
SAMPLE = 512  # Values per field that it is learned from.


class Priors:
    def __init__(self, network: Network, settings: Settings) -> None:
        self.settings, self.schema = settings, network.schema
        self.put = partial(torch.as_tensor, device=network.bias.device)
        fields, offsets = self.schema.fields, self.schema.offsets
        self.field = np.repeat(np.arange(len(fields), dtype=np.int32), np.diff(offsets))  # Per row of the tables.
        self.other = (offsets + OTHER).astype(np.int32)[self.field]
        row = np.arange(len(self.field))
        self.number = np.array([bool(field.points) for field in fields])[self.field]
        self.range = self.number & (row >= offsets[self.field] + FIRST)
        self.has_ranges = bool(self.range.any())
        # Pairs grow as the square of the fields, and so does their room to fit noise.
        start = settings.embedding_penalty * float(np.clip((len(fields) / CROWDED) ** 2, 1, HARSHEST))
        self.decay = network.embedding.new_full((len(fields), network.embedding.shape[1]), start)
        self.counts = np.zeros(len(self.field), np.int64)
        self.averaging = [self.put(_averaging(field)) for field in fields]

    def count(self, index: Ints, positions: Ints) -> None:
        """Count the values of more rows that will be trained on."""
        for piece in np.array_split(np.sort(positions), len(positions) * index.shape[1] // 2**22 + 1):
            self.counts += np.bincount(index.take(piece, 0).reshape(-1), minlength=len(self.field))
        chance = np.where(self.number, 0, 1 / (1 + self.counts))
        self.chance, hidden = (chance * (2**16 - 1)).astype(np.uint16), self.counts * chance
        expected = self.counts - hidden + np.bincount(self.other, hidden, len(hidden))
        self.share = (1 / np.maximum(expected, 0.5)).astype(np.float32)  # Of a row's penalty, per occurrence.
        absent = np.flatnonzero((self.counts == 0) & ~self.number)
        self.absent = absent[absent >= self.other[absent] + FIRST]  # Only validation rows hold these.
        trained = np.flatnonzero(self.counts)
        by_field = np.split(trained, np.searchsorted(trained, self.schema.offsets[1:-1]))
        self.sample = np.concatenate([rows[:: len(rows) // SAMPLE + 1] for rows in by_field])

    def hide(self, ids: Ints, draws: Ints) -> None:
        """Replace values by "other", the rarer the likelier, so that it learns what an unseen value does.

        `draws` are random 16-bit numbers, the cheapest there are.
        """
        chosen = np.flatnonzero(draws[: len(ids)] < self.chance.take(ids))
        ids[chosen] = self.other.take(ids.take(chosen))

    def ranges(self, rows: Ints) -> tuple[Tensor, Tensor]:
        """Which of `rows` are ranges of numbers; and those rows, then the ones below, then the ones above."""
        places = np.flatnonzero(self.range.take(rows)) if self.has_ranges else rows[:0]
        rows = rows[places]
        after = np.minimum(rows + 1, len(self.range) - 1)
        # A range at either end stands in for the neighbour that it lacks.
        three = np.concatenate([rows, rows - self.range[rows - 1], np.where(self.range[after], after, rows)])
        return self.put(places), self.put(three)

    def smooth(self, table: Tensor, size: Tensor, share: Tensor, places: Tensor, three: Tensor) -> None:
        """Pull `ranges` towards their neighbours. `size` and `share` are those of a step's rows."""
        if len(places):
            own, below, above = table.index_select(0, three).chunk(3)
            pull = size.index_select(0, places) * share.index_select(0, places) * (2 * self.settings.smoothing)
            table.index_copy_(0, three[: len(places)], own.lerp(below.lerp(above, 0.5), pull / (1 + pull)))

    def adapt(self, embedding: Tensor, information: Tensor) -> None:
        """Learn the penalty of each field and dimension from the spread of its values: a step of empirical Bayes.

        A value's uncertainty counts as spread, so a field of rare values keeps its mild penalty, while a
        dimension that much data has found no use for is switched off. `information` is per table row and pass.
        """
        if not (start := self.settings.embedding_penalty):
            return
        rows, field = self.put(self.sample), self.put(self.field[self.sample]).long()
        spread = embedding[rows].square() + 1 / (information[rows, None] + self.decay[field])
        total = torch.zeros_like(self.decay).index_add_(0, field, spread)
        self.decay = (field.bincount()[:, None] / total).clamp(start * MILDEST, start * HARSHEST)

    def fill_untrained(self, network: Network) -> None:
        """Make "other" and "missing" the field's average value, as far as training has not taught them."""
        tables = (network.weight.data, network.embedding.data)
        for start, field, per_row in zip(self.schema.offsets, self.schema.fields, self.averaging, strict=False):
            taught = field.counts[OTHER] + (0 if field.points else len(field.values))
            for table in tables:
                mean = per_row @ table[start : start + field.size]
                table[start + OTHER].lerp_(mean, 50 / (50 + taught))
                table[start + MISSING].lerp_(mean, 1 / (1 + field.counts[MISSING]))
        for table in tables:
            table[self.put(self.absent)] = table[self.put(self.other[self.absent])]


def _averaging(field: Field) -> Floats:
    """What to multiply each of a field's rows by, for their sum to be its average value."""
    slots = field.slots_of(np.arange(len(field.counts)))
    share = field.shares * (1 if slots.value is None else slots.value[:, 0])
    return np.bincount(slots.row[:, 0], share, field.size).astype(np.float32)
