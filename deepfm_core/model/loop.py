"""The training loop: find out on the validation rows how long to train, then learn from those rows as well."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from deepfm_core.data.keys import Floats, Ints
from deepfm_core.data.prepare import Prepared
from deepfm_core.data.split import SMALL
from deepfm_core.errors import Cancelled, InputError
from deepfm_core.metrics import auc, log_loss_influence, log_odds
from deepfm_core.model.calibration import best_factor, cross_calibrated, shift_to, stretch
from deepfm_core.model.context import profiles
from deepfm_core.model.learner import Learner
from deepfm_core.model.model import Check, Model
from deepfm_core.model.network import Network
from deepfm_core.settings import Settings

PATIENCE = 40  # Passes without progress that end the search, times the root of the steps in a pass.
PROGRESS = 2e-4  # The least fall in validation loss that counts.
EARLY = 8  # Passes in which the loss can turn fast, and so is checked half way as well.
LEVELLED = 2**14  # Rows on which the mean probability is set, at most.
PAUSE = 0.3  # Seconds between reports.
LAST_PASSES = 4  # At most, where the last stage carries on from the best check.


@dataclass(frozen=True)
class Progress:
    """Where a run stands. `fraction` and `seconds_left` are estimates, since training stops early."""

    epoch: float
    fraction: float
    seconds_left: float
    history: tuple[Check, ...]


class _Best(NamedTuple):
    epoch: float
    logits: Floats  # Of the validation rows, before calibration.
    factor: float


def fit(
    network: Network,
    data: Prepared,
    settings: Settings,
    progress: Callable[[Progress], object] | None,
    cancel: threading.Event | None,
) -> tuple[tuple[Check, ...], Floats]:
    """Train `network` in place. Returns the curves, and logits of validation rows that it had not yet seen."""
    if not torch.get_device_module(settings.device).is_available():
        raise InputError(f'PyTorch finds no "{settings.device}" device on this machine. Train on device "cpu".')
    run = _Run(network, data, settings, progress, cancel)
    best = run.search()
    trained = run.finish(best)
    stretch(trained, best.factor, run.centre)
    run.level(trained)
    network.load_state_dict(trained.state_dict())
    logits = cross_calibrated(data.outcome[data.valid], best.logits, data.weight[data.valid], run.centre)
    if progress:
        progress(Progress(run.epoch, 1.0, 0.0, tuple(run.history)))
    return tuple(run.history), logits


class _Run:
    def __init__(
        self,
        blank: Network,
        data: Prepared,
        settings: Settings,
        progress: Callable[[Progress], object] | None,
        cancel: threading.Event | None,
    ) -> None:
        self.blank, self.data, self.settings, self.progress, self.cancel = blank, data, settings, progress, cancel
        self.started = self.reported = time.monotonic()
        self.history: list[Check] = []
        self.done = 0  # Rows stepped on, in all stages.
        self.fraction = 0.0
        self.expected = float(min(settings.epochs, 10))  # Epochs in all.
        self.rng = np.random.default_rng(settings.seed)
        n = len(data.train)
        self.rows = n + len(data.valid)
        self.batch = settings.batch_size or min(int(np.clip(2 ** round(math.log2(n / 64)), 256, 2048)), n // 8 + 2)
        self.centre = float(log_odds(data.rate(data.train)))
        blank.requires_grad_(False).bias.fill_(self.centre)
        self.profiles = profiles(data) if blank.embedding.numel() else None
        self.learner = self._begin(data.train)

    @property
    def epoch(self) -> float:
        return self.done / self.rows

    def search(self) -> _Best:
        """Train without the validation rows, checking on them as it goes, until they stop improving."""
        data, most = self.data, self.settings.epochs
        outcome, weight = data.outcome[data.valid], data.weight[data.valid]
        patience = max(2, PATIENCE * math.sqrt(self.batch / len(data.train)))
        least, mark, least_pulls, stop = math.inf, math.inf, np.zeros(0), patience
        for half in range(2 * most):
            if half % 2 == 0:
                halves = np.array_split(self.rng.permutation(data.train), 2)
            epoch, train_loss = (half + 1) / 2, self._train(halves[half % 2])
            if half % 2 == 0 and epoch > EARLY:
                continue
            logits = self._validate()
            factor = best_factor(outcome, logits, weight, self.centre)
            loss, pulls = log_loss_influence(outcome, self.centre + factor * (logits - self.centre), weight)
            self.history.append(Check(epoch, train_loss, loss, auc(outcome, logits, weight)))
            if loss < mark - PROGRESS:
                mark, stop = loss, epoch + patience
            if loss < least:
                least, least_pulls = loss, pulls
            # The lowest point of a noisy curve tends to come too early, so a later one within the noise wins.
            if loss <= least + 0.5 * np.sqrt(((pulls - least_pulls) ** 2).sum()):
                best = _Best(epoch, logits, factor)
                self.learner.average.remember()
            self.expected = min(most, max(stop, 10 - epoch) + (stop if self.rows < SMALL else LAST_PASSES))
            if epoch >= stop:
                break
        return best

    def finish(self, best: _Best) -> Network:
        """Learn from the validation rows too, with what is left of the epochs."""
        data, left = self.data, self.settings.epochs - self.epoch
        if self.rows < SMALL and 1.25 < best.epoch <= left:
            # A few more passes would not give the new rows their due, and starting again is cheap.
            self.learner, passes = self._begin(data.seen), best.epoch * len(data.train) / self.rows
        else:
            self.learner.go_back()
            self.learner.use(data.valid)
            # Nothing checks this stage, so it is short where the search showed that going on does harm.
            last, lowest = self.history[-1], min(self.history, key=lambda check: check.valid_loss)
            harm = (last.valid_loss / lowest.valid_loss - 1) / max(last.epoch - lowest.epoch, 1)
            passes = min(LAST_PASSES, best.epoch - 1, 0.002 / max(harm, 1e-9))
        total = int(min(max(passes * self.rows, len(data.valid)), left * self.rows + 0.5))
        self.expected = self.epoch + total / self.rows
        for start in range(0, total, self.rows):
            # A part of a pass takes the validation rows first.
            chosen = np.append(data.valid, self.rng.permutation(data.train))[: total - start]
            self._train(self.rng.permutation(chosen))
        network = self.learner.averaged()
        if not all(parameter.sum().isfinite() for parameter in network.parameters()):
            raise self._diverged()
        return network

    def level(self, network: Network) -> None:
        """Make the mean probability the base rate, from which averaging and stretching both move it."""
        data, seen = self.data, self.data.seen
        rate = data.rate(seen)
        if len(seen) > LEVELLED:
            # Each outcome in proportion, and by weight, so that few rows stand for all.
            seen = seen[np.argsort(data.outcome[seen], kind="stable")]
            mass = data.weight[seen].cumsum(dtype=np.float64)
            seen = seen[np.searchsorted(mass, (np.arange(LEVELLED) + 0.5) / LEVELLED * mass[-1])]
            weight: Floats = np.ones(LEVELLED)
        else:
            weight = data.weight[seen]
        network.bias.add_(shift_to(rate, Model(network).logits(data.rows[seen]), weight))

    def _begin(self, positions: Ints) -> Learner:
        learner = Learner(self.blank, self.data, self.settings, self.batch, self.rng, self.profiles)
        self._tick()
        learner.use(positions)
        return learner

    def _train(self, positions: Ints) -> float:
        losses = []
        for batch in self.learner.deal(positions, self.batch):
            self._tick()
            losses.append(self.learner.step(batch))
            self.done += len(batch.positions)
            if not math.isfinite(losses[-1]):
                raise self._diverged()
        # Guessing the base rate never loses more than 0.7.
        if (loss := float(np.mean(losses))) > 10:
            raise self._diverged()
        return loss

    def _validate(self) -> Floats:
        model, pieces = Model(self.learner.averaged()), []
        for piece in np.array_split(self.data.valid, len(self.data.valid) // 32_768 + 1):
            self._tick()
            pieces.append(model.logits(self.data.rows[piece]))
        if not np.isfinite(logits := np.concatenate(pieces)).all():
            raise self._diverged()
        return logits

    def _tick(self) -> None:
        """Honour `cancel`, and report if it is time to."""
        if self.cancel and self.cancel.is_set():
            raise Cancelled
        now = time.monotonic()
        if self.progress and self.done and (now - self.reported >= PAUSE or not self.fraction):
            self.reported, self.fraction = now, max(self.fraction, min(self.epoch / self.expected, 0.99))
            left = (now - self.started) * max(self.expected / self.epoch - 1, 0)
            self.progress(Progress(self.epoch, self.fraction, left, tuple(self.history)))

    def _diverged(self) -> InputError:
        rate = self.settings.learning_rate
        return InputError(f"Training diverged at a learning rate of {rate:g}. Try {min(rate / 10, 0.01):g}.")
