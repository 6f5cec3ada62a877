"""Stretches and shifts a network's logits, so that its probabilities can be taken as read."""

import numpy as np

from deepfm_core.data.keys import Floats
from deepfm_core.metrics import sigmoid
from deepfm_core.model.network import Network

DOUBT = 3  # Pull of the factor towards 0: a few rows cannot vouch for confident scores.
LEAST = 0.1  # Enough to keep the ranking.


def best_factor(outcome: Floats, logits: Floats, weight: Floats, centre: float) -> float:
    """The factor f, up to 2, that gives centre + f·(logits − centre) the least log loss."""
    if not weight.any():
        return 1.0
    x, factor = (logits - centre).astype(np.float32), 1.0
    pull, signs = x * (weight / weight.mean()).astype(np.float32), (2 * outcome - 1).astype(np.float32)
    for halving in range(1, 10):  # The loss is convex, so the sign of its slope says which way to go.
        slope = (pull * (np.tanh((centre + factor * x) / 2) - signs)).sum() / 2 + DOUBT * factor
        factor -= float(np.sign(slope)) / 2**halving
    # Rows of one outcome would reward any boldness in its direction.
    return float(np.clip(factor, LEAST, 2 if np.ptp(outcome) else 1))


def cross_calibrated(outcome: Floats, logits: Floats, weight: Floats, centre: float) -> Floats:
    """Each half of the rows calibrated on the other, so that no row's own outcome moves its logit."""
    result, even = logits - centre, np.arange(len(logits)) % 2 == 0
    for half in (even, ~even):
        result[~half] *= best_factor(outcome[half], logits[half], weight[half], centre)
    return result + centre


def shift_to(rate: float, logits: Floats, weight: Floats) -> float:
    """What to add to the logits for their probabilities to average `rate`."""
    shift = 0.0
    for halving in range(-2, 12):
        shift -= float(np.sign(((sigmoid(logits + shift) - rate) * weight).sum())) / 2**halving
    return shift


def stretch(network: Network, factor: float, centre: float) -> None:
    """Fold a factor into the weights. Every term but the bias is multiplied by it."""
    network.bias.sub_(centre).mul_(factor).add_(centre)
    network.weight.mul_(factor)
    network.cross_weight.mul_(factor)
    network.embedding.mul_(factor**0.5)
    if network.architecture.hidden:
        network.layer_weights[0].div_(factor**0.5)
        network.layer_weights[-1].mul_(factor)
        network.layer_biases[-1].mul_(factor)
