"""A network's two branches in training. Each gives its output, and a way back from the rows' errors to gradients.

The way back is written out for the plain FM and for linear and ReLU layers, which is faster. Autograd does the rest.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from deepfm_core.model.batches import Batch
from deepfm_core.model.network import ACTIVATE, Embedded, Network, all_pairs
from deepfm_core.model.noise import TrainingNoise
from deepfm_core.model.products import add_product, product
from deepfm_core.model.tabulated import Tabulated

Gradients = dict[Tensor, Tensor]  # By the parameter or input that each belongs to.
Back = Callable[[Tensor, Gradients], None]  # From the gradient of an output, it fills in those of the inputs.


class Shallow:
    """bias + linear + pairwise."""

    def __init__(self, network: Network, noise: TrainingNoise) -> None:
        shape = network.architecture
        self.network, self.drop = network, noise.fm if noise.settings.fm_dropout else None
        self.plain = shape.pairs == "dot" and not (shape.projection or shape.crosses or self.drop)
        self.parameters = [p for name, p in network.named_parameters(recurse=False) if name not in network.TABLES]

    def forward(self, pooled: Embedded) -> tuple[Tensor, Back]:
        network, (weights, vectors, _) = self.network, pooled
        if not self.plain:
            inputs = [weights, vectors, *self.parameters]
            return _traced(
                lambda: network.bias + torch.add(*network.fm_terms(network.weigh(pooled), self.drop)), inputs
            )
        total = vectors.sum(1)

        def back(error: Tensor, found: Gradients) -> None:
            column = error[:, None]
            found[network.bias], found[weights] = error.sum(), column.expand_as(weights)
            found[vectors] = torch.addcmul((column * total)[:, None], column[:, None], vectors, value=-1)

        return all_pairs(vectors, total).add_(weights.sum(1)).add_(network.bias), back


class Deep:
    """The DNN."""

    def __init__(self, network: Network, noise: TrainingNoise, tabulated: Tabulated | None) -> None:
        self.network, self.noise, self.tabulated = network, noise, tabulated
        *self.hidden, self.last = zip(network.layer_weights, network.layer_biases, strict=True)
        self.plain = network.architecture.activation == "relu" and not noise.norms

    def forward(self, pooled: Embedded, batch: Batch) -> tuple[Tensor, Back]:
        """The way back adds to the vectors' gradient, so it comes after `Shallow`'s."""
        x, tape = self.network.mean_vectors(pooled.vectors).flatten(1), []
        for layer, (weight, bias) in enumerate(self.hidden):
            if self.tabulated and not layer:
                self.tabulated.refresh()
                sums = self.tabulated.sums(pooled)
                sums = sums.relu_() if self.plain else sums
            else:
                sums = product(x, weight.T, bias, relu=self.plain)
            output, through = self._activate(layer, sums)
            tape.append((layer, x, sums, through))
            x = output
        last_weight, last_bias = self.last

        def back(error: Tensor, found: Gradients) -> None:
            found[last_weight], found[last_bias] = error[None] @ x, error.sum(0, keepdim=True)
            by_output = error[:, None] * last_weight
            for layer, inputs, sums, through in reversed(tape):
                through(by_output, found)
                by_sum, (weight, bias) = found.pop(sums), self.hidden[layer]
                if self.tabulated and not layer:
                    vectors = pooled.vectors
                    found[weight], found[bias] = self.tabulated.gradients(batch, vectors, by_sum, found[vectors])
                    break
                found[weight] = product(by_sum.T, inputs) if weight.is_contiguous() else product(inputs.T, by_sum).T
                found[bias] = by_sum.sum(0)
                if layer:
                    by_output = product(by_sum, weight)
                else:
                    self._add_to_vectors(found[pooled.vectors], by_sum, weight)

        return torch.addmv(last_bias, x, last_weight[0]), back

    def _activate(self, layer: int, sums: Tensor) -> tuple[Tensor, Back]:
        """Batch norm, activation and dropout. A plain ReLU has been applied already."""
        noise, activate = self.noise, ACTIVATE[self.network.architecture.activation]
        if not self.plain:
            inputs = [sums, *noise.norms[layer : layer + 1].parameters()]
            return _traced(lambda: activate(noise.normalised(layer, sums)) * noise.kept(sums), inputs)

        def back(gradient: Tensor, found: Gradients) -> None:
            # ReLU's gradient is read off its output, so that of dropout follows at no cost.
            found[sums] = torch.ops.aten.threshold_backward.grad_input(gradient, sums, 0, grad_input=gradient)

        return sums.mul_(noise.kept(sums)), back

    def _add_to_vectors(self, by_vector: Tensor, by_sum: Tensor, weight: Tensor) -> None:
        (n, m, _), partners = by_vector.shape, self.network.partners
        if partners == 1:
            add_product(by_vector.view(n, -1), by_sum, weight)
        else:
            by_vector.view(n, m, partners, -1).add_(product(by_sum, weight).view(n, m, 1, -1), alpha=1 / partners)


def _traced(function: Callable[[], Tensor], inputs: list[Tensor]) -> tuple[Tensor, Back]:
    for tensor in inputs:
        tensor.requires_grad_()
    with torch.enable_grad():
        output = function()

    def back(gradient: Tensor, found: Gradients) -> None:
        # Handing the gradient to autograd instead would make it import SymPy, which takes half a second.
        with torch.enable_grad():
            objective = output.flatten() @ gradient.flatten()
        gradients = torch.autograd.grad(objective, inputs, materialize_grads=True)
        found.update((tensor, one.contiguous()) for tensor, one in zip(inputs, gradients, strict=True))

    return output.detach(), back
