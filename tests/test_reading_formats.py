"""Formats other than plain text, and the limits."""

import dataclasses
import datetime
import decimal
import gzip
import json

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from deepfm_core.data import records
from deepfm_core.data.formats import APP_LIMITS
from deepfm_core.data.reading import read_chunks, read_table
from deepfm_core.data.writing import write_table
from deepfm_core.errors import InputError

TABLE = pd.DataFrame(
    {
        "code": ["007", "12", None],
        "plan": ["None", "NA", "Gold"],
        "rate": [1.234, 5, None],
        "day": pd.to_datetime(["2024-01-31 12:30", None, "2024-02-01 00:00"]),
        "y": [True, False, True],
    }
)
NAMES = ["a.csv", "a.csv.gz", "a.csv.bz2", "a.csv.xz", "a.zip", "a.zst", "a.parquet", "a.xlsx", "a.jsonl", "a.json"]


def save(table, path):
    if path.suffix == ".parquet":
        table.to_parquet(path, row_group_size=max(2, len(table) // 2))
    elif path.suffix == ".xlsx":
        table.to_excel(path, index=False)
    elif "json" in path.suffix:
        table.to_json(path, orient="records", lines=path.suffix == ".jsonl", date_format="iso")
    elif path.suffix == ".zst":
        path.write_bytes(pa.compress(table.to_csv(index=False).encode(), "zstd"))
    else:
        table.to_csv(path, index=False)
    return path


@pytest.mark.parametrize("name", NAMES)
def test_every_format_gives_the_same_table(tmp_path, name):
    path = save(TABLE, tmp_path / name)
    pd.testing.assert_frame_equal(read_table(path, limits=APP_LIMITS), TABLE)
    pd.testing.assert_frame_equal(pd.concat([c.table for c in read_chunks(path)], ignore_index=True), TABLE)


@pytest.mark.parametrize("name", NAMES[1:])
def test_a_truncated_file_is_refused(tmp_path, name):
    path = save(TABLE, tmp_path / name)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=name):
        read_table(path)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.parquet", "a.xlsx", "a.jsonl"])
@pytest.mark.parametrize(
    "limit", [{"upload_bytes": 50}, {"unpacked_bytes": 50}, {"rows": 2}, {"columns": 4}, {"cells": 14}]
)
def test_each_limit_points_to_the_command_line(tmp_path, name, limit):
    with pytest.raises(InputError, match=r"limit.*deepfm command line"):
        read_table(save(TABLE, tmp_path / name), limits=dataclasses.replace(APP_LIMITS, **limit))


def test_a_table_at_the_limits_is_read(tmp_path):
    limits = dataclasses.replace(APP_LIMITS, rows=3, columns=5, cells=15)
    assert read_table(save(TABLE, tmp_path / "a.csv"), limits=limits).shape == (3, 5)


def test_small_files_that_unpack_to_much_are_refused(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"1,2\n" * 10**6) * 500)
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "a.xlsx")
    long = pa.DictionaryArray.from_arrays([0] * 20_000, ["x" * 100_000])
    pq.write_table(pa.table({"a": long}), tmp_path / "a.parquet", store_schema=False)
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="limit"):
            read_table(path, limits=APP_LIMITS)
    with pytest.raises(InputError, match="stray cells"):
        read_table(tmp_path / "a.xlsx")


def test_the_largest_sheet_is_read_unless_another_is_named(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        pd.DataFrame({"about": ["read me"]}).to_excel(book, sheet_name="Notes", index=False)
        TABLE.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    pd.testing.assert_frame_equal(table := read_table(path), TABLE)
    assert '"Notes"' in table.attrs["notes"][0]
    assert list(read_table(path, sheet="Notes")) == ["about"]
    with pytest.raises(InputError, match='"Notes", "Data"'):
        read_table(path, sheet="Other")


def test_json_keeps_long_ids_lists_and_late_keys(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "BLOCK_CHARACTERS", 100)
    rows = [{"id": 2**63 - 1}] * 9 + [{"user": {"age": 3}, "tags": ["a", 1]}, {"tags": []}, {"tags": "b"}]
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    table = read_table(path)
    assert table["id"][:9].tolist() == [2**63 - 1] * 9
    assert table["tags"][8:].tolist() == [None, ["a", "1"], [], ["b"]]
    assert table["user.age"].dropna().to_dict() == {9: 3}
    write_table((chunk.cells for chunk in read_chunks(path)), tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(read_table(tmp_path / "out.parquet"), table)


def test_parquet_types_are_simplified_for_the_model_and_kept_for_passing_through(tmp_path):
    noon = pd.Timestamp("2024-01-31 12:00", tz="Asia/Tokyo")
    columns = {
        "at": [noon, None],
        "day": [None, datetime.date(2024, 1, 31)],
        "price": [decimal.Decimal("1.234"), None],
        "id": [None, 2**63 - 1],
        "tags": [None, ["a", "b"]],
        "key": [b"\xff", None],
        "user": [{"age": 3}, None],
        "nothing": [None, None],
    }
    pq.write_table(pa.table(columns), path := tmp_path / "a.parquet", row_group_size=1)
    first, second = ([*row.dropna()] for _, row in read_table(path).iterrows())
    assert first == [noon.tz_localize(None), 1.234, "ff", 3]
    assert second == [pd.Timestamp("2024-01-31"), 2**63 - 1, ["a", "b"]]
    for name in ("out.csv", "out.parquet"):
        write_table((chunk.cells for chunk in read_chunks(path)), tmp_path / name)
    assert "2024-01-31 12:00:00+0900,,1.234" in (tmp_path / "out.csv").read_text("utf-8")
    back = pq.read_table(tmp_path / "out.parquet").to_pydict()
    assert all(back[name] == columns[name] for name in ("at", "day", "price", "id", "tags"))


def test_libsvm_and_libffm(tmp_path):
    (path := tmp_path / "a.libfm").write_text("+1 3:1 9:0.5\n\n-1 4:1 9:1 # why\n")
    assert read_table(path).to_dict("list") == {
        "label": [1, -1],
        "field_1": ["f3", "f4"],
        "field_2": ["f9", "f9"],
        "field_2_value": [0.5, 1],
    }
    assert next(read_chunks(path, needed=["field_1_value"])).table["field_1_value"].tolist() == [1, 1]
    path.write_text("1 0:3:1 1:7:1 1:8:1\n0 1:7:1\n")
    assert read_table(path).fillna("").to_numpy().tolist() == [[1, "f3", "f7|f8"], [0, "", "f7"]]
    path.write_text("1 3:1 9:1\n0 4:1\n")
    with pytest.raises(InputError, match="Line 2 lacks"):
        read_table(path)
