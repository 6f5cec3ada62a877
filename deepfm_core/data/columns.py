"""One column on its way from a file's batches to a typed Series."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from deepfm_core.data.cells import Evidence, tidy, to_series
from deepfm_core.data.parquet import simplify
from deepfm_core.data.spellings import matches


def _is_text(values: pa.Array) -> bool:
    return bool(pa.types.is_string(values.type) or pa.types.is_dictionary(values.type))


def _encoded(values: pa.Array) -> pa.Array:
    return values if pa.types.is_dictionary(values.type) else values.dictionary_encode()


@dataclass
class Column:
    """What the first pass learns of one column."""

    evidence: Evidence = field(default_factory=Evidence)
    lists: bool = False
    used: bool = False
    characters: int = 0

    def add(self, values: pa.Array, spare: str | None) -> None:
        values = simplify(values)
        self.lists |= pa.types.is_list(values.type)
        if spare is None or not _is_text(values):
            self.used = True
        elif not self.used:
            self.used = not matches(tidy(values).fill_null(""), spare).all()
        cells = values.flatten() if pa.types.is_list(values.type) else values
        if pa.types.is_dictionary(cells.type):
            self.characters += pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0
        if _is_text(values) and self.evidence.readings:
            self.evidence.add(tidy(_encoded(values).dictionary))

    def as_written(self, values: pa.Array) -> pd.Series:
        """The cells for passing through, with the same type in every chunk."""
        if _is_text(values):
            values = self.convert(values, "text") if self.lists else values.cast(pa.large_string())
        if values.type == pa.large_string() or pa.types.is_floating(values.type):
            return to_series(values)
        return pd.Series(values, dtype=pd.ArrowDtype(values.type))

    def convert(self, values: pa.Array, reading: str) -> pa.Array:
        values = simplify(values)
        if not _is_text(values):
            return values
        encoded = _encoded(values)
        texts = tidy(encoded.dictionary)
        if self.lists:
            single = pa.ListArray.from_arrays(np.arange(len(texts) + 1), texts, mask=texts.is_null())
            return single.take(encoded.indices)
        if reading != "text":
            return self.evidence.convert(texts, reading).take(encoded.indices)
        if texts.equals(encoded.dictionary):
            return encoded
        merged = texts.dictionary_encode()
        return pa.DictionaryArray.from_arrays(merged.indices.take(encoded.indices), merged.dictionary)


def narrow(values: pa.Array) -> pa.Array:
    """Whole numbers, and a dictionary's codes, in the fewest bytes."""
    if pa.types.is_dictionary(values.type):
        return pa.DictionaryArray.from_arrays(narrow(values.indices), values.dictionary)
    if pa.types.is_signed_integer(values.type):
        most = max(abs(end or 0) for end in pc.min_max(values).as_py().values())
        return values.cast(np.dtype(np.min_scalar_type(-min(most + 1, 2**63))).name)
    return values


def join(pieces: list[pa.Array], lean: bool = False) -> pd.Series:
    """One column's pieces as a Series; `lean` keeps repeated text as categories."""
    kind = pieces[0].type
    if pa.types.is_list(kind):
        return pd.Series([cell for piece in pieces for cell in _lists(piece)], dtype=object)
    if pa.types.is_dictionary(kind):
        if lean and sum(len(piece.dictionary) for piece in pieces) < 0.9 * sum(map(len, pieces)):
            wide = pa.dictionary(pa.int32(), pa.string())
            return to_series(pa.chunked_array([piece.cast(wide) for piece in pieces]))
        pieces = [piece.cast(pa.large_string()) for piece in pieces]
    elif pa.types.is_signed_integer(kind):
        kind = max((piece.type for piece in pieces), key=lambda kind: kind.bit_width) if lean else pa.int64()
        pieces = [piece.cast(kind) for piece in pieces]
    return to_series(pa.chunked_array(pieces))


def _lists(values: pa.Array) -> Iterator[list[Any] | None]:
    """Python lists in which equal texts are one object."""
    items = values.values
    if _is_text(items):
        encoded = _encoded(items)
        texts = [*encoded.dictionary.to_pylist(), None]
        flat = [texts[code] for code in encoded.indices.fill_null(-1).to_pylist()]
    else:
        flat = items.to_pylist()
    for (start, end), valid in zip(pairwise(values.offsets.to_pylist()), values.is_valid(), strict=True):
        yield flat[start:end] if valid.as_py() else None
