"""The training loop."""

import copy
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from deepfm_core.data.fields import FIRST, MISSING, OTHER
from deepfm_core.data.keys import Floats
from deepfm_core.data.prepare import Prepared
from deepfm_core.errors import Cancelled, InputError
from deepfm_core.metrics import auc, log_loss_influence, log_odds
from deepfm_core.model.model import Check, Model
from deepfm_core.model.network import Network
from deepfm_core.model.noise import TrainingNoise
from deepfm_core.settings import Settings

PATIENCE = 4


@dataclass(frozen=True)
class Progress:
    """Where a run stands. `fraction` and `seconds_left` are estimates, since training stops early."""

    epoch: float
    fraction: float
    seconds_left: float
    history: tuple[Check, ...]


def fit(
    network: Network,
    data: Prepared,
    settings: Settings,
    progress: Callable[[Progress], object] | None,
    cancel: threading.Event | None,
) -> tuple[tuple[Check, ...], Floats]:
    """Train `network` in place. Returns the curves, and logits of validation rows that it had not seen."""
    generator = torch.Generator().manual_seed(settings.seed)
    n = len(data.train)
    rate = np.average(data.outcome[data.train], weights=data.weight[data.train])
    _initialise(network, float(log_odds(rate)), generator)
    noise = TrainingNoise(network, settings, generator)
    rows = data.rows[data.train]
    index, value = torch.as_tensor(rows.index), None if rows.value is None else torch.as_tensor(rows.value)
    outcome, weight = torch.as_tensor(data.outcome[data.train]), torch.as_tensor(data.weight[data.train])
    weight = weight / weight.mean()
    batch = settings.batch_size or int(np.clip(2 ** round(math.log2(n / 64)), 64, 2048))
    steps = max(n // batch, 1)
    tables = {"embedding": settings.embedding_penalty, "weight": settings.linear_penalty, "cross_weight": 10}
    groups = [
        {"params": [parameter], "weight_decay": tables.get(name, 0) / n}
        for name, parameter in [*network.named_parameters(), *noise.named_parameters()]
        if parameter.numel()
    ]
    optimiser = torch.optim.Adam(groups, settings.learning_rate, fused=True)
    other, chance = _replacements(network)
    neighbours = _neighbours(network)
    average = copy.deepcopy(network, {id(network.schema): network.schema}).requires_grad_(False)
    valid = data.rows[data.valid]
    history: list[Check] = []
    best_logits: Floats
    best, best_state, best_logits, losses, step = math.inf, {}, np.zeros(len(valid)), [], 0
    waited, started = 0, time.monotonic()
    for _ in range(settings.epochs):
        for place, chosen in enumerate(torch.randperm(n, generator=generator).tensor_split(steps), 1):
            if cancel and cancel.is_set():
                raise Cancelled
            ids = index[chosen]
            ids = torch.where(torch.rand(ids.shape, generator=generator) < chance[ids], other[ids], ids)
            embedded = network.look_up(ids, None if value is None else value[chosen], rows.widths)
            terms = network.terms(embedded, noise)
            loss = F.binary_cross_entropy_with_logits(terms.logit, outcome[chosen], weight[chosen])
            penalty = settings.deep_penalty * terms.deep.square().mean()
            for table in (network.weight, network.embedding):
                jumps = table[neighbours] - table[neighbours + 1]
                penalty = penalty + settings.smoothing / (2 * n) * jumps.square().sum()
            optimiser.zero_grad()
            (loss + penalty).backward()
            optimiser.step()
            step += 1
            losses.append(loss.item())
            with torch.no_grad():
                torch._foreach_lerp_(
                    list(average.parameters()), list(network.parameters()), max(1 / steps, 4 / (step + 3))
                )
            if place not in (steps // 2, steps):
                continue
            candidate = copy.deepcopy(average, {id(network.schema): network.schema})
            noise.fold_into(candidate)
            _fill_untrained(candidate)
            logits = Model(candidate).logits(valid)
            if not np.isfinite(logits).all():
                raise InputError("Training diverged. Lower the learning rate.")
            y, w = data.outcome[data.valid], data.weight[data.valid]
            check = Check(step / steps, float(np.mean(losses)), log_loss_influence(y, logits, w)[0], auc(y, logits, w))
            history.append(check)
            losses = []
            waited = 0 if check.valid_loss < best - 1e-4 else waited + 1
            if check.valid_loss < best:
                best, best_state, best_logits = check.valid_loss, candidate.state_dict(), logits
            if progress:
                fraction = check.epoch / min(settings.epochs, check.epoch + (PATIENCE - waited) / 2)
                left = (time.monotonic() - started) * (1 / fraction - 1)
                progress(Progress(check.epoch, fraction, left, tuple(history)))
            if waited >= PATIENCE:
                break
        if waited >= PATIENCE:
            break
    network.load_state_dict(best_state)
    return tuple(history), best_logits


@torch.no_grad()
def _initialise(network: Network, bias: float, generator: torch.Generator) -> None:
    network.bias.fill_(bias)
    network.embedding.normal_(0, 0.01, generator=generator)
    for weight in network.layer_weights:
        bound = weight.shape[1] ** -0.5
        weight.uniform_(-bound, bound, generator=generator)


def _replacements(network: Network) -> tuple[Tensor, Tensor]:
    """Per embedding row: its field's "other" row, and the chance of standing in for it in a step."""
    schema = network.schema
    other = np.repeat(schema.offsets[:-1] + OTHER, [field.size for field in schema.fields])
    chances = [1 / (1 + field.support[: field.size]) * (not field.points) for field in schema.fields]
    return torch.as_tensor(other, dtype=torch.int32), torch.as_tensor(np.concatenate(chances), dtype=torch.float32)


def _neighbours(network: Network) -> Tensor:
    """Embedding rows of a number's ranges that have a next one."""
    schema = network.schema
    ranges = zip(schema.offsets, schema.fields, strict=False)
    rows = [row for start, field in ranges if field.points for row in range(start + FIRST, start + field.size - 1)]
    return torch.tensor(rows, dtype=torch.long)


def _fill_untrained(network: Network) -> None:
    """Make "other" and "missing" the field's average value, as far as training has not taught them."""
    for start, field in zip(network.schema.offsets, network.schema.fields, strict=False):
        slots = field.slots_of(np.arange(len(field.counts)))
        share = torch.as_tensor(field.shares * (1 if slots.value is None else slots.value[:, 0])).float()
        taught = field.counts[OTHER] + (0 if field.points else len(field.values))
        for table in (network.weight.data, network.embedding.data):
            mean = share @ table[start + slots.row[:, 0]]
            table[start + OTHER].lerp_(mean, 50 / (50 + taught))
            table[start + MISSING].lerp_(mean, 1 / (1 + field.counts[MISSING]))
