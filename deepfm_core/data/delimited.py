"""Reads CSV and its relatives in blocks of text cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from deepfm_core.data.formats import SEPARATORS
from deepfm_core.data.layout import columns_of, data_rows, find_layout
from deepfm_core.data.source import BLOCK_CHARACTERS, Source, next_block
from deepfm_core.errors import InputError

csv.field_size_limit(max(csv.field_size_limit(), BLOCK_CHARACTERS))


def read_delimited(source: Source, head: str) -> Iterator[pa.RecordBatch]:
    """`head` is the start of the decoded file."""
    declared = re.match(r'"?sep=([^\w"\n])', head)  # Excel's way to name the separator.
    separator = SEPARATORS.get(source.format.separator or "") or (declared[1] if declared else _sniff(head))
    if separator == ",":
        source.decimal = "point"
    elif separator == ";":
        source.decimal = "either"
    above = 1 if declared else 0
    reader = _reader(islice(io.StringIO(head), above, None), separator)
    rows, ends = [], [above]
    for row in islice(reader, 5_000):
        rows.append(row)
        ends.append(above + reader.line_num)
    layout = find_layout(rows, source)
    source.enforce(cells=0.9 * source.lines * len(layout.header))
    blocks = _blocks(source, separator, ends[layout.start], len(layout.header))
    return data_rows(blocks, layout, source)


def _reader(lines: Iterator[str], separator: str, strict: bool = False) -> Any:
    if separator == " ":
        lines = (line.strip(" \n") + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _sniff(head: str) -> str:
    """The separator that splits the most lines alike and leaves the fewest other separators in cells."""
    lines = [line for line in islice(io.StringIO(head[:200_000]), 300) if line.strip()]
    scores: dict[str, float] = {}
    for separator in SEPARATORS.values():
        rows = list(_reader(iter(lines), separator)) or [[]]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        alike = max(widths.values(), default=0) / len(rows)
        if separator == " ":
            if alike > 0.95 and not scores:
                return separator
        elif widths.total() > len(rows) / 3 or (widths and len(rows[0]) > 1):
            cells = [cell for row in rows for cell in row]
            others = re.compile("[" + ",;\t|".replace(separator, "") + "]")
            clean = sum(not others.search(re.sub(r"^[^,]*\d,\d[^,]*$", "", cell)) for cell in cells)
            fit = (alike + widths.total() / len(rows)) * (0.1 + clean / len(cells))
            scores[separator] = fit * (3 if len(rows[0]) > 1 else 1)
    return max(scores, key=lambda separator: scores[separator], default=",")


def _blocks(source: Source, separator: str, line: int, width: int) -> Iterator[list[pa.Array]]:
    stream = source.text()
    for _ in range(line):
        stream.readline()
    for text, more in _texts(stream, width):
        text = text.removesuffix("\n")
        count = text.count("\n") + 1
        columns = _parse_regular(text, count, separator, width)
        if columns is None:
            lines = [*io.StringIO(text + "\n")]
            columns = columns_of(list(_parse_any(lines, more, line, separator, width)), width)
            count = len(lines)
        line += count
        yield columns


def _texts(stream: TextIO, width: int) -> Iterator[tuple[str, Iterator[str]]]:
    """Blocks of lines, each with the lines that follow it."""
    while text := next_block(stream):
        if text.count("\n") * width <= BLOCK_CHARACTERS:
            yield text, stream
            continue
        lines = io.StringIO(text)  # Short lines under a wide header, which grow as they are filled in.
        while text := "".join(islice(lines, BLOCK_CHARACTERS // 4 // width)):
            yield text, chain(lines, stream)


def _parse_regular(text: str, count: int, separator: str, width: int) -> list[pa.Array] | None:
    """Arrow's fast parser, for a block in which every line is a row; otherwise None."""
    quoted = '"' in text
    if separator == " " or (quoted and (f'{separator} "' in text or text.rpartition("\n")[2].count('"') % 2)):
        return None

    def parse(data: bytes | pa.Buffer) -> pa.Table:
        names = [str(place) for place in range(width)]
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )

    table = None
    with suppress(pa.ArrowInvalid):
        table = parse((text + "\n").encode())
    if table is None and not quoted:  # Perhaps the empty cells at the end of each line were stripped.
        with suppress(pa.ArrowInvalid):
            lines = pc.split_pattern(pa.array([text]), "\n").flatten()
            short = pc.subtract(width - 1, pc.count_substring(lines, separator))
            lines = pc.binary_join_element_wise(lines, pc.binary_repeat(separator, short), "\n", "")
            table = parse(pc.binary_join(pa.ListArray.from_arrays([0, count], lines), "")[0].as_buffer())
    if table is None or len(table) != count:
        return None
    return [column.combine_chunks() for column in table.columns]


def _parse_any(lines: list[str], more: Iterator[str], above: int, separator: str, width: int) -> Iterator[list[str]]:
    """The rows that start in `lines`. A quoted cell may run on into `more`, whose lines join `lines`."""

    def run_on() -> Iterator[str]:
        for line in more:
            lines.append(line)
            yield line

    reader, done = _reader(chain(lines, run_on()), separator), 0
    while done < len(lines):
        try:
            row = next(reader)
            if reader.line_num > done + 1 or (row and row[-1].endswith("\n")):
                # A stray quote mark would swallow the rows after it.
                list(_reader(iter(lines[done : reader.line_num]), separator, strict=True))
        except csv.Error:
            raise InputError(
                f"Line {above + done + 1:,} opens a quote mark that is not properly closed. "
                "Remove it, or save the table again from the program that made it."
            ) from None
        if len(row) > width and "".join(row[width:]).strip():
            raise InputError(
                f"Line {above + done + 1:,} has {len(row)} cells, but the table has {width} columns. "
                f"Name every column and quote the cells that hold {separator!r}, or set separator."
            )
        done = reader.line_num
        yield row
