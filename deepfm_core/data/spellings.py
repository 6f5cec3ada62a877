"""The ways in which people write a number or a date. Arrow text in, null or NaT where it is neither."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

NO_TEXT = pa.scalar(None, pa.string())

_CURRENCY = r"(?:US|[RAC])?\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|SEK|NOK|DKK|PLN|kr\.?|zł"
_MEASURE = r"kg|lbs?|km|cm|mm|ml|kWh|°[CF]| (?:m|g|l|s|h|ms|min|mi|ft)"
_UNIT = f"{_CURRENCY}|{_MEASURE}"

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {
    spelling: number
    for number, name in enumerate(_MONTHS, 1)
    for spelling in (name, name[:3], name[:4], str(number), f"{number:02}")
}
_CLOCK = (
    r"(?:(?:t|,? +(?:at )?)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<part>\d+))?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt|[a-z]{1,3}[sd]t|cet)? ?(?:[+-]\d\d(?::?\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY, _NAME = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<month>[a-z]{3,9})\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DATES = (
    r"(?P<year>\d{4})[-/.年] ?(?P<month>\d\d?)[-/.月] ?(?P<day>\d\d?)日?",
    r"(?P<first>\d\d?)/(?P<middle>\d\d?)/" + _YEAR,
    r"(?P<first>\d\d?)-(?P<middle>\d\d?)-(?P<year>\d{4})",
    r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",  # Nobody puts the month first with dots.
    r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",
    f"{_WEEKDAY}{_DAY}[-/ ]?{_NAME},?[-/ ]?{_YEAR}",
    f"{_WEEKDAY}{_NAME}[- ]{_DAY},?[- ]{_YEAR}",
    _NAME + r"[- ](?P<year>(?:19|20)\d\d)",
    r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
)


def matches(texts: pa.Array, pattern: str) -> NDArray[np.bool_]:
    """Which texts match the whole pattern."""
    found = pc.match_substring_regex(texts, f"^(?:{pattern})$").fill_null(False)
    return np.asarray(found)


def plain_numbers(texts: pa.Array, decimal: str) -> pa.Array:
    """Numbers respelled as -1234.5, still as text so that no digit is lost. 12% becomes 12e-2."""
    mark, group = (r"\.", ",") if decimal == "point" else (",", r"\.")
    if matches(texts, r"-?\d+(?:\.\d+)?" if decimal == "point" else r"-?\d+").all():
        return texts
    texts = pc.replace_substring(texts, "−", "-")
    wide = matches(texts, "[０-９．，－]+")
    if wide.any():
        texts = pc.if_else(wide, pc.utf8_normalize(texts, "NFKC"), texts)
    grouped = rf"[1-9]\d{{0,2}}(?:(?:{group}\d\d)*(?:{group}\d{{3}})+|(?:[ '’]\d{{3}})+)"
    digits = rf"(?:(?:\d+|{grouped})(?:{mark}\d*)?|{mark}\d+)"
    amount = rf"(?:(?:{_CURRENCY}) ?)?{digits}(?: ?(?:{_UNIT}|%))?"
    # An exponent needs a mark, a sign or a short form: 25e88307 and 1234e567 are hexadecimal IDs.
    power = rf"(?:\d*{mark}\d+[eE][+-]?|\d+[eE][+-]|\d[eE])\d{{1,3}}"
    bare = matches(texts, rf"[+-]?(?:{power}|(?i:inf|infinity))")
    dressed = matches(texts, rf"[+-]?{amount}|\({amount}\)|(?:{_CURRENCY}) ?-{digits}")
    plain = pc.replace_substring_regex(texts, rf"{_UNIT}|[ '’)+{group}]", "")
    for old, new in (("(", "-"), ("%", "e-2")):
        plain = pc.replace_substring(plain, old, new)
    return pc.replace_substring(pc.if_else(dressed, plain, pc.if_else(bare, texts, NO_TEXT)), ",", ".")


def units(numbers: pa.Array) -> set[str]:
    """The currencies and measures written beside these numbers."""
    found = pc.extract_regex(numbers, f"(?P<unit>{_UNIT})").drop_null().field("unit")
    return {unit.strip() for unit in pc.unique(found).to_pylist()}


def times(texts: pa.Array, date_order: str) -> NDArray[np.datetime64]:
    """Wall-clock times as written, in microseconds: a time zone is ignored."""
    if matches(texts, r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d:\d\d(?:\.\d{1,6})?Z?)?").all():
        try:
            return np.asarray(pc.utf8_rtrim(texts, "Z").cast(pa.timestamp("us")))
        except pa.ArrowInvalid:
            pass  # A day that does not exist: find out which below.
    result = np.full(len(texts), "NaT", dtype="datetime64[us]")
    texts = pc.ascii_lower(texts)
    for date in _DATES:
        hit = matches(texts, date + _CLOCK)
        if hit.any():
            found = pc.extract_regex(texts.filter(hit), f"^{date}{_CLOCK}$")
            parts = {field.name: found.field(field.name) for field in found.type}
            if "first" in parts:
                step = 1 if date_order == "day-first" else -1
                parts["day"], parts["month"] = (parts["first"], parts["middle"])[::step]
            result[hit] = _assemble(parts)
    return result


def numbered_times(numbers: NDArray[np.float64]) -> NDArray[np.datetime64]:
    """Times that were stored as numbers. For the years 1973 to 2099, each way has a range of its own."""
    ranges = [(low <= numbers) & (numbers < high) for low, high in ((1e4, 8e4), (1e8, 5e9), (1e11, 5e12))]
    seconds = np.select(ranges, [np.round((numbers - 25_569) * 86_400), numbers, numbers / 1e3], np.nan)
    result = np.round(seconds * 1e6).astype("datetime64[us]")
    compact = (numbers > 19e6) & (numbers < 21e6)
    digits = pa.array(numbers[compact].astype(np.int64)).cast(pa.string())
    result[compact] = times(pc.replace_substring_regex(digits, r"(....)(..)(..)", r"\1-\2-\3"), "")
    return result


def _assemble(parts: dict[str, pa.Array]) -> NDArray[Any]:
    def whole(digits: pa.Array) -> NDArray[np.int64]:
        return np.asarray(pc.utf8_lpad(digits, 1, "0").cast(pa.int64()))

    year, hour, minute, second = (whole(parts[name]) for name in ("year", "hour", "minute", "second"))
    year = np.where(year < 40, year + 2000, np.where(year < 100, year + 1900, year))
    known = pc.index_in(parts["month"], pa.array(_MONTH_NUMBERS)).fill_null(-1)
    month = np.array([*_MONTH_NUMBERS.values(), 0])[np.asarray(known)]
    day = whole(parts["day"]) if "day" in parts else np.ones_like(month)
    start = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    date = start + (day - 1).astype("timedelta64[D]")
    valid = (month > 0) & (date.astype("datetime64[M]") == start) & (hour < 24) & (minute < 60)
    hour = np.where(matches(parts["half"], ".m"), hour % 12 + 12 * matches(parts["half"], "pm"), hour)
    micro = whole(pc.utf8_rpad(pc.utf8_slice_codeunits(parts["part"], 0, 6), 6, "0"))
    clock = (((hour * 60 + minute) * 60 + second) * 10**6 + micro).astype("timedelta64[us]")
    return np.where(valid & (second <= 60), date + clock, np.datetime64("NaT", "us"))
