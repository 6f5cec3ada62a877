"""One spelling per value, whatever format it came in: 3, 3.0 and " 3" are all the key "3"."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from deepfm_core.data.cells import tidy

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Bools = NDArray[np.bool_]

_LISTS = (list, tuple, set, np.ndarray)
_JOIN = "\x1f"  # Joins the items of a list cell; no one types it.


@dataclass(frozen=True)
class Keyed:
    """A column as its distinct keys and, per row, the key's position, or -1 where the cell is empty."""

    keys: pa.Array
    codes: Ints

    def counts(self, weights: Floats | None = None) -> Floats:
        """Rows, or total weight, per key."""
        return np.bincount(self.codes + 1, weights, len(self.keys) + 1)[1:].astype(np.float64)

    def per_row(self, per_key: NDArray[Any], empty: object) -> NDArray[Any]:
        """Spread something known for each key over the rows."""
        return np.append(per_key, np.array([empty], per_key.dtype))[self.codes]


def keyed(column: "pd.Series[Any]") -> Keyed:
    """Work is done per distinct value, so long columns cost one pass."""
    if column.dtype == object:
        column = column.map(_cell_text, na_action="ignore")
    codes, distinct = _factorize(column)
    keys = _spell(distinct)
    if isinstance(distinct.dtype, pd.StringDtype) and keys.equals(_one_array(distinct).cast(pa.string())):
        return Keyed(keys, codes.astype(np.int32))  # Most text is already spelled as its key.
    merged = pc.dictionary_encode(keys)
    position = np.append(merged.indices.fill_null(-1).to_numpy(), -1).astype(np.int32)
    return Keyed(merged.dictionary, position[codes])


def key_of(value: object) -> str:
    """The key of one value; empty if it is missing."""
    return "".join(keyed(pd.Series([value], dtype=object)).keys.to_pylist())


def split_tags(cells: Keyed, separator: str) -> tuple[Keyed, Ints]:
    """The tags of every distinct cell, end to end, and the cell that each came from."""
    text = pc.replace_substring(cells.keys, _JOIN, separator or _JOIN)
    # A list that went through a CSV file looks like ['a', 'b'], or {a,b} from a database.
    bracketed = pc.match_substring_regex(text, r"^(\[.*\]|\{[^:]*\})$")
    bare = pc.replace_substring_regex(text, r"""^[\[{]['"]?|['"]?[\]}]$""", "")
    bare = pc.replace_substring_regex(bare, r"""['"]\s*,?\s*['"]|\s*,\s*""", separator or _JOIN)
    lists = pc.split_pattern(pc.if_else(bracketed, bare, text), separator or _JOIN)
    tags = keyed(pd.Series(pc.list_flatten(lists), dtype="str"))
    present = tags.codes >= 0
    return Keyed(tags.keys, tags.codes[present]), pc.list_parent_indices(lists).to_numpy()[present]


def holds_lists(column: "pd.Series[Any]") -> bool:
    if isinstance(column.dtype, pd.ArrowDtype):
        return column.dtype.type is list
    return column.dtype == object and any(isinstance(cell, _LISTS) for cell in column.dropna().head(100))


def _factorize(column: "pd.Series[Any]") -> tuple[Ints, Any]:
    if isinstance(column.dtype, pd.ArrowDtype) and holds_lists(column):
        column = pd.Series(column.tolist(), dtype=object).map(_cell_text, na_action="ignore")
    codes, distinct = pd.factorize(column)
    if isinstance(distinct, pd.CategoricalIndex):
        distinct = distinct.astype(distinct.categories.dtype)
    return codes, distinct


def _cell_text(cell: object) -> str:
    if isinstance(cell, _LISTS):
        return _JOIN.join(str(item) for item in cell if item is not None)
    return str(cell)


def _spell(distinct: Any) -> pa.Array:
    """Keys for distinct values; null for blank ones."""
    if distinct.dtype.kind in "iu":
        return _one_array(distinct).cast(pa.string())
    if distinct.dtype.kind == "f":
        numbers = _one_array(distinct)
        whole = pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), 2.0**63))
        as_whole = pc.if_else(whole, numbers, None).cast(pa.int64(), safe=False).cast(pa.string())
        return pc.coalesce(as_whole, numbers.cast(pa.string()))
    text = tidy(_one_array(distinct.astype("str")).cast(pa.string()))
    if pc.any(pc.ends_with(text, "0")).as_py():
        text = pc.replace_substring_regex(text, r"^(-?\d+)\.0+$|^(\d{4}-\d\d-\d\d) 00:00:00$", r"\1\2")
    lower = pc.ascii_lower(text)
    return pc.if_else(pc.is_in(lower, pa.array(["true", "false"])), lower, text)


def _one_array(values: Any) -> pa.Array:
    array = pa.array(values)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
