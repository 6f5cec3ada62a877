"""One network being trained: a step on a batch, and the moving average of the weights that the steps pass through."""

import copy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deepfm_core.data.keys import Ints
from deepfm_core.data.prepare import Prepared
from deepfm_core.model.batches import Batch, Dealer
from deepfm_core.model.grouping import sum_rows
from deepfm_core.model.network import Network
from deepfm_core.model.noise import TrainingNoise
from deepfm_core.model.optimisers import Adam, RowAdagrad
from deepfm_core.model.priors import Priors
from deepfm_core.model.tabulated import tabulate
from deepfm_core.settings import Settings

CROSS_PENALTY = 10
BLENDS = 8  # How often in a pass the average and the penalties are brought up to date.


class Learner:
    def __init__(
        self, blank: Network, data: Prepared, settings: Settings, batch: int, rng: np.random.Generator
    ) -> None:
        """Trains a copy of `blank` on batches of about `batch` rows. Call `use` before the first `step`."""
        self.data, self.settings, self.rng = data, settings, rng
        self.network = network = _initialised(_copy(blank), rng).to(settings.device)
        self.noise = TrainingNoise(network, settings, rng).to(settings.device)
        self.priors = Priors(network, settings)
        self.tabulated = tabulate(network, batch, batch)
        named = [*network.named_parameters(), *self.noise.named_parameters()]
        self.dense = {
            name: p.requires_grad_() for name, p in named if name not in ("weight", "embedding") and p.numel()
        }
        self.adam = Adam(list(self.dense.values()), settings.learning_rate)
        self.weights = RowAdagrad(network.weight.data[:, None], settings.learning_rate)
        self.vectors = RowAdagrad(network.embedding.data, settings.learning_rate)
        self.state = _state(network, self.noise)
        # Fresh memory is slow to fill, so the copies of a large table are made once.
        self.average, self.best = ([_clone(tensor) for tensor in self.state] for _ in range(2))
        self._shown = _copy(network), copy.deepcopy(self.noise)
        self.deal = Dealer(data, self.priors, rng).deal
        self.rows = 0
        self.passes = self._blended = 0.0
        self.span = 1  # Passes that the average reaches back.

    def use(self, positions: Ints) -> None:
        """Add these rows to those that make up a pass."""
        self.rows += len(positions)
        self.priors.count(self.data.rows.index, positions)

    def step(self, batch: Batch) -> float:
        """Learn from these rows. Returns their mean log loss."""
        outcome, weight, part = batch.outcome, batch.weight, len(batch.positions) / self.rows
        with torch.enable_grad():
            # Gradients stop at what was looked up: the tables' own would be as large as the tables.
            pooled = self.network.pool(batch.index, batch.value, self.data.rows.widths)
            inputs = [pooled.weights.requires_grad_(), pooled.vectors.requires_grad_(), *self.dense.values()]
            sums = None
            if self.tabulated:
                self.tabulated.refresh()
                inputs.append(sums := self.tabulated.sums(pooled).requires_grad_())
            terms = self.network.terms(self.network.weigh(pooled), self.noise, sums)
            shallow = terms.bias + terms.linear + terms.pairwise
        with torch.no_grad():
            logit = shallow + terms.deep
            loss = F.binary_cross_entropy_with_logits(logit, outcome, weight)
            error = (logit.sigmoid() - outcome) * weight  # The gradient of the summed log loss.
            errors = {shallow: error}
            if terms.deep.requires_grad:
                errors[terms.deep] = error.add(terms.deep, alpha=2 * self.settings.deep_penalty)
                if self.network.architecture.pairs:
                    errors[shallow] = error.lerp((shallow.sigmoid() - outcome) * weight, self.settings.fm_first)
        with torch.enable_grad():  # Passing the errors to autograd instead would make it import SymPy.
            total = torch.cat(list(errors)) @ torch.cat(list(errors.values()))
        found = torch.autograd.grad(total, inputs, materialize_grads=True)
        dense = dict(zip(self.dense, found[2:], strict=False))
        if self.tabulated:
            dense["layer_weights.0"], dense["layer_biases.0"] = self.tabulated.gradients(
                batch, pooled.vectors, found[-1], found[1]
            )
        if "cross_weight" in dense:
            dense["cross_weight"].add_(self.network.cross_weight.data, alpha=CROSS_PENALTY * part)
        self.adam.step(list(dense.values()))
        self._step_tables(batch, found[0], found[1])
        self.passes += part
        if self.passes - self._blended > 0.99 / BLENDS:
            self.blend()
        return loss.item()

    def _step_tables(self, batch: Batch, by_weight: Tensor, by_vector: Tensor) -> None:
        """The gradients are [n, m] and [n, m, D]; each table row gets the sum over the slots that read it."""
        steps = [(self.weights, by_weight[..., None], torch.full_like(batch.share, self.settings.linear_penalty))]
        if by_vector.numel():
            steps.append((self.vectors, by_vector, self.priors.decay.index_select(0, batch.field)))
        for optimiser, gradient, decay in steps:
            total = sum_rows(gradient.flatten(0, 1).contiguous(), batch.readers, batch.starts, batch.factors)
            size = optimiser.step(batch.rows, total, decay, batch.share)
            self.priors.smooth(optimiser.table, size, batch.share, *batch.ranges)

    def blend(self) -> None:
        """The average reaches back less at first, when the weights move fast."""
        since, self._blended = self.passes - self._blended, self.passes
        if since:
            torch._foreach_lerp_(self.average, self.state, min(since * max(1 / self.span, 4 / self.passes), 1))
        if since and self.passes > 1:
            self.priors.adapt(self.vectors.table, self.vectors.squares / self.passes)

    def remember(self) -> None:
        torch._foreach_copy_(self.best, self.average)

    def go_back(self) -> None:
        """Carry on from what was remembered. The weights have settled by then, so a longer average serves better."""
        torch._foreach_copy_(self.state + self.average, self.best * 2)
        self.span = 2

    def averaged(self) -> Network:
        """A network that scores with the average weights, until this is called again."""
        self.blend()
        network, noise = self._shown
        torch._foreach_copy_(_state(network, noise), self.average)
        noise.fold_into(network)
        self.priors.fill_untrained(network)
        return network


def _state(network: Network, noise: TrainingNoise) -> list[Tensor]:
    tensors = [*network.state_dict().values(), *noise.state_dict().values()]
    return [tensor for tensor in tensors if tensor.is_floating_point()]


def _clone(tensor: Tensor) -> Tensor:
    """NumPy asks the system for large pages, which are much faster to fill and to read at random."""
    if not tensor.is_cpu:
        return tensor.clone()
    memory = np.empty(tensor.numel() + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4  # A row of 16 numbers then fills one line of the cache, not half of two.
    return torch.from_numpy(memory[start : start + tensor.numel()]).view(tensor.shape).copy_(tensor)


def _copy(network: Network) -> Network:
    shared = {id(network.schema): network.schema, id(network.embedding): nn.Parameter(_clone(network.embedding.data))}
    return copy.deepcopy(network, shared).requires_grad_(False)


def _initialised(network: Network, rng: np.random.Generator) -> Network:
    generator = torch.Generator().manual_seed(int(rng.integers(2**32)))
    network.embedding.uniform_(-0.017, 0.017, generator=generator)
    for weight in network.layer_weights:
        bound = weight.shape[1] ** -0.5
        weight.uniform_(-bound, bound, generator=generator)
        weight.data = weight.T.contiguous().T  # In this layout its gradient is the faster product.
    return network
