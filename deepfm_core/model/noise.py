"""Dropout and batch norm, drawn from the run's own generator so that nothing else can disturb the seed."""

import torch
from torch import Tensor, nn

from deepfm_core.model.network import Network, fold_batch_norm
from deepfm_core.settings import Settings


class TrainingNoise(nn.Module):
    def __init__(self, network: Network, settings: Settings, generator: torch.Generator) -> None:
        super().__init__()
        self.settings, self.generator = settings, generator
        widths = network.architecture.hidden if settings.batch_norm else ()
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for width in widths)

    def fm(self, parts: Tensor) -> Tensor:
        return self._drop(parts, self.settings.fm_dropout)

    def before_activation(self, layer: int, x: Tensor) -> Tensor:
        return self.norms[layer](x) if self.norms else x

    def after_activation(self, x: Tensor) -> Tensor:
        return self._drop(x, self.settings.dropout)

    def _drop(self, x: Tensor, share: float) -> Tensor:
        if not share:
            return x
        keep = torch.rand(x.shape, generator=self.generator, device=x.device) >= share
        return x * (keep / (1 - share))

    def fold_into(self, network: Network) -> None:
        for norm, weight, bias in zip(self.norms, network.layer_weights, network.layer_biases, strict=False):
            assert isinstance(norm, nn.BatchNorm1d)
            assert norm.running_mean is not None
            assert norm.running_var is not None
            weight.data, bias.data = fold_batch_norm(
                weight.data, bias.data, norm.running_mean, norm.running_var,
                norm.weight.data, norm.bias.data, norm.eps,
            )  # fmt: skip
