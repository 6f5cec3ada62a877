"""An input per column, for the case on the Score page and in the walkthrough."""

import math
from collections.abc import Iterable
from datetime import datetime
from functools import partial
from typing import Any

import streamlit as st

from deepfm_core.data.fields import FIRST, Field
from deepfm_core.explain.cases import Case, field_of, join_tags, tags_in
from deepfm_core.explain.study import Study
from explorer import links
from explorer.display import literal

_MOST_OPTIONS = 500
_DATES = {"min_value": datetime(1, 1, 1), "max_value": datetime(9999, 12, 31)}


def current(study: Study) -> Case:
    """The case as it stands: the model's example, as changed by the visitor or by a link."""
    case = {}
    for column, cell in study.example().items():
        field = field_of(study.model, column)
        parse, spell = partial(_to_input, study, column), partial(_to_text, field)
        case[column] = spell(links.remember(_name(column), parse(cell), parse, spell))
    return case


def fill(study: Study, case: Case) -> None:
    for column, cell in case.items():
        links.put(_name(column), _to_input(study, column, cell))


def next_example(study: Study) -> None:
    number = st.session_state[links.key("example")] = st.session_state.get(links.key("example"), 0) + 1
    fill(study, study.example(number))


def inputs(study: Study, case: Case, columns: Iterable[str]) -> None:
    for column in columns:
        field, label = field_of(study.model, column), literal(study.model.label(column))
        tied: dict[str, Any] = links.widget(_name(column)) | {"placeholder": "missing"}
        if field.part:
            del tied["placeholder"]
            if _timed(study, column):
                st.datetime_input(label, None, **_DATES, **tied)  # type: ignore[call-overload]
            else:
                st.date_input(label, None, **_DATES, **tied)  # type: ignore[call-overload]
        elif field.points:
            whole = all(point == round(point) for point in field.points)
            step = 1.0 if whole else 10.0 ** math.floor(math.log10((field.points[-1] - field.points[0]) / 20 or 1))
            st.number_input(label, value=None, step=step, format="%.15g", **tied)
        elif field.type == "tags":
            options = _options(field, tags_in(field, case[column]))
            st.multiselect(label, options, accept_new_options=True, select_all=False, wrap=True, **tied)
        else:
            options = _options(field, [case[column]] if case[column] else [])
            st.selectbox(label, options, None, accept_new_options=True, **tied)


def _name(column: str) -> str:
    return f"x.{column}"


def _timed(study: Study, column: str) -> bool:
    return any(field.column == column and field.part == "hour" for field in study.model.schema.fields)


def _options(field: Field, own: list[str]) -> list[str]:
    common = [field.names[level] for level in field.commonest(_MOST_OPTIONS) if level >= FIRST]
    return list(dict.fromkeys([*(common if field.ordered else sorted(common, key=str.casefold)), *own]))


def _to_input(study: Study, column: str, text: str) -> object:
    """A case's cell as its widget holds it. Raises ValueError for text that is not of the field's type."""
    field = field_of(study.model, column)
    if field.type == "tags":
        return tags_in(field, text)
    if not text:
        return None
    if field.part:
        time = datetime.fromisoformat(text).replace(tzinfo=None)
        return time if _timed(study, column) else time.date()
    if field.points and not abs(float(text)) <= 1e300:
        raise ValueError(text)
    return float(text) if field.points else text


def _to_text(field: Field, value: object) -> str:
    if isinstance(value, list):
        return join_tags(field, value)
    if isinstance(value, datetime):
        return value.isoformat(" ", "minutes")
    return "" if value is None else str(value).removesuffix(".0") if isinstance(value, float) else str(value)
