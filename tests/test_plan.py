"""What columns are taken for, and which rows count as positive."""

import numpy as np
import pandas as pd
import pytest
from tables import shop

import deepfm_core as dfm

N = 4000


def verdict(name, cells, outcome=None, **setup):
    outcome = np.random.default_rng(1).integers(2, size=N) if outcome is None else outcome
    return dfm.plan(pd.DataFrame({name: cells, "y": outcome}), "y", **setup).columns[0]


def columns():
    rng = np.random.default_rng(0)
    codes = rng.choice(np.arange(117_000, 119_000), 200, replace=False)
    yield "role", codes[np.minimum(rng.zipf(1.3, N), rng.integers(1, 200, N))], "category"
    yield "userId", rng.integers(300, size=N), "category"
    yield "zip", [f"{n:05}" for n in rng.integers(900, size=N)], "category"
    yield "flag", rng.integers(2, size=N), "category"
    yield "country", rng.choice(["NA", "DE", "None"], N), "category"
    yield "place", rng.choice(["Austin, TX", "Dallas, TX", "Reno, NV", "Troy, NY"], N), "category"
    yield "x1", rng.integers(18, 90, N), "number"
    yield "x2", rng.lognormal(10, 1, N).astype(int), "number"
    yield "x3", rng.choice([1000, 2500, 4999, 10_000, 12_000, 15_000], N), "number"
    yield "charges", np.where(rng.random(N) < 0.01, " ", rng.random(N).round(3).astype(str)), "number"
    yield "year", np.where(rng.random(N) < 0.01, "unkonwn", rng.integers(1900, 2000, N).astype(str)), "number"
    yield "when", pd.date_range("2020-01-01", periods=N, freq="h").astype(str), "date"
    yield (
        "genres",
        [", ".join(rng.choice(list("abcdefg"), rng.integers(1, 4), replace=False)) for _ in range(N)],
        "tags",
    )
    yield "ended", np.where(rng.random(N) < 0.05, "unknown", pd.date_range("2010", periods=N).astype(str)), "date"
    yield "date_key", pd.date_range("2010", periods=N).strftime("%Y%m%d").astype(int), "date"
    yield "clock", pd.date_range("2010", periods=N, freq="7min").strftime("%H:%M"), "date"
    yield "lines_of_code", rng.integers(3000, size=N), "number"
    yield "waited", pd.to_timedelta(rng.integers(900, size=N), "s"), "number"
    yield "store", pd.Categorical(rng.integers(40, size=N)), "category"
    yield "lists", [["a", "b"], ["b"]] * (N // 2), "tags"


@pytest.mark.parametrize(("name", "cells", "kind"), list(columns()), ids=lambda x: x if isinstance(x, str) else "")
def test_types(name, cells, kind):
    column = verdict(name, cells)
    assert (column.type, column.used) == (kind, True)
    model = dfm.train(pd.DataFrame({name: cells, "y": np.arange(N) % 3 == 0}), "y", epochs=1, kind="lr", keep=name)
    assert max(len(field.values) for field in model.schema.fields) > 1


def test_nameless_ids_are_told_from_amounts_by_the_outcome():
    rng = np.random.default_rng(0)
    x = rng.integers(200, size=N)
    assert verdict("c", x, rng.random(N) < rng.uniform(0.1, 0.9, 200)[x]).type == "category"
    assert verdict("c", x, rng.random(N) < x / 200).type == "number"


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (["same"] * N, "one value"),
        ([None] * N, "empty"),
        (np.arange(N), "like an ID"),
        ([f"c-{i}" for i in range(N)], "like an ID"),
        ([f"I would like to say number {i}" for i in range(N)], "free text"),
    ],
    ids=range(5),
)
def test_useless_columns_are_left_out_with_the_reason(cells, reason):
    column = verdict("c", cells)
    assert not column.used
    assert reason in column.reason


def test_a_leak_is_left_out_unless_kept_and_a_dominant_column_is_named():
    table, rng = shop(), np.random.default_rng(0)
    yes = table["bought"] == "yes"
    table = table.assign(refund=yes * rng.uniform(1, 9, len(table)), minutes=1.7 * yes + rng.normal(size=len(table)))
    plan = dfm.plan(table, "bought")
    assert "refund" not in [column.name for column in plan.used]
    assert [note.split()[:2] for note in plan.warnings()] == [['"refund"', "is"], ['"minutes"', "dominates:"]]
    assert "refund" in dfm.train(table, "bought", keep="refund", epochs=1).columns


@pytest.mark.parametrize(
    ("values", "setup", "expected"),
    [
        ([1, 1, 0], {}, [1, 1, 0]),
        ([1, 1, -1], {}, [1, 1, 0]),
        (["YES", "yes", "No"], {}, [1, 1, 0]),
        ([True, True, False], {}, [1, 1, 0]),
        (["stay", "stay", "leave"], {}, [0, 0, 1]),
        (["stay", "stay", "leave"], {"positive": "stay"}, [1, 1, 0]),
        (["X", "X", None], {"positive": "X"}, [1, 1, 0]),
        (["EU", "EU", "NA"], {}, [0, 0, 1]),
        (["yes", "NA", "no"], {}, [1, np.nan, 0]),
        ([5.0, 4.0, 3.0], {"positive": [4, 5]}, [1, 1, 0]),
        ([5, None, 3], {"threshold": 4}, [1, np.nan, 0]),
    ],
)
def test_which_rows_are_positive(values, setup, expected):
    table = pd.DataFrame({"x": list("abc") * 10, "y": values * 10})
    plan = dfm.plan(table, "y", **setup)
    np.testing.assert_array_equal(plan.target.outcomes(table)[:3], expected)
    assert plan.unlabelled == 10 * np.isnan(expected).sum()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"bought": "yes"}, {}, "both outcomes"),
        ({"bought": np.arange(3000) % 5}, {}, "5 values.*Say which"),
        ({}, {"positive": "maybe"}, 'never is "maybe"'),
        ({}, {"drop": ["city", "plan", "age", "spend", "likes", "joined"]}, "No column is left"),
        ({}, {"drop": "citty"}, 'lacks the column "citty"'),
        ({}, {"types": {"city": "number"}}, "not numbers"),
        ({}, {"epoch": 3}, 'Did you mean "epochs"'),
        ({}, {"holdout": 20}, "holdout must be"),
        ({}, {"kind": "mf"}, "user column"),
        ({"w": -1}, {"weight": "w"}, "0 or more"),
    ],
)
def test_errors_say_what_to_do(change, options, message):
    with pytest.raises(dfm.InputError, match=message):
        dfm.train(shop().assign(**change), "bought", **options)


def test_two_strong_columns_do_not_hide_each_other_and_snapshots_get_their_own_advice():
    table, rng = shop(), np.random.default_rng(0)
    yes = table["bought"] == "yes"
    strong = table.assign(a=2 * yes + rng.normal(size=len(table)), b=1.8 * yes + rng.normal(size=len(table)))
    assert [note.split()[0] for note in dfm.plan(strong, "bought").warnings()] == ['"a"', '"b"']
    snapshots = pd.concat([table.head(300).assign(customer_id=range(300))] * 10)
    assert "split by that group" in dfm.plan(snapshots, "bought").warnings()[0]
