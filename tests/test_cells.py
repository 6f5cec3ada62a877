import datetime
import decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deepfm_core.data.cells import interpret, parse_numbers, parse_times
from deepfm_core.errors import InputError

quick = settings(derandomize=True, deadline=None, max_examples=25)


def listed(column):
    return [None if pd.isna(cell) else cell for cell in column.tolist()]


@pytest.mark.parametrize("dtype", [object, "str", "category"])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["3", "3.0", " 4 ", "NA", "?", "#N/A", None], [3, 3, 4, None, None, None, None]),
        (["1,5", "1.234,25"], [1.5, 1234.25]),
        (["1\xa0234,5", "−2"], [1234.5, -2]),
        (["$1,234", "($5)", "-$6"], [1234, -5, -6]),
        (["12,34,567.5", "1'000"], [1234567.5, 1000]),
        (["12%", "7.5 %"], [0.12, 0.075]),
        (["1e5", "2.5E-3", "-inf"], [1e5, 0.0025, -np.inf]),
        (["70 kg", "80.5 kg"], [70, 80.5]),
        (["1.234", "5.000"], [1.234, 5]),
        (["9223372036854775807", "", "9007199254740993.0"], [2**63 - 1, None, 2**53 + 1]),
        (["true", "FALSE", ""], [True, False, None]),
    ],
)
def test_text_becomes_what_it_spells(cells, expected, dtype):
    assert listed(interpret(pd.Series(cells, dtype=dtype))) == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "12"],
        ["NA", "None"],
        ["may", "jun"],
        ["Monday"],
        ["2PM", "10AM"],
        ["25e88307", "12345678"],
        ["1e5", "a7f"],
        ["1~3", "4~8"],
        ["$5-$10"],
        ["1d", "2h"],
        ["$5", "€5"],
        ["1.2.10", "1.3.11"],
        ["10.0.0.1"],
        ["2024-02-30"],
        ["99999999999999999999", "1"],
        [["a"], ["b", "c"]],
        [*map(str, range(200)), "many"],
    ],
)
def test_codes_and_words_stay_as_they_are(cells):
    column = pd.Series(cells)
    assert interpret(column) is column


@pytest.mark.parametrize(
    ("cells", "remedy"),
    [(["1,234", "5"], "decimal"), (["1.234", "5"], "decimal"), (["01/02/2024", "01/03/2024"], "date_order")],
)
def test_ambiguity_names_column_value_and_remedy(cells, remedy):
    with pytest.raises(InputError, match=f'"when", "{cells[0]}".*{remedy}'):
        interpret(pd.Series(cells, name="when"))


@quick
@given(st.lists(st.integers(-(10**12), 10**12), max_size=8), st.sampled_from([",.", ".,", " ,", "'."]))
def test_amounts_in_any_locale(cents, marks):
    amounts = [decimal.Decimal(amount) / 100 for amount in cents]
    column = pd.Series([f"{amount:,.2f}".translate(str.maketrans(",.", marks)) for amount in amounts])
    assert interpret(column).tolist() == parse_numbers(column).tolist() == [*map(float, amounts)]


@quick
@given(
    st.lists(st.datetimes(datetime.datetime(1970, 1, 1), datetime.datetime(2060, 1, 1)), max_size=5),
    st.sampled_from(
        [
            *("%Y-%m-%d", "%Y/%m/%d %H:%M", "%Y-%m-%dT%H:%M:%S.%f+02:00", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m"),
            *("%d/%m/%Y", "%m/%d/%y %I:%M %p", "%d.%m.%Y %H:%M:%S", "%d-%b-%y", "%A, %B %d, %Y"),
        ]
    ),
)
def test_dates_agree_with_strptime(moments, pattern):
    texts = [moment.strftime(pattern) for moment in [*moments, datetime.datetime(2024, 1, 31)]]
    expected = [datetime.datetime.strptime(text, pattern) for text in texts]
    assert interpret(pd.Series(texts)).tolist() == parse_times(pd.Series(texts)).tolist() == expected


@quick
@given(st.lists(st.text("0123456789.,-+e%$() /:inf", max_size=8), max_size=3))
def test_near_numbers_never_crash(cells):
    assert len(parse_numbers(pd.Series(cells, dtype="str"))) == len(cells)


def test_parse_numbers_takes_any_dtype():
    for dtype in ("float32", "Float32", "float32[pyarrow]", "float64", "str", "category", object):
        np.testing.assert_array_equal(parse_numbers(pd.Series([0.1, None], dtype=dtype)), [0.1, np.nan])
    np.testing.assert_array_equal(parse_numbers(pd.Series([1, "x", "007", [2]])), [1, np.nan, 7, np.nan])


def test_parse_times_keeps_the_wall_clock_and_the_index():
    noon = pd.Timestamp("2024-01-31 12:00")
    for cell in (noon.tz_localize("Asia/Tokyo"), noon, "31 Jan 2024 12:00", 45322.5, 1706702400):
        assert parse_times(pd.Series([cell], index=[7])).to_dict() == {7: noon}
    assert listed(parse_times(pd.Series([20240131, 5, np.inf]))) == [noon.normalize(), None, None]
    assert listed(parse_times(pd.Series([noon.date(), "soon"]))) == [noon.normalize(), None]
