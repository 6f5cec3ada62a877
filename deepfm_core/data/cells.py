"""Decides whether a column of text holds numbers, dates or truth values, and converts it.

A column is read in one way throughout. Each distinct value rules out the readings that it does not fit.
"""

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from deepfm_core.data.spellings import NO_TEXT, matches, numbered_times, plain_numbers, times, units
from deepfm_core.errors import InputError

DECIMALS = ("point", "comma")
DATE_ORDERS = ("day-first", "month-first")
# Missing among numbers or dates; among words, each of these is a value.
MARKERS = (
    r"(?i:|n/?a|n\.a\.|<na>|-?nan|nat|null|\(null\)|none|nil|missing|\\n|[?.–—]|-+"
    r"|#(?:n/a|nv|div/0!|value!|ref!|num!|name\?|null!))"
)
CLOCK = r"(?:[01]?\d|2[0-3]):[0-5]\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?"
_EXACT = 2.0**53  # From here on, a float cannot hold every whole number.
_GLANCE = 64
_TRIPLES = r"\d{3}(?:,\d{3})*"


def tidy(texts: pa.Array) -> pa.Array:
    """Text without stray spaces, with one spelling of each accent, and null where empty."""
    foreign = pc.invert(pc.string_is_ascii(texts)).fill_null(False)
    if foreign.true_count:
        spaces = str.maketrans("\xa0\u202f\u2009", "   ", "\ufeff\u200b")
        mended = [
            unicodedata.normalize("NFC", text).translate(spaces).strip() for text in texts.filter(foreign).to_pylist()
        ]
        texts = pc.replace_with_mask(texts, foreign, pa.array(mended, pa.string()))
    texts = pc.ascii_trim(texts, " \t\r\n\0")
    return pc.if_else(pc.equal(texts, ""), NO_TEXT, texts)


@dataclass
class Evidence:
    """What the values seen so far say about one column."""

    readings: list[str] = field(default_factory=lambda: ["truth", *DECIMALS, *DATE_ORDERS])
    filled: bool = False
    doubt: str | None = None  # A value that two of the readings take differently.
    fractional: set[str] = field(default_factory=set)  # Readings that meet more than whole numbers.
    oversized: bool = False  # A whole number too long for 64 bits.
    units: set[str] = field(default_factory=set)
    lists: set[int] | None = field(default_factory=set)  # Lengths seen, while every value is like 114,100,103.
    pointless: bool = False  # Some value has no point in it.

    def add(self, texts: pa.Array) -> None:
        """Take in more of the column's values, tidied."""
        texts = texts.drop_null()
        for some in (texts[:_GLANCE], texts[_GLANCE:]):  # Most readings fail within the first few.
            if self.readings and len(some):
                self._weigh(some)

    def _weigh(self, texts: pa.Array) -> None:
        plain = matches(texts, r"-?(?:0|[1-9]\d*)(?:\.\d+)?")
        odd = texts.filter(~plain)
        if len(odd):
            plain[~plain] = ~matches(odd, MARKERS)
            texts, odd = texts.filter(plain), odd.filter(~matches(odd, MARKERS))
        if not len(texts):
            return
        self.filled = True
        if self.lists is not None:
            triples = matches(texts[:_GLANCE], _TRIPLES).all() and matches(texts, _TRIPLES).all()
            self.lists = self.lists | set(pc.unique(pc.utf8_length(texts)).to_pylist()) if triples else None
        self.pointless = self.pointless or bool(pc.match_substring(texts, ".").false_count)
        results: dict[str, NDArray[Any]] = {}
        values: NDArray[Any]
        for reading in self.readings:
            if reading == "truth":
                values = matches(texts, "(?i:true|false)")
                fits = bool(values.all())
            elif reading in DATE_ORDERS:
                values = times(texts, reading)
                fits = not np.isnat(values).any()
            else:
                numbers = texts if reading == "point" and not len(odd) else plain_numbers(texts, reading)
                values = _floats(numbers)
                fits = not numbers.null_count and not matches(odd, r"\+?0\d[\d ]*").any()  # 007 is a code.
                if fits:
                    self._measure(reading, numbers, values)
            if fits:
                results[reading] = values
        self.readings = list(results)
        if len(odd) and results.keys() & set(DECIMALS):
            self.units |= units(odd)
            if len(self.units) > 1:
                self.readings = []
        if len(results) == 2 and self.doubt is None:
            differ = np.flatnonzero(np.not_equal(*results.values()))
            self.doubt = texts[differ[0]].as_py() if len(differ) else None

    def _measure(self, reading: str, numbers: pa.Array, values: NDArray[np.float64]) -> None:
        long = numbers.filter(np.abs(values) >= _EXACT)
        if (values != np.floor(values)).any() or not matches(long, r"-?\d+(?:\.0*)?").all():
            self.fractional.add(reading)
        elif len(long):
            try:
                _digits(long)
            except pa.ArrowInvalid:
                self.oversized = True

    def proven(self) -> str | None:
        """The one reading left, if the values have ruled out its rival."""
        return self.readings[0] if len(self.readings) == 1 else None

    def settle(self, name: object, *hints: Collection[str | None]) -> str:
        """How to read the column. Of two possible readings, the first hint to name just one decides."""
        # Amounts that span thousands and millions do not all begin with three digits: those are lists of codes.
        if not (self.filled and self.readings) or len(self.lists or ()) > 2:
            return "text"
        chosen = self.readings[0]
        if self.doubt is not None and len(self.readings) == 2:
            dollars = ["point"] if self.units & {"$", "£", "US$", "USD", "GBP"} else []
            named = (set(self.readings) & set(hint) for hint in (*hints, dollars))
            chosen = next((one.pop() for one in named if len(one) == 1), "")
        if not chosen:
            meanings = (
                "a decimal or a number with a thousands mark. Set decimal to point or comma"
                if "point" in self.readings
                else "a date with the day or the month first. Set date_order to day-first or month-first"
            )
            raise InputError(f'In column "{name}", "{self.doubt}" could be {meanings} when reading the file.')
        return "text" if self.oversized and chosen not in self.fractional else chosen

    def usual(self) -> list[str]:
        """The hint of last resort: if every value has a point, as in 1.234 and 5.000, it is a decimal point."""
        return [] if self.pointless else ["point"]

    def convert(self, texts: pa.Array, reading: str) -> pa.Array:
        """Tidied values as what `settle` found them to be; null where missing."""
        if reading == "text":
            return texts
        if reading in DATE_ORDERS:
            return pa.array(times(texts, reading), from_pandas=True)
        if reading == "truth":
            return pc.if_else(matches(texts, "(?i:true|false)"), matches(texts, "(?i:true)"), None)
        if reading == "point" and reading in self.fractional:
            try:
                return texts.cast(pa.float64())
            except pa.ArrowInvalid:
                pass  # Markers, units or thousands marks: take the long way.
        numbers = plain_numbers(texts.fill_null("0"), reading)
        numbers = pc.if_else(texts.is_valid(), numbers, NO_TEXT)
        values = numbers.cast(pa.float64())
        if reading in self.fractional:
            return values
        long = pc.greater_equal(pc.abs(values), _EXACT)
        short = pc.if_else(long, None, values).cast(pa.int64())
        return pc.if_else(long, _digits(pc.if_else(long, numbers, NO_TEXT)), short)


def _floats(numbers: pa.Array) -> NDArray[np.float64]:
    return np.asarray(numbers.cast(pa.float64()))


def _digits(numbers: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(numbers, r"\.0*$", "").cast(pa.int64())


def to_series(values: pa.Array | pa.ChunkedArray) -> pd.Series:
    """Arrow to pandas, keeping whole numbers and truth values exact beside missing cells."""
    if values.null_count and (pa.types.is_integer(values.type) or pa.types.is_boolean(values.type)):
        name = str(values.type).replace("bool", "boolean").replace("uint", "UInt").replace("int", "Int")
        return pd.Series(values.to_pandas(types_mapper=lambda _: pd.api.types.pandas_dtype(name)))
    return pd.Series(values.to_pandas())


def _distinct(column: pd.Series) -> tuple[pa.Array, pa.Array]:
    """A column's distinct values as tidy text, and each row's place among them."""
    try:
        codes, values = pd.factorize(column)
    except TypeError:  # Lists cannot be hashed.
        codes, values = pd.factorize(column.astype("str"))
    texts = pa.chunked_array(pa.table({"": pd.Series(np.asarray(values), dtype="str")})[0])
    return tidy(texts.cast(pa.string()).combine_chunks()), pa.array(codes, mask=codes < 0)


def _like(column: pd.Series, values: pa.Array) -> pd.Series:
    return pd.Series(to_series(values).array, index=column.index, name=column.name)


def interpret(column: pd.Series) -> pd.Series:
    """Text as numbers, dates or truth values if all its cells are such, markers of missing aside."""
    if column.dtype.kind not in "OU":
        return column
    evidence = Evidence()
    for part in (column.iloc[:_GLANCE], column):
        texts, places = _distinct(part)
        evidence.add(texts)
        if not evidence.readings:
            return column
    reading = evidence.settle(column.name, evidence.usual())
    if reading == "text":
        return column
    return _like(column, evidence.convert(texts, reading).take(places))


def parse_numbers(column: pd.Series) -> NDArray[np.float64]:
    """Any column as floats, NaN where missing or unreadable. 1,234 has a thousands mark unless the
    column's other values show a decimal comma."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind in "biuf":
        if column.dtype.kind == "f" and str(column.dtype).lower().startswith(("float32", "float[")):
            narrow = pa.array(column.to_numpy(np.float32, na_value=np.nan)).dictionary_encode()
            return np.array(narrow.dictionary.cast(pa.string()).cast(pa.float64()).take(narrow.indices))
        return np.asarray(column.to_numpy(np.float64, na_value=np.nan))
    texts, places = _distinct(column)
    numbers = plain_numbers(texts, "point")
    if numbers.null_count:
        numbers = min(numbers, plain_numbers(texts, "comma"), key=lambda found: found.null_count)
    return np.array(numbers.cast(pa.float64()).take(places))


def parse_times(column: pd.Series) -> pd.Series:
    """Any column as the wall-clock times written, NaT where missing or unreadable.

    A column of numbers may hold spreadsheet day numbers, 20240131, or Unix seconds or milliseconds.
    """
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return pd.Series(column.dt.tz_localize(None))
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "M":
        return column
    if column.dtype.kind in "iuf":
        return pd.Series(numbered_times(parse_numbers(column)), index=column.index, name=column.name)
    texts, places = _distinct(column)
    texts = pc.replace_substring_regex(texts, f"^{CLOCK}$", r"1970-01-01 \0")  # A bare time of day.
    options = {order: times(texts, order) for order in DATE_ORDERS}
    order = min(options, key=lambda order: np.isnat(options[order]).sum())
    evidence = Evidence()
    evidence.add(texts.filter(~np.isnat(options[order])))
    evidence.settle(column.name)  # Refuses dates that read both ways.
    return _like(column, pa.array(options[order], from_pandas=True).take(places))
