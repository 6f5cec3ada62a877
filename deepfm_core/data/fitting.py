"""Learns a column's fields from the training rows: its vocabulary, or the ranges of its numbers."""

import re
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from deepfm_core.data.cells import parse_numbers
from deepfm_core.data.fields import DATE_PARTS, MONTHS, WEEKDAYS, Field, date_part
from deepfm_core.data.keys import Floats, Keyed, keyed, split_tags

DAY = 86_400
_NUMBER = re.compile(r"(-?\d[\d,]*(?:\.\d+)?)(?::(\d\d))?\s*([ap]m\b)?")
_BELOW = re.compile(r"<|less|below|under|up to")
_ABOVE = re.compile(r">|\+|gt|more|over|above|plus")
_NONE = ("never", "none")
_SCALES = (
    MONTHS,
    WEEKDAYS,
    ("morning", "midday", "noon", "afternoon", "evening", "night"),
    ("spring", "summer", "autumn", "fall", "winter"),
    ("none", "very low", "low", "small", "medium", "large", "high", "very high"),
)


def fit_fields(
    name: str,
    cells: "pd.Series[Any]",
    kind: str,
    *,
    separator: str,
    bins: int,
    min_count: int,
    outcome: Floats | None = None,
) -> list[Field]:
    if kind == "date":
        return _fit_date(name, cells, bins, min_count)
    if kind in ("number", "scaled"):
        x = parse_numbers(cells)
        return [_scale(fit_ranges(name, x, bins), x) if kind == "scaled" else fit_ranges(name, x, bins, outcome)]
    column = keyed(cells)
    counts, empty = column.counts(), int((column.codes < 0).sum())
    if kind == "tags":
        tags, cell = split_tags(column, separator)
        empty += int(np.delete(counts, cell).sum())
        column, counts = tags, tags.counts(counts[cell])
    field = _fit_vocabulary(name, column, counts, empty, min_count)
    return [replace(field, type=kind, separator=separator)]


def _fit_vocabulary(name: str, column: Keyed, counts: Floats, empty: int, min_count: int) -> Field:
    known = pa.table({"key": column.keys, "count": counts.astype(np.int64)}).filter(counts >= min_count)
    known = known.take(pc.sort_indices(known, [("count", "descending"), ("key", "ascending")]))
    values, support = known["key"].to_pylist(), known["count"].to_pylist()
    order = natural_order(values)
    if order:
        values, support = [values[i] for i in order], [support[i] for i in order]
    rare = int(counts[counts < min_count].sum())
    return Field(name, name, "category", tuple(values), (rare, empty, *support), ordered=bool(order))


def natural_order(values: list[str]) -> list[int] | None:
    """The order that a reader expects of months, weekdays, times, small codes and ranges, if these are."""
    if not 2 <= len(values) <= 60:
        return None
    lower = [value.lower() for value in values]
    for scale in _SCALES:
        rank = {name.lower()[:size]: i for i, name in enumerate(scale) for size in (3, 4, None)}
        if all(value in rank for value in lower):
            return sorted(range(len(values)), key=lambda i: rank[lower[i]])
    found = [_NUMBER.search(re.sub(r"(?<=\w)-", " ", value)) for value in lower]
    if any(re.fullmatch(r"[0-9a-f]{6,}", value) for value in lower):
        return None
    if not all(match or value in _NONE for match, value in zip(found, lower, strict=True)):
        return None

    def place(i: int) -> tuple[float, int, str]:
        if (match := found[i]) is None:
            return -np.inf, 0, ""
        number = float(match[1].replace(",", ""))
        number = number % 12 + 12 * (match[3] == "pm") if match[3] else number
        lean = bool(_ABOVE.search(lower[i])) - bool(_BELOW.search(lower[i]))
        return number + int(match[2] or 0) / 60, lean, lower[i]

    return sorted(range(len(values)), key=place)


def fit_ranges(name: str, x: Floats, bins: int, outcome: Floats | None = None) -> Field:
    """Ranges of about equal rows, cut at round numbers; a frequent value is a range of its own.

    Given each row's `outcome` (NaN where it must not be looked at), a range is cut again where that jumps.
    """
    absent = np.isnan(x)
    distinct, counts = np.unique(x[np.isfinite(x)], return_counts=True)
    if not len(distinct):
        distinct, counts = np.zeros(1), np.ones(1, np.int64)
    edges = _edges(distinct, counts, bins)
    if outcome is not None:
        edges = sorted(edges + _jumps(distinct, edges, x, outcome, 2 * bins))
    starts = np.searchsorted(distinct, edges)
    whole = bool((distinct == np.round(distinct)).all())
    names, points = [], []
    bounds = [-np.inf, *edges, np.inf]
    for (low, high), (start, end) in zip(pairwise(bounds), pairwise([0, *starts, len(distinct)]), strict=True):
        inside, total = distinct[start:end], counts[start:end].cumsum()
        middle = float(inside[np.searchsorted(total, total[-1] / 2)])
        points.append(middle if len(inside) == 1 else _roundest(middle, inside[0], inside[-1]))
        names.append(number_text(middle) if len(inside) == 1 else _range_text(low, high, whole))
    support = np.bincount(np.searchsorted(edges, x[~absent], side="right"), minlength=len(names))
    return Field(
        name, name, "number", tuple(names), (0, int(absent.sum()), *support.tolist()),
        ordered=True, edges=tuple(edges), points=tuple(points),
    )  # fmt: skip


def _edges(distinct: Floats, counts: "np.ndarray[Any, Any]", bins: int) -> list[float]:
    if len(distinct) <= bins:
        return [float(x) for x in distinct[1:]]
    frequent = counts >= max(counts.sum() / bins, 2)
    rest = np.where(frequent, 0, counts).cumsum()
    # The other values share out the ranges, though a range of a handful of rows could not be learned.
    parts = int(np.clip(rest[-1] // 20, 2, max(bins - frequent.sum(), 2)))
    cuts = np.unique(np.searchsorted(rest, rest[-1] * np.arange(1, parts) / parts, side="right"))
    cuts = cuts[(cuts > 0) & (cuts < len(distinct))]
    around = np.concatenate([[0], cuts, [len(distinct) - 1]])
    edges = {}  # By the position of the first value at or above the edge, so that no range is empty.
    for before, cut, after in zip(around, around[1:], around[2:], strict=False):
        low, high = distinct[cut - (cut - before) // 4], distinct[cut + (after - cut) // 4]
        edge = _roundest(distinct[cut], low, high)
        edges[int(np.searchsorted(distinct, edge))] = edge
    alone = np.flatnonzero(frequent)
    edges |= {int(i) + 1: float(np.nextafter(distinct[i], np.inf)) for i in alone}
    edges |= {int(i): float(distinct[i]) for i in alone}
    return [edges[start] for start in sorted(edges) if 0 < start < len(distinct)]


def _jumps(distinct: Floats, edges: list[float], x: Floats, outcome: Floats, most: int) -> list[float]:
    """Further edges, where the odds change by more than a gentle slope or chance would explain."""
    # Rows of each outcome below each distinct value.
    below = np.array([np.searchsorted(np.sort(x[outcome == y]), np.append(distinct, np.inf)) for y in (0, 1)], float)
    pending = list(pairwise([0, *np.searchsorted(distinct, edges), len(distinct)]))
    found: list[float] = []
    while pending and len(found) < most:
        start, end = pending.pop(0)
        both = below[:, [end]] - below[:, [start]]
        if end - start < 2 or not both.all():
            continue
        left = below[:, start + 1 : end] - below[:, [start]]
        right = both - left
        # Twice the log-likelihood that a cut gains. Unlike chi-square, one rare positive cannot make it large.
        gain = 2 * (_fit_of(left) + _fit_of(right) - _fit_of(both))
        jump = np.abs(np.diff(np.log((left + 0.5) / (right + 0.5)), axis=0)[0])
        best = int((gain * (jump > 1)).argmax())
        if jump[best] > 1 and gain[best] > 7 + 2 * np.log(end - start):  # More places to cut give chance more tries.
            cut = start + 1 + best
            found.append(_roundest(distinct[cut], np.nextafter(distinct[cut - 1], np.inf), distinct[cut]))
            pending += [(start, cut), (cut, end)]
    return found


def _fit_of(counts: Floats) -> Floats:
    """The log-likelihood of [2, n] counts of each outcome, under their own rates."""
    return np.asarray((counts * np.log(np.maximum(counts, 1) / np.maximum(counts.sum(0), 1))).sum(0))


def _roundest(x: float, low: float, high: float) -> float:
    """x to the fewest significant digits that keep it between low and high."""
    return next(near for digits in range(17) if low <= (near := float(f"{x:.{digits}e}")) <= high)


def number_text(x: float) -> str:
    x = float(f"{x:.12g}") + 0.0
    return f"{x:,.12g}" if abs(x) >= 10_000 else f"{x:.12g}"


def _range_text(low: float, high: float, whole: bool) -> str:
    if whole:
        low, high = np.ceil(low), np.ceil(high) - 1
    first, last = number_text(low), number_text(high)
    if np.isinf(low):
        return "any" if np.isinf(high) else f"up to {last}" if whole else f"under {last}"
    if np.isinf(high):
        return f"{first} or more" if float(f"{low:.12g}") == low else f"over {first}"
    return f"{first} to {last}" if low < 0 else f"{first}–{last}"


def _scale(field: Field, x: Floats) -> Field:
    finite = x[np.isfinite(x)] if np.isfinite(x).any() else np.zeros(1)
    # Clipping keeps one wild number from flattening all the others.
    bounds = np.quantile(finite, [0.005, 0.995], method="nearest").tolist()
    bounds = bounds if bounds[0] < bounds[1] else [float(finite.min()), float(finite.max())]
    clipped = np.sort(np.clip(finite, *bounds))
    shift, scale = float(clipped.mean()), float(clipped.std()) or 1.0
    return replace(field, type="scaled", shift=shift, scale=scale, bounds=tuple(bounds))


def _fit_date(name: str, cells: "pd.Series[Any]", bins: int, min_count: int) -> list[Field]:
    fields = []
    for part in DATE_PARTS:
        [field] = fit_fields(name, date_part(cells, part), "category", separator="", bins=bins, min_count=min_count)
        if len(field.values) > 1:
            fields.append(replace(field, name=f"{name} ({part})", part=part))
    seconds = parse_numbers(date_part(cells, "elapsed"))
    known = seconds[~np.isnan(seconds)]
    step = DAY if not len(known) or np.ptp(known) > 14 * DAY or not (known % DAY).any() else 60
    steps = fit_ranges(name, np.floor(seconds / step), bins)
    edges, points = np.ceil(steps.edges) * step, np.array(steps.points) * step
    form = "%Y-%m-%d" if step == DAY else "%H:%M" if np.abs(known).max() < DAY else "%Y-%m-%d %H:%M"
    starts = [f"{pd.Timestamp(int(edge), unit='s'):{form}}" for edge in edges]
    names = (f"before {starts[0]}" if starts else "any time", *(f"from {start}" for start in starts))
    elapsed = replace(
        steps, name=f"{name} (period)", part="elapsed", values=names,
        edges=tuple(edges.tolist()), points=tuple(points.tolist()),
    )  # fmt: skip
    return [*fields, elapsed]
