"""Reads the formats in which each row names its own cells: JSON, and libsvm, libfm and libffm."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepfm_core.data.source import BLOCK_CHARACTERS, BLOCK_ROWS, Source, next_block, unique_names
from deepfm_core.data.spellings import matches
from deepfm_core.errors import InputError

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_ENTRIES = rf"{_NUMBER}(?:(?:[ \t]+\d+:{_NUMBER})+|(?:[ \t]+\d{{1,4}}:\d+:{_NUMBER})+)"
_REMARK = re.compile(r"\s*(//|#|```)")


def unmistakable(number: str) -> str:
    """A number that the file holds as a number, in text that cannot be read as 1.234 thousands."""
    return number + "0" if number[-4:-3] == "." and number[-3:].isdigit() else number


def _lines(head: str) -> list[str]:
    return [line.strip() for line in head.split("\n", 20)[:20] if line.strip() and not _REMARK.match(line)]


def is_json(head: str) -> bool:
    return bool(re.match(r'\[?\s*\{\s*["}]', "".join(_lines(head))))


def is_libsvm(head: str) -> bool:
    lines = [line.partition("#")[0].strip() for line in _lines(head)]
    return bool(matches(pa.array(lines[:1], pa.string()), _ENTRIES).any())


def read_json(source: Source, head: str) -> Iterator[pa.RecordBatch]:
    """Objects, one after another or in one array. Nested keys are joined with dots; lists stay lists."""
    # Numbers stay text, so that none is rounded before its whole column has been seen.
    decoder = json.JSONDecoder(parse_float=unmistakable, parse_int=str, parse_constant=str, strict=False)
    between = re.compile(r"(?:[\s,\[\]\ufeff]+|(?://|#|```).*\n?)*")
    stream, text, line = source.text(), "", 1
    while True:
        more = stream.read(BLOCK_CHARACTERS // 2)
        text, at = text + more, 0
        records: list[dict[str, Any]] = []
        while (at := between.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            try:
                record, end = decoder.raw_decode(text, at)
            except (json.JSONDecodeError, RecursionError):
                record = None
            if not isinstance(record, dict):
                if more and len(text) - at < BLOCK_CHARACTERS:
                    break  # The block may have ended within the record.
                line += text.count("\n", 0, at)
                raise InputError(f"Line {line:,} is not a JSON object. Give one object for each row.")
            if (
                not at
                and line == 1
                and record
                and all(isinstance(cell, dict) and "0" in cell for cell in record.values())
            ):
                raise InputError(
                    'This JSON is laid out by column. Give one object for each row, as to_json(orient="records") does.'
                )
            records.append(_flatten(record))
            at = end
        line, text = line + text.count("\n", 0, at), text[at:]
        keys = dict.fromkeys(key for record in records for key in record)
        source.enforce(columns=len(keys))
        names = unique_names(key.strip() for key in keys)
        step = min(BLOCK_ROWS, 4_000_000 // max(len(keys), 1) + 1)
        for start in range(0, len(records), step):
            some = records[start : start + step]
            yield pa.record_batch([_column([row.get(key) for row in some]) for key in keys], names=names)
        if not more:
            return


def _flatten(record: dict[str, Any]) -> dict[str, Any]:
    if dict not in map(type, record.values()):
        return record
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner}": cell for inner, cell in _flatten(value).items()}
        else:
            flat[key] = value
    return flat


def _column(cells: list[Any]) -> pa.Array:
    def text(cell: Any) -> Any:
        return cell if cell is None or isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)

    kinds = set(map(type, cells))
    if list in kinds:
        lists = [cell if cell is None or isinstance(cell, list) else [cell] for cell in cells]
        return pa.array([cell and [*map(text, cell)] for cell in lists], pa.list_(pa.string()))
    return pa.array([*map(text, cells)] if bool in kinds else cells, pa.string())


def read_libsvm(source: Source, head: str) -> Iterator[pa.RecordBatch]:
    """Each field gives two columns: its feature, as text such as f17, and that feature's value.

    A libffm entry names its field; otherwise an entry's place on the line does.
    """
    first = _lines(head)[0].partition("#")[0].split()
    parts, width = first[1].count(":") + 1, len(first) - 1
    source.decimal = "point"
    stream, above = source.text(), 0
    while text := next_block(stream):
        lines = pc.split_pattern(pa.array([text.removesuffix("\n")]), "\n").flatten()
        lines = pc.ascii_trim_whitespace(pc.replace_substring_regex(lines, "#.*", ""))
        words = pc.ascii_split_whitespace(lines)
        counts = np.asarray(pc.list_value_length(words)) - 1
        used = np.asarray(pc.not_equal(lines, ""))
        fit = matches(lines, _ENTRIES) & (np.asarray(pc.count_substring(lines, ":")) == counts * (parts - 1))
        wrong = used & ~(fit & ((counts == width) | (parts == 3)))
        if wrong.any():
            raise InputError(
                f"Line {above + int(wrong.argmax()) + 1:,} lacks a label or one entry for each field, "
                f"of which the first line has {width}. Give sparse data as libffm or CSV."
            )
        above += len(lines)
        words = words.filter(used)
        entries = pc.list_slice(words, 1)
        rows = np.asarray(pc.list_parent_indices(entries))
        pieces = pc.split_pattern(entries.flatten(), ":")
        features = pc.binary_join_element_wise("f", pc.list_element(pieces, parts - 2), "")
        values = pc.list_element(pieces, parts - 1)
        fields = np.arange(len(rows)) % width + 1
        if parts == 3:
            fields = np.asarray(pc.list_element(pieces, 0).cast(pa.int64()))
        columns = {"label": pc.list_element(words, 0)}
        present = np.unique(fields)
        source.enforce(columns=len(present), cells=len(present) * len(words))
        for field in present:
            mine = np.flatnonzero(fields == field)
            starts = np.searchsorted(rows[mine], np.arange(len(words) + 1)).astype(np.int32)
            firsts = pa.array(starts[:-1], mask=np.diff(starts) == 0)
            tags = pa.ListArray.from_arrays(starts, features.take(mine))
            columns[f"field_{field}"] = pc.binary_join(tags, "|")
            columns[f"field_{field}_value"] = values.take(mine).take(firsts)
            source.spare[f"field_{field}_value"] = r"1(?:\.0*)?|"
        yield pa.record_batch(columns)
