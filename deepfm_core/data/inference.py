"""Decides what each column is, and says why."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from deepfm_core.data.cells import CLOCK, interpret, parse_numbers, parse_times
from deepfm_core.data.fields import date_part
from deepfm_core.data.keys import Floats, Keyed, holds_lists, keyed, split_tags
from deepfm_core.errors import listing
from deepfm_core.metrics import auc

LEAK = 0.98  # A column that reaches this AUC alone all but is the label.
_ID_WORDS = {"id", "ids", "uid", "uuid", "guid", "code", "zip", "zipcode", "postcode", "sku", "key", "hash"}
_THINGS = {
    *("user", "item", "customer", "product", "movie", "store", "shop", "account", "ad", "site", "device"),
    *("campaign", "category", "merchant", "session", "order", "client", "member", "app", "article"),
}
_QUANTITY_WORDS = {
    *("age", "amount", "balance", "cost", "count", "days", "distance", "duration", "fee", "hours"),
    *("income", "length", "minutes", "price", "quantity", "revenue", "salary", "score", "seconds"),
    *("size", "spend", "total", "value", "weight", "year", "years", "time", "timestamp"),
}


@dataclass(frozen=True)
class Column:
    """The verdict on one column."""

    name: str
    type: str  # One of COLUMN_TYPES: how it is read if it is used.
    reason: str
    used: bool = True
    examples: tuple[str, ...] = ()
    separator: str = ""
    identifier: bool = False  # Its values look like IDs of people or things.
    alone: float = 0.5  # AUC of this column by itself.
    note: str = ""  # Something that the user should check.


def infer_column(name: str, cells: "pd.Series[Any]", outcome: Floats, chosen: str | None) -> Column:
    """`chosen` is the type that the user asked for, if any."""
    # Whoever stored whole numbers as categories meant it.
    coded = isinstance(cells.dtype, pd.CategoricalDtype) and cells.dtype.categories.dtype.kind in "iu"
    typed = cells if coded or chosen in ("category", "tags") else interpret(cells)
    is_date = typed.dtype.kind == "M"
    column = keyed(typed) if typed.dtype.kind not in "iufmM" else None
    x = None if column else parse_numbers(date_part(typed, "elapsed") if is_date else typed)
    if column is not None:
        verdict, groups = _infer_text(name, typed, column), column.codes + 1
        if (kind := chosen or verdict.type) in ("number", "scaled", "date"):
            groups = _fine_ranges(parse_numbers(date_part(typed, "elapsed") if kind == "date" else typed))
    else:
        assert x is not None
        verdict = Column(name, "date", "dates") if is_date else _infer_number(name, x, outcome)
        category = (chosen or verdict.type) == "category"
        groups = keyed(typed).codes + 1 if category else _fine_ranges(x)
    if len(typed) and (groups == groups[0]).all():
        reason = "empty" if typed.isna().all() or (column and not len(column.keys)) else "one value only"
        verdict = replace(verdict, used=False, reason=reason)
    verdict = replace(verdict, examples=_examples(cells), alone=_auc_alone(groups, outcome))
    if verdict.used and verdict.alone >= LEAK:
        reason = f"all but gives away the label (AUC {verdict.alone:.3f} by itself)"
        verdict = replace(verdict, used=False, reason=reason, note="leak")
    if chosen:
        separator = (verdict.separator or _separator(keyed(cells), 0) or "|") if chosen == "tags" else ""
        verdict = replace(verdict, type=chosen, reason="as chosen", used=True, separator=separator, note="")
    return verdict


def _examples(cells: "pd.Series[Any]") -> tuple[str, ...]:
    column = keyed(cells.iloc[:: max(len(cells) // 1000, 1)])
    keys = column.keys.take(np.argsort(-column.counts(), kind="stable")[:3]).to_pylist()
    return tuple(key.replace("\x1f", "|")[:40] for key in keys)


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _named_as_id(name: str) -> bool:
    words = _words(name)
    if not words or _QUANTITY_WORDS & {words[-1]} or words[0] in ("n", "num") or "of" in words:
        return False
    stem = re.sub(r"(id|no|number|num|nr)$", "", "".join(words))
    phone = bool({"phone", "tel", "telephone", "msisdn"} & {words[-1], stem})
    return phone or bool(_ID_WORDS & {words[-1]}) or words[0] == "id" or (stem in _THINGS and stem != "".join(words))


def _infer_text(name: str, cells: "pd.Series[Any]", column: Keyed) -> Column:
    counts = column.counts()
    distinct, filled = len(counts), counts.sum()
    if holds_lists(cells):
        return Column(name, "tags", "lists of values", separator="|")
    if distinct > 20 and (verdict := _with_stray_words(name, column)):
        return verdict
    if distinct > 48 and pc.all(pc.match_substring_regex(column.keys, f"^{CLOCK}$")).as_py():
        return Column(name, "date", "times of day")
    if separator := _separator(column, 0.05):
        return Column(name, "tags", f'lists separated by "{separator}"', separator=separator)
    once = (counts == 1).sum() / max(filled, 1)
    spaces = pc.mean(pc.count_substring(column.keys, " ")).as_py() or 0
    if spaces >= 3 and once > 0.5 and distinct > 20:
        return Column(name, "category", "free text", used=False)
    if once > 0.95 and distinct > 10:
        return Column(name, "category", "a different value in nearly every row, like an ID", used=False)
    personal = distinct > 20 and bool({"name", "email", "phone", "address", "ip"} & set(_words(name)))
    identifier = _named_as_id(name) or personal or distinct > 500
    return Column(name, "category", f"{distinct:,} different values", identifier=identifier)


def _with_stray_words(name: str, column: Keyed) -> Column | None:
    """The verdict on a column of numbers or dates but for a few odd words, such as "unknown"."""
    figures = pc.match_substring_regex(column.keys, r"^[^<>≤≥]*\d").to_numpy(zero_copy_only=False)
    figures &= ~pc.starts_with(column.keys, "0000-00-00").to_numpy(zero_copy_only=False)
    if not 0 < (~figures).sum() <= 3:
        return None
    rest = interpret(pd.Series(column.keys.filter(figures), dtype="str", name=name))
    kind = "date" if rest.dtype.kind == "M" else "number" if rest.dtype.kind in "iuf" and not _named_as_id(name) else ""
    words = listing(sorted(column.keys.filter(~figures).to_pylist()))
    return Column(name, kind, f"{kind}s, with {words} read as missing") if kind else None


def _separator(column: Keyed, share: float) -> str:
    """The mark that splits cells into tags: those recur in other company, unlike the halves of a name."""
    for mark in "|;,":
        marked = pc.match_substring(column.keys, mark).to_numpy(zero_copy_only=False)
        if marked.sum() < 3 or column.counts()[marked].sum() <= share * column.counts().sum():
            continue
        tags, cell = split_tags(column, mark)
        lengths = np.bincount(cell)
        first = np.diff(cell, prepend=-1) > 0
        either_place = len(np.intersect1d(tags.codes[first], tags.codes[~first]))
        short = (pc.mean(pc.count_substring(tags.keys, " ")).as_py() or 0) < 2
        bracketed = pc.all(pc.match_substring_regex(column.keys, r"^[\[{]")).as_py()
        recur = len(cell) >= 2 * len(tags.keys)
        if (
            short
            and recur
            and (either_place >= 0.1 * len(tags.keys) or (np.ptp(lengths) and (mark == "|" or bracketed)))
        ):
            return mark
    return ""


def _infer_number(name: str, x: Floats, outcome: Floats) -> Column:
    known = np.isfinite(x)
    distinct, counts = np.unique(x[known], return_counts=True)
    if len(distinct) <= 2 and not np.isinf(x).any():
        return Column(name, "category", "two values")
    if len(distinct) <= 2 or (distinct != np.round(distinct)).any():
        return Column(name, "number", "decimal numbers")
    words = _words(name)
    dated = {"date", "datetime", "timestamp", "unix", "epoch"} & set(words) or words[-1:] == ["at"]
    if dated and distinct[0] > 1e7 and parse_times(pd.Series(distinct)).notna().all():
        return Column(name, "date", "dates written as numbers")
    dense = len(distinct) / (distinct[-1] - distinct[0] + 1)
    quantity = bool(_QUANTITY_WORDS & set(words))
    unique = len(distinct) > max(0.95 * known.sum(), 10)
    why = ""
    if _named_as_id(name) or ("".join(words) in _THINGS and len(distinct) > 100):
        why = "whole numbers named like an ID"
    elif quantity or distinct[0] < 0:
        pass
    elif distinct[0] >= 1e14 or (unique and dense > 0.8):
        why = "serial numbers"
    elif _spiky(distinct, counts):
        why = "whole numbers that repeat like codes, not like amounts"
    elif dense > 0.5 and len(distinct) > 100 and _jumpy(np.searchsorted(distinct, x[known]), outcome[known]):
        why = "whole numbers whose neighbours behave nothing alike, like IDs"
    if not why:
        return Column(name, "number", "whole numbers that read as amounts")
    if unique:
        return Column(name, "category", "a different number in nearly every row, like an ID", used=False)
    return Column(name, "category", why, identifier=len(distinct) > 20)


def _spiky(distinct: Floats, counts: "np.ndarray[Any, Any]") -> bool:
    """Large, unround values that are far commoner than their neighbours."""
    padded = np.pad(counts, 2, mode="reflect")
    nearby = np.median(np.lib.stride_tricks.sliding_window_view(padded, 5), axis=1)
    unround = (distinct >= 1000) & (distinct % 5 != 0) & (distinct % 100 != 99)
    spikes = unround & (counts >= 3 * nearby) & (counts >= 10)
    return bool(spikes.sum() >= 3 and counts[spikes].sum() > 0.15 * counts.sum())


def _jumpy(place: "np.ndarray[Any, Any]", outcome: Floats) -> bool:
    """The outcome depends on the value, but no more alike for adjacent values than for any two."""
    rows, rate = np.bincount(place), outcome.mean(dtype=np.float64)
    if not 0 < rate < 1:
        return False
    z = (np.bincount(place, outcome) - rows * rate) / np.sqrt(rows * rate * (1 - rate))
    chance = np.sqrt((2 + (1 / (rows * rate * (1 - rate))).mean()) / len(z))
    tame = np.clip(z, -3, 3)  # Or a few very common values would drown the trend of the rest.
    return bool((z**2).mean() - 1 > 5 * chance and (tame[1:] * tame[:-1]).mean() < 0.25 * ((tame**2).mean() - 1))


def _fine_ranges(x: Floats) -> "np.ndarray[Any, Any]":
    """A group per row, for judging a number by itself; 0 where it is missing."""
    distinct, counts = np.unique(x[~np.isnan(x)], return_counts=True)
    # Several values to a group, or an income repeated in one person's snapshots would seem to tell the outcome.
    step = 1 if len(distinct) <= 64 else max(len(distinct) // 512, 8)
    frequent = distinct[counts >= len(x) / 20]
    edges = np.unique(np.concatenate([distinct[::step], frequent, np.nextafter(frequent, np.inf)]))
    return np.where(np.isnan(x), 0, np.searchsorted(edges, x, side="right"))


def _auc_alone(groups: "np.ndarray[Any, Any]", outcome: Floats) -> float:
    """AUC of predicting each row by the other rows of its group, so that unique IDs earn nothing."""
    rows, yes, rate = np.bincount(groups), np.bincount(groups, outcome), outcome.mean(dtype=np.float64)
    rows, yes = rows[rows > 0], yes[rows > 0]
    scores = np.concatenate([(yes - 1 + rate) / rows, (yes + rate) / rows])
    area = auc(np.repeat([1, 0], len(rows)), scores, np.concatenate([yes, rows - yes]))
    # Leaving a row out ranks a group's positives below its own negatives, where they should tie.
    return max(area + float(yes @ (rows - yes) / (2 * yes.sum() * (rows - yes).sum())), 0.5)
