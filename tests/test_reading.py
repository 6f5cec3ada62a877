"""Text files as people save them."""

import csv
import io

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deepfm_core.data import delimited, reading, source
from deepfm_core.data.reading import read_chunks, read_table
from deepfm_core.errors import InputError

HEADER = "id,city,day,amount,y\n"
ROWS = (
    "007,Zürich,2024-01-31,1234.5,1\n008,NA,2024-02-01,-2.25,0\n009,São Paulo,2024-03-15,,0\n010,Málaga,2024-04-02,3,\n"
)
CLEAN = HEADER + ROWS
EXPECTED = pd.DataFrame(
    {
        "id": ["007", "008", "009", "010"],
        "city": ["Zürich", "NA", "São Paulo", "Málaga"],
        "day": pd.to_datetime(["2024-01-31", "2024-02-01", "2024-03-15", "2024-04-02"]),
        "amount": [1234.5, -2.25, None, 3],
        "y": pd.array([1, 0, 0, None], dtype="Int64"),
    }
)
VARIANTS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "german": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "spaces": CLEAN.replace(",", " , "),
    "spaced quotes": CLEAN.replace(",Zürich", ', "Zürich"'),
    "stripped": CLEAN.replace(",\n", ""),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "declared": "sep=;\n" + CLEAN.replace(",", ";"),
    "decomposed": CLEAN.replace("ü", "u\u0308"),
    **{name: CLEAN.encode(name) for name in ("cp1252", "utf-8-sig", "utf-16", "utf-16-le")},
}
NOTED = {
    "Sales by city": "Sales, by city\n\n" + CLEAN,
    "Exported: 2024-05-01": "Exported:,2024-05-01\nBy:,Ann\n\n" + CLEAN,
    "Who": "Who,,What,,\n" + CLEAN,
    "units": HEADER + ",,,$,-\n" + ROWS,
    "Total 1235.25": CLEAN + "Total,,,1235.25,1\n",
    "(4 rows)": CLEAN + "(4 rows)\n",
    "3 empty rows": CLEAN.replace("\n008", "\n\n  \n,,,,\n008"),
    "1 repeat of the header": CLEAN.replace("008,", HEADER + "008,"),
}


def upload(content):
    file = io.BytesIO(content.encode() if isinstance(content, str) else content)
    file.name = "upload.csv"
    return file


def chunked(content, part="table", **options):
    chunks = read_chunks(upload(content), **options)
    return pd.concat([getattr(chunk, part) for chunk in chunks], ignore_index=True)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "next_block", lambda stream: source.next_block(stream, 500))
    monkeypatch.setattr(reading, "_KEPT_BYTES", 10_000)


@pytest.mark.parametrize("name", [*VARIANTS, *NOTED])
def test_an_untidy_file_reads_as_the_clean_one(name):
    content = (VARIANTS | NOTED)[name]
    table = read_table(file := upload(content))
    pd.testing.assert_frame_equal(table, EXPECTED)
    pd.testing.assert_frame_equal(chunked(content, needed=[name.upper() for name in EXPECTED]), EXPECTED)
    assert [name in note for note in table.attrs["notes"]] == [True] * (name in NOTED)
    assert not file.closed


@pytest.mark.parametrize("title", ["", "Sales by city\n\n"])
def test_no_header(title):
    table = read_table(upload(title + ROWS))
    pd.testing.assert_frame_equal(table, EXPECTED.set_axis([f"column_{n}" for n in range(1, 6)], axis=1))


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("colour,edible\n" + "red,yes\nblue,no\n" * 9, ["colour", "edible"], 18),
        ("red,yes\nblue,no\n" * 9, ["column_1", "column_2"], 18),
        ("name,2022,2023,y\nann,5,6,1\nbob,7,8,0\n", ["name", "2022", "2023", "y"], 2),
        ("1,2,3,y\n5,6,7,1\n7,8,9,0\n", ["1", "2", "3", "y"], 2),
        ("Exported,2024-01-31\n\nplan,y\na,1\nb,0\nc,0\n", ["plan", "y"], 3),
        ("0,1,2\n5,6,1\n7,8,0\n", ["0", "1", "2"], 2),
        (",a,a,a_2\n0,1,2,3\n", ["column_1", "a", "a_3", "a_2"], 1),
        ("city\nNew York\nSan Jose\n", ["city"], 2),
        ("a  b y\n1 2  0\n3 4 1\n", ["a", "b", "y"], 2),
        ("tags,y\na|b|c,1\nb|c|d,0\n", ["tags", "y"], 2),
        ("1,5;2,5;a\n3,5;4,5;b\n", ["column_1", "column_2", "column_3"], 2),
        ("1,,\n0,5,a\n1,6,b\n", ["column_1", "column_2", "column_3"], 3),
        ("brand,n,y\nTotal,1,0\nShell,2,1\nTotal,3,0\n", ["brand", "n", "y"], 3),
        ("brand,n,y\nShell,2,1\nEsso,3,0\nAral\n", ["brand", "n", "y"], 3),
    ],
)
def test_where_the_table_is(content, names, rows):
    table = read_table(upload(content))
    assert (list(table), len(table)) == (names, rows)


@pytest.mark.parametrize(
    ("content", "option", "expected"),
    [
        ("a;y\n1.234;1\n5;0\n", {"decimal": "comma"}, 1234),
        ("a\ty\n1,234\t1\n5\t0\n", {"decimal": "comma"}, 1.234),
        ("a,y\n01/02/2024,1\n", {"date_order": "month-first"}, pd.Timestamp("2024-01-02")),
    ],
)
def test_ambiguity_is_refused_until_settled_or_unneeded(content, option, expected):
    with pytest.raises(InputError, match=f'upload.csv.*"a".*{next(iter(option))}'):
        read_table(upload(content))
    assert read_table(upload(content), **option)["a"][0] == expected
    assert list(chunked(content, needed=["Y"])) == ["y"]


def test_one_column_settles_another():
    table = read_table(upload("a;b;c;d\n1.234;0,5;01/02/2024;31/01/2024\n"))
    assert (table["a"][0], table["c"][0]) == (1234, pd.Timestamp("2024-02-01"))


def test_chunks_keep_cells_and_known_text_as_written():
    (chunk,) = read_chunks(upload("N,Plan,note\n3.0,$5, =x\n"), needed=["n", "plan"], text=["plan"])
    assert chunk.table.to_dict("records") == [{"N": 3, "Plan": "$5"}]
    assert chunk.cells.to_numpy().tolist() == [["3.0", "$5", " =x"]]


@pytest.mark.usefixtures("small_blocks")
def test_the_last_row_decides_for_the_first():
    content = "a,b,c,d\n" + '1.234,01/02/2024,12,"x\ny"\n' * 400 + '"0,5",13/02/2024,007,é\n'
    for table in (chunked(content), read_table(upload(content))):
        assert table[:-1].drop_duplicates().to_numpy().tolist() == [[1234, pd.Timestamp("2024-02-01"), "12", "x\ny"]]
        assert len(table) == 401


def test_short_lines_under_a_wide_header_are_filled_in_piece_by_piece(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 200)
    table = read_table(upload("a,b,c,d,e,f,g\n" + "".join(f'{n},"x\ny"\n' for n in range(50))))
    assert table[["a", "b"]].to_numpy().tolist() == [[n, "x\ny"] for n in range(50)]


def test_an_accent_far_down_decides_the_encoding():
    content = "city,y\n" + "Paris,1\n" * 80_000 + "Zürich,0\nSão Paulo,1\nMálaga,0\n"
    assert read_table(upload(content.encode("cp1252")))["city"].iloc[-2] == "São Paulo"


@pytest.mark.usefixtures("small_blocks")
def test_a_large_table_is_lean_and_otherwise_the_same(monkeypatch):
    content = "n,kind,gap\n" + "".join(f"{n}, {'abc'[n // 100]},{n % 2 or ''}\n" for n in range(300))
    plain = read_table(upload(content))
    monkeypatch.setattr(reading, "LARGE", 100)
    lean = read_table(upload(content))
    assert [*map(str, lean.dtypes)] == ["int16", "category", "Int8"]
    pd.testing.assert_frame_equal(lean.astype(plain.dtypes), plain)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        (CLEAN + "011,Paris,Texas,2024-01-01,1,0\n", "Line 6 has 6 cells"),
        pytest.param(ROWS * 30 + "011,Paris,Texas,2024-01-01,1,0\n", "Line 121 has 6", id="no header"),
        (CLEAN.replace("NA", '"NA'), "Line 3 opens a quote"),
        (CLEAN.replace("NA", '"NA').replace("Málaga", '"Málaga"'), "Line 3 opens a quote"),
        (CLEAN + '011,Paris,2024-01-01,1,"0\n', "Line 6 opens a quote"),
        (bytes(range(256)) * 9, "not a table|encoding"),
    ],
)
def test_a_broken_file_names_its_cause(content, cause):
    with pytest.raises(InputError, match=f"upload.csv: .*({cause})"):
        read_table(upload(content))


def test_paths_and_options_that_cannot_work(tmp_path):
    for path, cause in ((tmp_path / "no.csv", "no such file"), (tmp_path, "directory|denied")):
        with pytest.raises(InputError, match=cause):
            read_table(path)
    for options in ({"encoding": "klingon"}, {"encoding": "ascii"}, {"decimal": "."}, {"sep": ","}):
        with pytest.raises(InputError, match=next(iter(options))):
            read_table(upload(CLEAN), **options)


words = st.text('ab,;|\t"\n é漢', max_size=6).map("w{}w".format)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.lists(st.tuples(words, st.integers(-(2**63), 2**63 - 1), st.floats(-1e9, 1e9)), min_size=1),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_the_csv_module_writes_is_read_back(rows, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("word", "id", "x"), *rows])
    table = read_table(upload(text.getvalue()), decimal="point")
    assert list(table.itertuples(index=False, name=None)) == rows


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.binary(max_size=40) | st.text('a1,;:"\n {}[]', max_size=30))
def test_any_content_gives_a_table_or_a_message(content):
    try:
        outcome = len(read_table(upload(content)))
    except InputError as error:
        outcome = str(error).startswith("upload.csv: ")
    assert outcome
