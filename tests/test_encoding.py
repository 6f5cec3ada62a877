import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tables import shop, trained

import deepfm_core as dfm
from deepfm_core.data.fields import FIRST, MISSING, OTHER
from deepfm_core.data.fitting import fit_fields, fit_ranges, natural_order
from deepfm_core.data.keys import key_of, keyed


def fit(cells, kind, **more):
    return fit_fields("x", pd.Series(cells), kind, **{"separator": "|", "bins": 8, "min_count": 1} | more)


@given(st.lists(st.integers(-(10**12), 10**12), min_size=1))
def test_a_whole_number_has_one_key_in_every_form(numbers):
    forms = [numbers, np.array(numbers, float), [f" {n}" for n in numbers], [f"{n}.0" for n in numbers]]
    for form in [*map(pd.Series, forms), pd.Series(numbers, dtype="category"), pd.Series(numbers, dtype=object)]:
        column = keyed(form)
        assert column.keys.take(column.codes).to_pylist() == [str(n) for n in numbers]


def test_keys_keep_what_differs():
    values = ["007", "7", "NA", "None", 9223372036854775807, 9223372036854775806]
    assert [key_of(value) for value in values] == [str(value) for value in values]
    assert [key_of(v) for v in (True, "TRUE", "e\u0301", " ", None, np.nan)] == ["true", "true", "é", "", "", ""]


@given(
    st.lists(
        st.floats(-1e300, 1e300) | st.integers(-3, 300).map(float) | st.just(np.inf) | st.just(np.nan),
        min_size=1,
        max_size=400,
    ),
    st.integers(2, 12),
)
def test_ranges_are_ordered_named_apart_and_hold_their_points(numbers, bins):
    x = np.array(numbers)
    field = fit_ranges("x", x, bins)
    levels = field.encode(pd.Series(x)).row[:, 0]
    assert np.bincount(levels, minlength=field.size).tolist() == list(field.counts)
    assert (np.diff(levels[np.argsort(x)][: (~np.isnan(x)).sum()]) >= 0).all()
    assert len(set(field.names)) == len(field.names)
    assert field.encode(pd.Series(field.points)).row[:, 0].tolist() == list(range(FIRST, field.size))


def test_a_frequent_marker_has_a_range_to_itself():
    x = np.append(np.full(300, -1), np.random.default_rng(0).integers(1, 900, 700))
    [field] = fit(x, "number")
    assert field.names[field.encode(pd.Series([-1, 0, 1])).row[:, 0]].tolist()[0] == "-1"
    assert field.counts[FIRST] == 300


@given(st.lists(st.lists(st.sampled_from("abcde"), unique=True), min_size=1))
def test_tags_are_averaged_however_they_are_written(lists):
    [field] = fit(list("abcd"), "tags")
    for cells in (lists, [" | ".join(tags) for tags in lists], [str(tags) for tags in lists]):
        slots = field.encode(pd.Series(cells))
        for tags, rows, values in zip(lists, slots.row, slots.value, strict=True):
            expected = [tag if tag != "e" else "(other)" for tag in tags] or ["(missing)"]
            assert field.names[rows[values > 0]].tolist() == expected
            assert values.sum() == pytest.approx(1)


def test_rare_unseen_and_missing_values():
    [field] = fit(["a", "a", "b", None], "category", min_count=2)
    assert field.counts == (1, 1, 2)
    assert field.encode(pd.Series(["a", "b", "new", None, ""])).row[:, 0].tolist() == [
        FIRST,
        OTHER,
        OTHER,
        MISSING,
        MISSING,
    ]


def test_a_date_becomes_its_parts():
    fields = fit(pd.date_range("2024-01-01", periods=900, freq="7h"), "date")
    cells = pd.Series(["2024-03-02 14:30"])
    assert [field.names[field.encode(cells).row[0, 0]] for field in fields[:3]] == ["March", "Saturday", "14:00"]
    assert fields[3].names[fields[3].encode(cells).row[0, 0]].startswith("from 2024-0")


@pytest.mark.parametrize(
    "values",
    [
        ["Jan", "feb", "December"],
        ["7AM", "10AM", "2PM"],
        ["never", "less1", "1~3", "4~8", "gt8"],
        ["Less than $12500", "$12500 - $24999", "$100000 or More"],
    ],
)
def test_natural_order(values):
    assert natural_order(values[::-1]) == list(range(len(values)))[::-1]


def test_an_unseen_value_scores_like_an_average_one_and_is_reported():
    model, table = trained(), shop(500, seed=3)
    with pytest.warns(dfm.DataWarning, match='"plan" is unseen in 100%'):
        scores = model.score(table.assign(plan="Platinum"))
    assert scores.attrs["unseen"]["plan"] == 1
    assert scores["logit"].mean() == pytest.approx(model.score(table)["logit"].mean(), abs=0.15)


def test_text_in_a_number_column_is_reported():
    with pytest.warns(dfm.DataWarning, match='"spend"'):
        trained().score(shop(20).assign(spend="lots"))


def test_columns_match_in_any_order_or_case_and_absent_ones_are_named():
    model, table = trained(), shop(300, seed=4)
    assert model.score(table.iloc[:, ::-1].rename(columns=str.upper)).equals(model.score(table))
    with pytest.raises(dfm.InputError, match='lacks the columns "city", "age"'):
        model.score(table.drop(columns=["city", "age"]))
