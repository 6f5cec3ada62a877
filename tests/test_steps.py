"""The parts of one training step, against autograd and torch's own optimisers."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

import deepfm_core as dfm
from deepfm_core.data.plan import make_plan
from deepfm_core.data.prepare import prepare
from deepfm_core.model import products, tabulated
from deepfm_core.model.grouping import runs, take_rows
from deepfm_core.model.learner import CROSS_PENALTY, Learner
from deepfm_core.model.network import ACTIVATE
from deepfm_core.model.noise import TrainingNoise
from deepfm_core.model.optimisers import Adam, RowAdagrad
from deepfm_core.model.training import _build
from deepfm_core.settings import KINDS, Settings, Setup

CLICKS = dfm.simulate_clicks(400)[0]  # With tags and numbers.
CATEGORIES = dfm.simulate(400, sizes=(3, 4, 4, 5, 300))[0].rename(columns={"y": "clicked"})
VARIANTS = [
    *({"kind": kind} for kind in KINDS if kind != "mf"),
    {"projection": True}, {"batch_norm": True}, {"activation": "gelu"}, {"fm_dropout": 0.3},
    {"dropout": 0}, {"hidden": (8,)}, {"hidden": (8, 1, 3)}, {"fm_first": 0},
]  # fmt: skip


@pytest.fixture(params=["default", "oneDNN"])
def library(request, monkeypatch):
    if request.param == "oneDNN" and not torch.backends.mkldnn.is_available():
        pytest.skip("this torch has no oneDNN")
    monkeypatch.setattr(products, "ONEDNN", request.param == "oneDNN")
    monkeypatch.setattr(products, "LARGE", 1)


def learner_of(table, **options):
    """One whose batch is all the training rows, with no value hidden."""
    setup = Setup(types={"age": "scaled"} if "age" in table else {})
    settings = Settings(**{"hidden": (8, 6), "embedding_size": 4, "deep_penalty": 0.2} | options)
    plan = make_plan(table, "clicked", setup)
    data = prepare(table, plan, setup, settings).for_kind(settings)
    learner = Learner(_build(data, plan, settings, None), data, settings, len(data.train), np.random.default_rng(0))
    learner.use(data.train)
    learner.priors.chance[:] = 0
    return learner, next(learner.deal(data.train, len(data.train)))


def mask(self, x, share):
    """A dropout mask that is the same whenever it is asked for."""
    return (torch.rand(x.shape, generator=torch.Generator().manual_seed(0)) >= share).float()


def by_autograd(learner, batch):
    """The gradients of the documented objective, from a plain forward pass."""
    network, noise, settings = learner.network, learner.noise, learner.settings
    parameters = [p.requires_grad_() for p in (network.weight, network.embedding, *learner.dense)]
    embedded = network.embed(learner.data.rows[batch.positions])
    fm = network.bias + sum(network.fm_terms(embedded, noise.fm if settings.fm_dropout else None))
    deep, x = torch.zeros(()), network.mean_vectors(embedded.vectors).flatten(1)
    for layer, (weight, bias) in enumerate(zip(network.layer_weights, network.layer_biases, strict=True)):
        if layer:
            x = ACTIVATE[settings.activation](noise.norms[layer - 1](x) if noise.norms else x)
            x = x * mask(None, x, settings.dropout)
        x = F.linear(x, weight, bias)
        deep = x[:, 0]

    def loss(logit):
        return (F.softplus(logit) - batch.outcome * logit).sum()

    alone = settings.fm_first if network.architecture.pairs and network.architecture.hidden else 0
    objective = (1 - alone) * loss(fm + deep) + alone * (loss(fm) + loss(fm.detach() + deep))
    objective += settings.deep_penalty * (deep**2).sum() + CROSS_PENALTY / 2 * (network.cross_weight**2).sum()
    gradients = torch.autograd.grad(objective, parameters, materialize_grads=True)
    network.weight.requires_grad_(False), network.embedding.requires_grad_(False)
    return [gradient for gradient in gradients if gradient.numel()]


def check_gradients(learner, batch, monkeypatch):
    found = []

    def record(self, rows, gradient, decay, share, most):
        found.append(torch.zeros_like(self.table).index_copy(0, rows, gradient).squeeze(1))
        return torch.zeros(len(rows), 1)

    monkeypatch.setattr(TrainingNoise, "_mask", mask)
    monkeypatch.setattr(RowAdagrad, "step", record)
    monkeypatch.setattr(Adam, "step", lambda self, gradients: setattr(self, "last", gradients))
    for parameter in learner.network.parameters():  # Away from zero, where a wrong term would not show.
        parameter.data.normal_(0, 0.3, generator=torch.Generator().manual_seed(parameter.numel()))
    expected = by_autograd(learner, batch)
    learner.step(batch)
    torch.testing.assert_close([*found, *learner.adam.last], expected, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("options", VARIANTS, ids=str)
@pytest.mark.parametrize("table", [CLICKS, CATEGORIES], ids=["tags and scaled numbers", "categories"])
def test_a_step_has_autograds_gradient(monkeypatch, library, table, options):
    check_gradients(*learner_of(table, **options), monkeypatch)


@pytest.mark.parametrize("options", [{}, {"activation": "tanh"}, {"kind": "deep-fwfm"}, {"hidden": (8,)}], ids=str)
@pytest.mark.parametrize("table", [CLICKS, CATEGORIES], ids=["tags and scaled numbers", "categories"])
def test_looking_up_the_first_layer_changes_no_gradient(monkeypatch, library, table, options):
    monkeypatch.setattr(tabulated, "WORTHWHILE", 1)
    learner, batch = learner_of(table, **options)
    assert learner.deep.tabulated.others
    check_gradients(learner, batch, monkeypatch)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_dropout_averages_to_the_finished_network(activation):
    learner, batch = learner_of(CATEGORIES, dropout=0.4, activation=activation, hidden=(8,))
    learner.network.layer_biases[0].data.copy_(torch.linspace(-1, 2, 8))
    learner.average.blend(1)
    alike = learner.network.embed(learner.data.rows[np.zeros(20_000, int)])
    outputs = learner.deep.forward(alike, batch)[0]
    assert outputs.std() > 0.1
    assert outputs.mean().item() == pytest.approx(learner.average.network().terms(alike).deep[0].item(), abs=0.01)


@pytest.mark.parametrize("rows", [(0,), (1,), (37,), (3, 5)])
@pytest.mark.parametrize("relu", [False, True])
def test_products_are_numpys_in_either_layout(library, rows, relu):
    rng = np.random.default_rng(0)
    left, right, bias = (rng.normal(size=shape).astype(np.float32) for shape in ((*rows, 7), (7, 4), 4))
    expected = np.maximum(left @ right + bias, 0 if relu else -np.inf)
    for order in "CF":
        given = (torch.as_tensor(np.array(one, order=order)) for one in (left, right, bias))
        np.testing.assert_allclose(products.product(*given, relu=relu), expected, atol=1e-5)


def test_a_layer_is_torchs_under_autograd_in_double_precision_and_under_autocast(library):
    x, weight, bias = torch.ones(products.ROUND, 2), torch.arange(8.0).view(4, 2), torch.ones(4)
    expected = F.linear(x, weight, bias)
    assert products.layer(x, weight, bias).equal(expected)
    assert products.layer(x.double(), weight.double(), bias.double()).equal(expected.double())
    with torch.autocast("cpu"):
        assert products.layer(x.bfloat16(), weight, bias).equal(expected.bfloat16())
    assert torch.autograd.grad(products.layer(x.requires_grad_(), weight, bias).sum(), x)[0][0].tolist() == [12, 16]


def test_training_repeats_exactly_with_either_library(library):
    first, second = (dfm.train(CATEGORIES, "clicked", epochs=3).score(CATEGORIES) for _ in range(2))
    assert first.equals(second)


def test_rows_of_a_large_table_are_taken_as_by_indexing():
    table, rows = torch.arange(2.0**16).view(-1, 2), torch.tensor([2**15 - 1, 0, 7, 7], dtype=torch.int32)
    assert take_rows(table, rows).equal(table[rows])
    assert take_rows(table[:, :0], rows).shape == (4, 0)  # Kind lr has no vectors.


def test_adam_is_torchs_whatever_the_layout():
    ours, theirs = torch.ones(3, 2).T, torch.ones(2, 3, requires_grad=True)
    adam, reference = Adam([ours], 0.1), torch.optim.Adam([theirs], 0.1)
    for step in range(5):
        theirs.grad = torch.arange(6.0).view(2, 3) - step
        adam.step([theirs.grad])
        reference.step()
    torch.testing.assert_close(ours, theirs.data)


def test_row_steps_reach_the_penalised_optimum_and_touch_no_other_row():
    table, rows, goal = torch.ones(4, 2), torch.tensor([1, 3]), torch.tensor([[2.0, -1], [0.5, 3]])
    optimiser = RowAdagrad(table, 0.05)
    for _ in range(300):
        optimiser.step(rows, table[rows] - goal, torch.full((2, 2), 6.0), torch.full((2, 1), 0.5), 1e9)
    torch.testing.assert_close(table[rows], goal / 4, atol=1e-3, rtol=0)
    assert (table[[0, 2]] == 1).all()


@given(st.lists(st.sampled_from([0, 1, 2, 7, 2**31 - 1]), min_size=1))
def test_runs_group_equal_ids(ids):
    ids = np.array(ids, np.int32)
    distinct, order, starts = runs(ids, np.arange(len(ids)))
    assert distinct.tolist() == sorted(set(ids))
    assert [part.tolist() for part in np.split(order, starts[1:])] == [
        np.flatnonzero(ids == i).tolist() for i in distinct
    ]


@pytest.mark.skipif(not (products.ONEDNN and sys.platform == "linux"), reason="oneDNN is not in use")
@pytest.mark.parametrize(
    ("before", "call"),
    [("", "product(x, weight.T)"), ("torch.nn.Conv2d(8, 8, 3)(torch.ones(4, 8, 32, 32))", "layer(x, weight, None)")],
    ids=["training", "scoring after other work has started oneDNN"],
)
def test_products_of_many_shapes_do_not_pile_up_in_memory(before, call):
    script = f"""
import os, torch
{before}
from deepfm_core.model.products import layer, product
weight = torch.ones(128, 320)
for rows in range(500, 1000):
    x = torch.ones(rows, 320)
    {call}
    print(int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE"))
"""
    plain = {name: value for name, value in os.environ.items() if "CACHE_CAPACITY" not in name}
    held = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True, env=plain).stdout.split()
    assert int(held[-1]) - int(held[100]) < 50e6  # Kept for every shape, it is 270 MB.
