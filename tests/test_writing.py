import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deepfm_core.data.writing import atomic, write_csv, write_table
from deepfm_core.errors import InputError


def written(*frames):
    file = io.BytesIO()
    write_csv(frames, file)
    return list(csv.reader(io.StringIO(file.getvalue().decode("utf-8-sig"), newline="")))


def test_formulas_stay_text_and_numbers_stay_numbers():
    risky = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1"]
    safe = ["-5", "-1.5e-3", "+7", "-1,5", "a=b", "007"]
    rows = written(pd.DataFrame({"=name": risky + safe, "n": -1.5}))
    assert rows[0] == ["'=name", "n"]
    assert rows[1:] == [[text, "-1.5"] for text in [*("'" + text for text in risky), *safe]]


def test_every_kind_of_cell():
    frame = pd.DataFrame(
        {
            "tags": [["=a", "b"], None],
            "id": pd.array([2**63 - 1, None], dtype="Int64"),
            "when": pd.to_datetime(["2024-01-31 12:00", None]),
            "kind": pd.Categorical(["@x", None]),
            "mixed": [1, "x"],
        }
    )
    assert written(frame, frame[:0])[1:] == [
        ["'=a|b", str(2**63 - 1), "2024-01-31 12:00:00", "'@x", "1"],
        ["", "", "", "", "x"],
    ]


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.tuples(st.text('aé,;"\t\r\n '), st.floats(allow_nan=False)), min_size=1))
def test_the_csv_module_reads_back_what_was_written(rows):
    frame = pd.DataFrame([("x" + text, number) for text, number in rows])
    back = [(text[1:], float(number)) for text, number in written(frame[:1], frame[1:])[1:]]
    assert back == rows


@pytest.mark.parametrize("name", ["a.csv", "a.TSV", "a.csv.gz", "a.parquet"])
def test_the_name_chooses_the_format(tmp_path, name):
    frame = pd.DataFrame({"city": ["Zürich", "a,b"], "p": [0.25, np.nan]})
    write_table([frame[:1], frame[1:]], path := tmp_path / name)
    back = pd.read_parquet(path) if "parquet" in name else pd.read_csv(path, sep="\t" if "TSV" in name else ",")
    pd.testing.assert_frame_equal(back, frame)


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    def frames():
        yield pd.DataFrame({"a": [1]})
        raise InputError("midway")

    (path := tmp_path / "a.csv").write_text("old")
    with pytest.raises(InputError, match="midway"):
        write_table(frames(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_permissions_are_ordinary_or_those_of_the_replaced_file(tmp_path):
    (tmp_path / "plain").touch()
    (tmp_path / "private").touch(mode=0o600)
    for name, like in (("new", "plain"), ("private", "private")):
        mode = (tmp_path / like).stat().st_mode
        with atomic(tmp_path / name) as file:
            file.write(b"x")
        assert (tmp_path / name).stat().st_mode == mode


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        *((name, "one of the inputs") for name in ("in.csv", "soft.csv", "hard.csv")),
        ("nowhere/a.csv", "does not exist"),
        (".", "is a folder"),
        ("a.xlsx", "End its name in"),
    ],
)
def test_refused_destinations(tmp_path, name, cause):
    (given := tmp_path / "in.csv").write_text("data")
    (tmp_path / "soft.csv").symlink_to(given)
    (tmp_path / "hard.csv").hardlink_to(given)
    with pytest.raises(InputError, match=cause):
        write_table([pd.DataFrame({"a": [1]})], tmp_path / name, inputs=[given])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["data"] * 3
