"""One network being trained: a step on a batch."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from deepfm_core.data.keys import Ints
from deepfm_core.data.prepare import Prepared
from deepfm_core.model import products
from deepfm_core.model.average import Average, copied
from deepfm_core.model.batches import Batch, Dealer
from deepfm_core.model.context import Context, Profiles
from deepfm_core.model.gradients import Deep, Gradients, Shallow
from deepfm_core.model.grouping import sum_rows
from deepfm_core.model.network import Embedded, Network
from deepfm_core.model.noise import TrainingNoise
from deepfm_core.model.optimisers import Adam, RowAdagrad
from deepfm_core.model.priors import Priors
from deepfm_core.model.tabulated import tabulate
from deepfm_core.settings import Settings

CROSS_PENALTY = 10
BLENDS = 8  # How often in a pass the average and the penalties are brought up to date.
SPAN = 150  # Steps that the average reaches back, unless a pass has more.
FULL_RATE = 8000  # Rows. With more, the DNN has steps enough to take smaller and steadier ones.
TRUST = 1.0  # The most log loss per row that one step of a table may set out to gain.
WIDE = 40  # Fields. With more, a shift of all their vectors together swamps every other move.


class Learner:
    def __init__(
        self,
        blank: Network,
        data: Prepared,
        settings: Settings,
        batch: int,
        rng: np.random.Generator,
        profiles: Profiles | None = None,
    ) -> None:
        """Trains a copy of `blank` on batches of about `batch` rows. Call `use` before the first `step`."""
        self.data, self.settings, rate = data, settings, settings.learning_rate
        self.network = network = _initialised(copied(blank), rng).to(settings.device)
        self.noise = TrainingNoise(network, settings, rng).to(settings.device)
        self.context = Context(profiles, network) if profiles else None
        aids = [aid for aid in (self.noise, self.context) if aid]
        self.average, self.priors = Average(network, aids), Priors(network, settings)
        self.deal = Dealer(data, self.priors, rng).deal
        tabulated = None if profiles else tabulate(network, batch, batch)  # It reads the tables alone.
        self.shallow = Shallow(network, self.noise)
        self.deep = Deep(network, self.noise, tabulated) if network.architecture.hidden else None
        # Where autograd has no part, every operation can skip its bookkeeping.
        self.mode = torch.inference_mode if self.shallow.plain and (not self.deep or self.deep.plain) else torch.no_grad
        named = [pair for module in (network, *aids) for pair in module.named_parameters()]
        self.dense = [p for name, p in named if name not in network.TABLES and p.numel()]
        self.adam = Adam(self.dense, rate * float(np.clip(FULL_RATE / len(data.train), 0.25, 1)))
        self.weights = RowAdagrad(network.weight.data[:, None], rate)
        self.vectors = RowAdagrad(network.embedding.data, rate)
        self.rows = 0
        self.passes = self._blended = 0.0
        self.span = max(1, SPAN * batch / len(data.train))  # In passes.

    def use(self, positions: Ints) -> None:
        """Add these rows to those that make up a pass."""
        self.rows += len(positions)
        self.priors.count(self.data.rows.index, positions)

    def step(self, batch: Batch) -> float:
        """Learn from these rows. Returns their mean log loss."""
        part = len(batch.positions) / self.rows
        with self.mode():
            loss = self._descend(batch, part)
        self.passes += part
        if self.passes - self._blended > 0.99 / BLENDS:
            self._blend()
        return loss

    def _descend(self, batch: Batch, part: float) -> float:
        network = self.network
        # Gradients stop at what was looked up: the tables' own would be as large as the tables.
        pooled = network.pool(batch.index, batch.value, self.data.rows.widths)
        if self.context:
            self.context.add_to(pooled)
        loss, found = self._judge(pooled, batch)
        by_weight, by_vector = found[pooled.weights], found[pooled.vectors]
        if self.context:
            found[self.context.mix] = self.context.gradient(pooled, by_weight, by_vector, part)
        if network.architecture.crosses:
            found[network.cross_weight].add_(network.cross_weight, alpha=CROSS_PENALTY * part)
        self.adam.step([found[parameter] for parameter in self.dense])
        self._step_tables(batch, by_weight, by_vector)
        return loss.item()

    def _judge(self, pooled: Embedded, batch: Batch) -> tuple[Tensor, Gradients]:
        """The mean log loss; and the gradients of the summed loss, as each branch is to see it."""
        found: Gradients = {}
        fm, back = self.shallow.forward(pooled)
        deep, deep_back = self.deep.forward(pooled, batch) if self.deep else (0, None)
        logit = fm + deep
        error = (logit.sigmoid() - batch.outcome) * batch.weight
        if deep_back and self.network.architecture.pairs:
            back(error.lerp((fm.sigmoid() - batch.outcome) * batch.weight, self.settings.fm_first), found)
        else:
            back(error, found)
        if deep_back:
            deep_back(error.add(deep, alpha=2 * self.settings.deep_penalty), found)
        return F.binary_cross_entropy_with_logits(logit, batch.outcome, batch.weight), found

    def _step_tables(self, batch: Batch, by_weight: Tensor, by_vector: Tensor) -> None:
        """The gradients are [n, m] and [n, m, D]; each table row gets the sum over the slots that read it."""
        steps = [(self.weights, by_weight[..., None], torch.full_like(batch.share, self.settings.linear_penalty))]
        if by_vector.numel():
            # A field's mean vector does nothing that the other weights cannot, so it is safe to hold still.
            centred = by_vector - by_vector.mean(0) if by_vector.shape[1] > WIDE else by_vector
            steps.append((self.vectors, centred, self.priors.decay.index_select(0, batch.field)))
        for optimiser, gradient, decay in steps:
            total = sum_rows(gradient.flatten(0, 1).contiguous(), batch.readers, batch.starts, batch.factors)
            size = optimiser.step(batch.rows, total, decay, batch.share, TRUST * len(batch.positions))
            self.priors.smooth(optimiser.table, size, batch.share, *batch.ranges)

    def _blend(self) -> None:
        """The average reaches back less at first, when the weights move fast."""
        since, self._blended = self.passes - self._blended, self.passes
        if since:
            self.average.blend(min(since * max(1 / self.span, 4 / self.passes), 1))
        if since and self.passes > 1:
            self.priors.adapt(self.vectors.table, self.vectors.squares / self.passes)

    def go_back(self) -> None:
        """Carry on from the remembered average. The weights have settled by then, so a longer one serves better."""
        self.average.go_back()
        self.span = max(2, self.span)

    def averaged(self) -> Network:
        """A network that scores with the average weights, until this is called again."""
        self._blend()
        network = self.average.network()
        self.priors.fill_untrained(network)
        return network


def _initialised(network: Network, rng: np.random.Generator) -> Network:
    generator = torch.Generator().manual_seed(int(rng.integers(2**32)))
    network.embedding.uniform_(-0.017, 0.017, generator=generator)
    for weight in network.layer_weights:
        bound = weight.shape[1] ** -0.5
        weight.uniform_(-bound, bound, generator=generator)
        if not products.ONEDNN:
            weight.data = weight.T.contiguous().T  # In this layout MKL finds its gradient faster.
    return network
