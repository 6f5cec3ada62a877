"""One network being trained: a step on a batch, and the moving average of the weights that the steps pass through."""

import copy
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from deepfm_core.data.keys import Ints
from deepfm_core.data.prepare import Prepared
from deepfm_core.model.network import Network, sum_rows
from deepfm_core.model.noise import TrainingNoise
from deepfm_core.model.optimisers import Adam, RowAdagrad, runs
from deepfm_core.model.priors import Priors
from deepfm_core.settings import Settings

CROSS_PENALTY = 10
BLENDS = 8  # How often in a pass the average and the penalties are brought up to date.


class Learner:
    def __init__(self, blank: Network, data: Prepared, settings: Settings, rng: np.random.Generator) -> None:
        """Trains a copy of `blank`. Call `use` before the first `step`."""
        self.data, self.settings, self.rng = data, settings, rng
        self.put = partial(torch.as_tensor, device=settings.device)
        self.network = network = _initialised(_copy(blank), rng).to(settings.device)
        self.noise = TrainingNoise(network, settings, rng).to(settings.device)
        self.priors = Priors(network, settings)
        named = [*network.named_parameters(), *self.noise.named_parameters()]
        self.dense = {
            name: p.requires_grad_() for name, p in named if name not in ("weight", "embedding") and p.numel()
        }
        self.adam = Adam(list(self.dense.values()), settings.learning_rate)
        self.weights = RowAdagrad(network.weight.data[:, None], settings.learning_rate)
        self.vectors = RowAdagrad(network.embedding.data, settings.learning_rate)
        self.state = _state(network, self.noise)
        self.average = [tensor.clone() for tensor in self.state]
        self.passes = self._blended = 0.0
        self.span = 1  # Passes that the average reaches back.

    def use(self, positions: Ints) -> None:
        """Say which rows make up a pass."""
        self.rows = len(positions)
        self.mean_weight = self.data.weight[positions].mean()
        self.priors.count(self.data.rows.index, positions)

    def step(self, positions: Ints) -> float:
        """Learn from these rows. Returns their mean log loss."""
        rows = self.data.rows[positions]
        ids = rows.index.reshape(-1)
        self.priors.hide(ids, self.rng)
        value = None if rows.value is None else self.put(rows.value)
        outcome = self.put(self.data.outcome[positions].astype(np.float32))
        weight = self.put((self.data.weight[positions] / self.mean_weight).astype(np.float32))
        with torch.enable_grad():
            # Gradients stop at what was looked up: the tables' own would be as large as the tables.
            pooled = self.network.pool(self.put(ids).view(rows.index.shape), value, rows.widths)
            inputs = [pooled.weights.requires_grad_(), pooled.vectors.requires_grad_(), *self.dense.values()]
            terms = self.network.terms(self.network.weigh(pooled), self.noise)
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
        found = torch.autograd.grad(list(errors), inputs, list(errors.values()), materialize_grads=True)
        dense = dict(zip(self.dense, found[2:], strict=True))
        if "cross_weight" in dense:
            dense["cross_weight"].add_(self.network.cross_weight.data, alpha=CROSS_PENALTY * len(rows) / self.rows)
        self.adam.step(list(dense.values()))
        self._step_tables(ids, value, found[0], found[1])
        self.passes += len(rows) / self.rows
        if self.passes - self._blended > 0.99 / BLENDS:
            self.blend()
        return loss.item()

    def _step_tables(self, ids: Ints, value: Tensor | None, by_weight: Tensor, by_vector: Tensor) -> None:
        """The gradients are [n, m] and [n, m, D]; each table row gets the sum over the slots that read it."""
        rows, order, starts = runs(ids)
        share = (np.append(starts[1:], len(ids)) - starts).astype(np.float32) * self.priors.share.take(rows)
        factors = None
        if value is not None:
            factors = value.view(-1).index_select(0, self.put(order))
            order = order // value.shape[1] * by_weight.shape[1] + self.priors.field[ids[order]]
        where, part = self.put(rows), self.put(share)[:, None]
        total = partial(sum_rows, rows=self.put(order), starts=self.put(starts), factors=factors)
        size = self.weights.step(where, total(by_weight.reshape(-1, 1)), part * self.settings.linear_penalty)
        stepped = [(self.weights.table, size)]
        if by_vector.numel():
            decay = self.priors.decay.index_select(0, self.put(self.priors.field.take(rows))).mul_(part)
            stepped.append((self.vectors.table, self.vectors.step(where, total(by_vector.flatten(0, 1)), decay)))
        self.priors.smooth(stepped, rows, share)

    def blend(self) -> None:
        """The average reaches back less at first, when the weights move fast."""
        since, self._blended = self.passes - self._blended, self.passes
        if since:
            torch._foreach_lerp_(self.average, self.state, min(since * max(1 / self.span, 4 / self.passes), 1))
        if since and self.passes > 1:
            self.priors.adapt(self.vectors.table, self.vectors.squares / self.passes)

    def checkpoint(self) -> list[Tensor]:
        return [tensor.clone() for tensor in self.average]

    def restore(self, checkpoint: list[Tensor]) -> None:
        """Carry on from a checkpoint. The weights have settled by then, so a longer average serves better."""
        torch._foreach_copy_(self.state, checkpoint)
        self.average, self.span = checkpoint, 2

    def averaged(self) -> Network:
        """A network that scores with the average weights."""
        self.blend()
        network, noise = _copy(self.network), copy.deepcopy(self.noise)
        torch._foreach_copy_(_state(network, noise), self.average)
        noise.fold_into(network)
        self.priors.fill_untrained(network)
        return network


def _state(network: Network, noise: TrainingNoise) -> list[Tensor]:
    tensors = [*network.state_dict().values(), *noise.state_dict().values()]
    return [tensor for tensor in tensors if tensor.is_floating_point()]


def _copy(network: Network) -> Network:
    return copy.deepcopy(network, {id(network.schema): network.schema}).requires_grad_(False)


def _initialised(network: Network, rng: np.random.Generator) -> Network:
    generator = torch.Generator().manual_seed(int(rng.integers(2**32)))
    # NumPy asks the system for large pages, which makes reading rows at random much faster.
    network.embedding.data = torch.from_numpy(np.empty(network.embedding.shape, np.float32))
    network.embedding.uniform_(-0.017, 0.017, generator=generator)
    for weight in network.layer_weights:
        bound = weight.shape[1] ** -0.5
        weight.uniform_(-bound, bound, generator=generator)
    return network
