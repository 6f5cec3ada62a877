"""FM against DNN: how much of the score each carries, and what the DNN's part is made of."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from deepfm_core.data.keys import Floats
from deepfm_core.explain import deep
from deepfm_core.explain.centring import centred_terms, mean_vectors
from deepfm_core.explain.samples import Data, Sample, sample_of
from deepfm_core.metrics import auc, log_loss_influence
from deepfm_core.model.model import Model
from deepfm_core.model.network import Embedded

PARTS = ("linear", "pairwise", "deep")
ORDERS = ("single", "pairs", "higher")
MOST_ROWS = 20_000


@dataclass(frozen=True)
class Branches:
    """A share is cov(term, logit) / var(logit), with centred embeddings. It can be negative."""

    shares: dict[str, float]  # linear, pairwise, deep; they sum to 1.
    by_field: pd.DataFrame  # The same, per column. The DNN's split is a Shapley estimate.
    terms: pd.DataFrame  # By row position: y_fm and y_dnn, and the three centred terms about their means.
    switched_off: pd.DataFrame | None  # AUC and log loss with a term held at its mean, and no retraining.

    def disagreements(self, most: int = 10) -> pd.DataFrame:
        """The rows where the FM and the DNN pull furthest apart."""
        pulls = pd.DataFrame({"fm": self.terms["linear"] + self.terms["pairwise"], "dnn": self.terms["deep"]})
        pulls = pulls[~pulls.round(5).duplicated()]
        return pulls.loc[(pulls["fm"] * pulls["dnn"]).nsmallest(most).index]

    def _repr_html_(self) -> str:
        return pd.concat([pd.DataFrame([self.shares], ["all"]), self.by_field]).round(3).to_html()


@dataclass(frozen=True)
class DeepOrders:
    """The DNN's variance by order of effect, with the columns varied independently. An estimate."""

    shares: dict[str, float]  # single, pairs, higher; they sum to 1.
    higher_of_logit: float  # The higher-order variance as a share of the whole logit's.


def branches(model: Model, table: Data) -> Branches:
    """Split the logit's variation over a table's rows (20,000 at most) among the three terms."""
    m = len(model.fields)
    sample = sample_of(model, table).thinned(int(np.clip(8_000_000 // m**2, 2000, MOST_ROWS)))
    raw, weight = model.terms(sample.rows), sample.weight / sample.weight.sum(dtype=np.float64)
    logit = raw.sum(1)
    direction = weight * (logit - weight @ logit)
    variance = direction @ logit
    direction /= max(variance, 1e-300)  # A term's share is now its product with this.
    linear, pairwise = _fm_by_column(model, sample)
    parts = np.column_stack([linear.sum(1), pairwise.sum(1), raw[:, 3]])
    parts -= weight @ parts
    shares = direction @ parts if variance > 1e-12 else np.array([1.0, 0, 0])
    by_field = pd.DataFrame({"linear": direction @ linear, "pairwise": direction @ pairwise}, model.columns)
    by_field["deep"] = _deep_by_column(model, sample, direction, shares[2]) if model.has_deep else 0.0
    terms = pd.DataFrame(parts, sample.source, list(PARTS)).assign(y_fm=logit - raw[:, 3], y_dnn=raw[:, 3])
    shares = shares / shares.sum()  # Single precision leaves the sum a hair off.
    return Branches(dict(zip(PARTS, shares.tolist(), strict=True)), by_field, terms, _switch_off(sample, logit, parts))


def _fm_by_column(model: Model, sample: Sample) -> Floats:
    """[2, n, columns]: each column's centred linear term, and its half of every pair that it is in."""
    means, members, pieces = mean_vectors(model), deep.membership(model).T, []
    step = max(200_000 // len(model.fields) ** 2, 16)
    for start in range(0, len(sample), step):
        linear, pairs = centred_terms(model, model.network.embed(sample.rows[start : start + step]), means)
        pieces.append(torch.stack([linear, pairs.sum(2) / 2]) @ members)
    return np.asarray(torch.cat(pieces, 1).double().numpy())


def _deep_by_column(model: Model, sample: Sample, direction: Floats, total: float) -> Floats:
    generator, shares = torch.Generator().manual_seed(0), np.zeros(len(model.columns))
    order = np.random.default_rng(0).permutation(len(sample))
    for piece in np.array_split(order, max(len(order) // 500, 1)):
        own = deep.column_sums(model, model.network.embed(sample.rows[piece]))
        others = own.roll(1, 0)  # Each row is explained against one other.
        shares += direction[piece] @ deep.walk(model, others.sum(1), own - others, generator).numpy()
    return np.asarray(shares + (total - shares.sum()) * np.abs(shares) / max(np.abs(shares).sum(), 1e-300))


def _switch_off(sample: Sample, logit: Floats, parts: Floats) -> pd.DataFrame | None:
    known = ~np.isnan(sample.outcome)
    outcome, weight = sample.outcome[known], sample.weight[known]
    if len(np.unique(outcome)) < 2:
        return None
    logits = {"nothing": logit} | {name: logit - parts[:, i] for i, name in enumerate(PARTS)}
    # Rounding keeps a constant score from being ranked by its floating-point dust.
    scores = {
        name: (auc(outcome, z[known].round(5), weight), log_loss_influence(outcome, z[known], weight)[0])
        for name, z in logits.items()
    }
    return pd.DataFrame.from_dict(scores, orient="index", columns=["auc", "log_loss"])


def deep_orders(model: Model, table: Data) -> DeepOrders:
    """How much of the DNN's output is effects of single columns, of pairs, and of more.

    For two rows x and z, swapping one column's value changes the output once in x's company and once in z's.
    The mean product of the two changes is twice that column's own variance; pairs go likewise.
    """
    if not model.has_deep:
        return DeepOrders(dict.fromkeys(ORDERS, 0.0), 0.0)
    sample, p = sample_of(model, table).thinned(4000), len(model.columns)
    pairs = torch.tensor(list(combinations(range(p), 2)), dtype=torch.long).view(-1, 2)
    swaps = torch.cat([torch.zeros(1, p), torch.eye(p), torch.eye(p)[pairs].sum(1)])
    embedded, generator = model.network.embed(sample.rows), torch.Generator().manual_seed(0)
    draws = int(np.clip(250_000 // len(swaps), 500, 8000))
    chosen = torch.multinomial(
        torch.as_tensor(sample.weight), 2 * draws * len(model.columns), True, generator=generator
    )
    # The parts of a date are drawn together.
    chosen = chosen.view(2 * draws, p)[:, deep.membership(model).argmax(0)]
    drawn = Embedded(*(part[chosen, torch.arange(len(model.fields))] for part in embedded))
    totals = torch.zeros(3)
    for piece in torch.arange(2 * draws).split(2 * max(deep.PIECE // 2 // len(swaps), 1)):
        x, z = deep.column_sums(model, drawn.take(piece)).chunk(2)
        moves = swaps @ (z - x)
        from_x, from_z = (
            deep.output(model, x.sum(1, keepdim=True) + moves),
            deep.output(model, z.sum(1, keepdim=True) - moves),
        )
        (one_x, two_x), (one_z, two_z) = _changes(from_x, pairs, p), _changes(from_z, pairs, p)
        spread = (from_x[:, 0] - from_z[:, 0]).square().sum() / 2
        totals += torch.stack([-(one_x * one_z).sum() / 2, (two_x * two_z).sum() / 4, spread])
    single, double, whole = (totals / draws).tolist()
    parts = np.maximum([single, double, whole - single - double], 0)
    logit_variance = float(model.network.terms(drawn).logit.var())
    shares = dict(zip(ORDERS, (parts / max(parts.sum(), 1e-300)).tolist(), strict=True))
    return DeepOrders(shares, float(parts[2] / max(logit_variance, 1e-12)))


def _changes(outputs: Tensor, pairs: Tensor, columns: int) -> tuple[Tensor, Tensor]:
    """The change from swapping each column, and from swapping each pair beyond its two columns' own."""
    changes = outputs[:, 1:] - outputs[:, :1]
    one = changes[:, :columns]
    return one, changes[:, columns:] - one[:, pairs].sum(2)
