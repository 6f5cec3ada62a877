import threading
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

import deepfm_core as dfm
from deepfm_core.data.fitting import fit_ranges
from deepfm_core.data.plan import make_plan
from deepfm_core.data.prepare import prepare
from deepfm_core.model import batches as dealing
from deepfm_core.model import calibration, context, loop, tabulated
from deepfm_core.model.learner import Learner
from deepfm_core.model.network import Architecture, Network
from deepfm_core.model.training import train_prepared
from deepfm_core.settings import KINDS, Settings, Setup

TABLE, TRUTH = dfm.simulate(12_000, sizes=(3, 4, 4, 5, 5, 6))
SMALL = TABLE.head(1500)
QUICK = {"hidden": (16,), "embedding_size": 4, "epochs": 3}


def prepared(table, label="y", **options):
    settings, plan = Settings(**options), make_plan(table, label, Setup())
    return prepare(table, plan, Setup(), settings).for_kind(settings), plan, settings


def same(a, b):
    return all(map(torch.equal, a.network.state_dict().values(), b.network.state_dict().values()))


@pytest.fixture
def batches(monkeypatch):
    """The rows of every step that is taken."""
    taken, step = [], Learner.step
    monkeypatch.setattr(Learner, "step", lambda self, batch: taken.append(batch.positions) or step(self, batch))
    return taken


@pytest.fixture(scope="module")
def unseen():
    """Rows of the same truth that no model trains on."""
    return TABLE.tail(4000), TRUTH.logit[-4000:]


@pytest.mark.parametrize(
    "options",
    [
        *({"kind": kind} for kind in KINDS if kind not in ("lr", "mf")),
        {"batch_norm": True},
        {"projection": True},
        {"fm_dropout": 0.1},
    ],
    ids=str,
)
def test_every_kind_learns_what_no_sum_of_single_effects_can(options, unseen):
    rows, truth = unseen
    additive = sum(rows[name].map(effect) for name, effect in TRUTH.main.items())
    model = dfm.train(TABLE.head(8000), "y", holdout=0, epochs=14, hidden=(32, 16), **options)
    assert np.std(model.score(rows)["logit"] - truth) < 0.8 * np.std(additive - truth)


def test_logistic_regression_finds_the_main_effects(unseen):
    rows, _ = unseen
    additive = sum(rows[name].map(effect) for name, effect in TRUTH.main.items())
    assert dfm.train(TABLE.head(8000), "y", kind="lr").score(rows)["logit"].corr(additive) > 0.95


def test_matrix_factorisation_finds_a_planted_pair():
    (a, b), effect = next(iter(TRUTH.pairs.items()))
    found = dfm.interaction_table(dfm.train(TABLE, "y", kind="mf", user=a, item=b), a, b, view="centred")
    assert np.linalg.norm(found - effect) < 0.5 * np.linalg.norm(effect)


def test_the_dnn_learns_a_three_way_effect_that_the_fm_cannot():
    table, _ = dfm.simulate(16_000, sizes=(2, 2, 4, 3), triple=True)
    result = dfm.compare(table, "y", kinds=["fm", "deepfm"], boosted=False, epochs=16)
    assert result.table("fm").loc["deepfm", "verdict"] == "better"


def test_row_weights_undo_downsampling():
    kept = TABLE[(TABLE["y"] == 1) | (TABLE.index % 4 == 0)]
    model = dfm.train(kept.assign(w=np.where(kept["y"] == 1, 1, 4)), "y", weight="w", **QUICK)
    assert model.score(TABLE)["probability"].mean() == pytest.approx(TABLE["y"].mean(), abs=0.03)


def test_smoothing_evens_out_a_numbers_ranges():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 2000)
    table = pd.DataFrame({"x": x, "y": rng.logistic(size=2000) < x})
    models = [dfm.train(table, "y", kind="lr", smoothing=smoothing) for smoothing in (0, Settings().smoothing)]
    rough, smooth = (np.std(model.score(table)["logit"] - x) for model in models)
    assert smooth < 0.75 * rough


def test_a_range_is_cut_where_the_outcome_jumps_and_not_for_a_slope():
    rng = np.random.default_rng(0)
    x = rng.integers(1000, size=20_000).astype(float)
    plain = fit_ranges("x", x, 8).edges
    slope = (rng.logistic(size=len(x)) < x / 500 - 1).astype(float)
    assert fit_ranges("x", x, 8, slope).edges == plain
    spike = np.where((x >= 431) & (x < 447), 1, slope * (rng.random(len(x)) < 0.2))
    assert set(fit_ranges("x", x, 8, spike).edges) - set(plain) == {431, 447}


def test_the_seed_alone_decides_the_model_whatever_another_thread_does():
    first = dfm.train(SMALL, "y", **QUICK)
    dfm.attribute(first, SMALL.head(1), background=SMALL, method="integrated-gradients")
    stop = threading.Event()

    def disturb():
        while not stop.wait(0.002):
            torch.manual_seed(int(torch.randint(99, ())))
            dfm.attribute(first, SMALL.head(1), background=SMALL.head(4), method="integrated-gradients")

    thread = threading.Thread(target=disturb)
    thread.start()
    try:
        second = dfm.train(SMALL, "y", **QUICK)
    finally:
        stop.set()
        thread.join()
    assert same(first, second)
    assert not same(first, dfm.train(SMALL, "y", seed=1, **QUICK))


def test_torchs_own_state_is_left_alone():
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    with torch.no_grad():
        dfm.train(SMALL, "y", batch_norm=True, fm_dropout=0.1, **QUICK)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == threads


def test_cancelling_ends_the_run_before_another_step(batches):
    cancel = threading.Event()
    with pytest.raises(dfm.Cancelled):
        dfm.train(SMALL, "y", cancel=cancel, progress=lambda _: cancel.set())
    assert len(batches) <= 2


def test_progress_keeps_time_inside_an_epoch(monkeypatch, batches):
    clock = lambda: len(batches) / 20  # noqa: E731  (A step takes 50 ms.)
    monkeypatch.setattr(loop, "time", type("Time", (), {"monotonic": staticmethod(clock)}))
    reports = []
    dfm.train(SMALL, "y", batch_size=16, progress=lambda state: reports.append((clock(), state)), **QUICK)
    times, states = zip(*reports, strict=True)
    assert 0.2 < np.diff(times[:-1]).min() <= np.diff(times).max() < 1
    assert all(a.fraction <= b.fraction and a.epoch <= b.epoch for a, b in pairwise(states))
    assert states[-1].fraction == 1
    assert [state.seconds_left for state in states] == pytest.approx(
        [times[-1] - t for t in times], abs=0.15 * times[-1]
    )


@pytest.mark.parametrize("epochs", [1, 2, 3, 8])
def test_epochs_bound_all_the_work(epochs, batches):
    model = dfm.train(SMALL, "y", holdout=0, **QUICK | {"epochs": epochs})
    assert sum(map(len, batches)) <= epochs * len(SMALL)
    assert len(np.unique(np.concatenate(batches))) == model.training.rows == len(SMALL)


def test_held_out_rows_are_never_trained_on_nor_validation_rows_before_they_are_judged(batches):
    data, plan, settings = prepared(SMALL.assign(pair=SMALL.index // 2 % 400).astype({"pair": str}), epochs=12)
    train_prepared(data, plan, settings)
    assert not np.isin(np.concatenate(batches), data.held).any()
    # With their outcomes drawn at random, only a model that had seen the validation rows could rank them.
    outcome = data.outcome.copy()
    outcome[data.valid] = np.random.default_rng(0).integers(2, size=len(data.valid))
    found = train_prepared(replace(data, outcome=outcome), plan, settings).training.validation
    assert abs(found.auc - 0.5) < 2.5 * found.auc_error


@pytest.mark.parametrize("rows", [20, 200])
@pytest.mark.parametrize(
    "options", [{}, {"batch_norm": True}, {"batch_norm": True, "batch_size": 2, "epochs": 1}], ids=str
)
def test_tiny_tables_train(rows, options):
    model = dfm.train(TABLE.head(rows), "y", **options)
    assert log_loss(TABLE["y"].tail(2000), model.score(TABLE.tail(2000))["probability"]) < 0.75  # A coin loses 0.69.


def test_a_batch_of_one_row_trains():
    data, _, settings = prepared(SMALL, batch_norm=True)
    learner = Learner(Network(data.schema, Architecture(4, "dot", (8,))), data, settings, 1, np.random.default_rng(0))
    learner.use(data.train)
    losses = [learner.step(batch) for batch in learner.deal(data.train[:1].repeat(20), 1)]
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("columns", [32, 40, 120])
def test_many_columns_that_say_the_same_thing_train(columns):
    x, y = make_classification(4000, columns, n_informative=3, n_redundant=columns - 5, flip_y=0.1, random_state=0)
    table, x = pd.DataFrame(x > 0.3).add_prefix("q").assign(y=y), x > 0.3
    chances = dfm.train(table.head(2000), "y", holdout=0, epochs=20).score(table.tail(2000))["probability"]
    reference = LogisticRegression(C=0.1).fit(x[:2000], y[:2000]).predict_proba(x[2000:])
    assert log_loss(y[2000:], chances) < log_loss(y[2000:], reference) + 0.02


def towns(rows=6000):
    """Each shop sells in one of 20 towns. A buyer keeps to one town, which decides the outcome but is not a column."""
    rng = np.random.default_rng(0)
    town = rng.integers(20, size=rows)
    buyer, shop = (town + 20 * rng.integers(size, size=rows) for size in (40, 30))
    truth = rng.normal(0, 1, 20)[town]
    table = pd.DataFrame({"buyer": buyer, "shop": shop}).map("n{}".format)
    return table.assign(y=rng.logistic(size=rows) < truth), truth


def test_values_that_meet_at_random_get_no_profiles():
    assert context.profiles(prepared(dfm.simulate(5000, sizes=(150, 120, 4))[0])[0]) is None


@pytest.mark.parametrize("rows", [3000, 24_000])
def test_the_mean_probability_is_the_base_rate(rows):
    table = dfm.simulate(rows)[0].assign(w=np.arange(rows) % 5)
    chances = dfm.train(table, "y", holdout=0, weight="w", **QUICK).score(table)["probability"]
    assert np.average(chances - table["y"], weights=table["w"]) == pytest.approx(0, abs=0.003)


def test_a_value_with_few_rows_borrows_from_values_in_like_company(monkeypatch):
    table, truth = towns()

    def error():
        return np.std(dfm.train(table.head(4000), "y", holdout=0).score(table.tail(2000))["logit"] - truth[4000:])

    borrowing = error()
    monkeypatch.setattr(context, "MOST_ROWS", 0)
    assert borrowing < 0.7 * error()


def test_profiles_know_nothing_of_outcomes_or_held_out_rows():
    data, _, _ = prepared(towns()[0])
    index = data.rows.index.copy()
    index[data.held] = index[data.train[: len(data.held)]]
    other = replace(data, outcome=1 - data.outcome, rows=replace(data.rows, index=index))
    assert context.profiles(data).table.any()
    np.testing.assert_array_equal(context.profiles(other).table, context.profiles(data).table)


@pytest.mark.parametrize("kind", ["deepfm", "deep-ffm"])
def test_what_values_borrow_has_its_gradient_and_folds_into_the_tables(kind):
    data, plan, settings = prepared(towns()[0], kind=kind, **QUICK)
    network = train_prepared(data, plan, settings).network
    aid, rows = context.Context(context.profiles(data), network), data.rows[:50]
    mix = aid.mix.data.normal_(generator=torch.Generator().manual_seed(0))
    before, pooled = network.embed(rows), network.embed(rows)
    aid.add_to(pooled)
    aid.fold_into(network)
    torch.testing.assert_close(network.embed(rows), pooled)
    # What is added is linear in the mix, so its product with any gradient is the mix's with its own.
    gained = (pooled.weights - before.weights, pooled.vectors - before.vectors)
    expected = sum(part.square().sum() for part in gained)
    torch.testing.assert_close((aid.gradient(pooled, *gained, 0) * mix).sum(), expected, rtol=1e-4, atol=0)


def test_rare_positives_get_their_rate():
    table = TABLE.assign(y=np.random.default_rng(0).random(len(TABLE)) < np.where(TABLE["f0"] == "v0", 0.009, 0))
    chances = dfm.train(table, "y", hidden=(16,)).score(table)["probability"]
    assert chances.mean() == pytest.approx(table["y"].mean(), rel=0.35)
    assert roc_auc_score(table["y"], chances) > 0.8


def test_validation_rows_of_one_class_train():
    data, plan, settings = prepared(SMALL, **QUICK)
    model = train_prepared(replace(data, valid=data.valid[data.outcome[data.valid] == 0]), plan, settings)
    assert np.isnan(model.training.validation.auc)
    assert model.training.held_out.auc > 0.55


@pytest.mark.parametrize("kind", ["deepfm", "lr", "fm"])
def test_divergence_says_what_to_do(kind):
    with pytest.raises(dfm.InputError, match=r"diverged.*Try 0\.01"):
        dfm.train(SMALL, "y", kind=kind, learning_rate=1000)


def test_shuffled_labels_give_about_the_base_rate():
    table = TABLE.head(5000).assign(y=np.random.default_rng(0).permutation(TABLE["y"].head(5000)))
    model = dfm.train(table, "y")
    assert np.sqrt(((model.score(table)["probability"] - table["y"].mean()) ** 2).mean()) < 0.04
    assert not model.training.proof.beats_base_rate


@pytest.mark.parametrize("cell", ["never seen", None])
def test_an_unknown_value_scores_like_an_average_one(cell):
    model, rows = dfm.train(TABLE.head(4000), "y", epochs=10), TABLE.head(200)
    each = np.array([model.score(rows.assign(f5=value))["logit"] for value in TABLE["f5"].unique()])
    gaps = model.score(rows.assign(f5=cell))["logit"] - each.mean(0)
    assert np.sqrt((gaps**2).mean()) < 0.3 * each.std(0).mean()


@pytest.mark.parametrize("kind", ["deepfm", "dnn", "wide-deep", "deep-fwfm"])
def test_looking_up_the_first_layer_changes_no_score(monkeypatch, kind):
    table = dfm.simulate_clicks(600)[0]
    model = dfm.train(table, "clicked", kind=kind, types={"age": "scaled"}, **QUICK)
    multiplied = model.score(table)
    monkeypatch.setattr(tabulated, "WORTHWHILE", 1)
    assert tabulated.tabulate(model.network, len(table), len(table)).others
    np.testing.assert_allclose(model.score(table), multiplied, atol=1e-5)


def test_dealing_in_threads_gives_the_same_model(monkeypatch):
    alone = dfm.train(SMALL, "y", **QUICK)
    monkeypatch.setattr(dealing, "THREADED", 0)
    assert same(alone, dfm.train(SMALL, "y", **QUICK))


def test_calibration_finds_a_planted_factor():
    rng = np.random.default_rng(0)
    logits = rng.normal(-1, 2, 20_000)
    outcome = (rng.logistic(size=len(logits)) < -1 + 0.6 * (logits + 1)).astype(float)
    assert calibration.best_factor(outcome, logits, np.ones(len(logits)), -1) == pytest.approx(0.6, abs=0.03)


@pytest.mark.parametrize("kind", ["deepfm", "wide-deep", "deep-ffm", "deep-fwfm"])
def test_a_factor_folds_into_the_weights_exactly(kind):
    model = dfm.train(SMALL, "y", kind=kind, projection=True, **QUICK)
    before = model.score(SMALL)["logit"]
    calibration.stretch(model.network, 0.7, -0.5)
    np.testing.assert_allclose(model.score(SMALL)["logit"], -0.5 + 0.7 * (before + 0.5), atol=1e-5)
