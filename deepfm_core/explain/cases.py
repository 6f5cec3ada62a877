"""A case: one row as text per column, which a person can type and a link can carry. Empty is missing."""

import numpy as np
import pandas as pd

from deepfm_core.data.cells import parse_numbers, parse_times
from deepfm_core.data.fields import FIRST, Field
from deepfm_core.data.fitting import number_text
from deepfm_core.data.keys import keyed, split_tags
from deepfm_core.data.schema import Rows, pick
from deepfm_core.model.model import Model

Case = dict[str, str]


def field_of(model: Model, column: str) -> Field:
    """The field that says how a column is typed in: for a date, its period."""
    return model.schema.fields[model.schema.columns[column][-1]]


def case_of(model: Model, table: pd.DataFrame, position: int) -> Case:
    case = {}
    for column, cells in pick(table.iloc[[position]], model.columns).items():
        field = field_of(model, column)
        if field.part:
            whole = pick(table, [column])[column]  # One date alone may not show whether its day comes first.
            time = parse_times(cells if whole.dtype.kind == "M" else whole).iloc[
                0 if whole.dtype.kind == "M" else position
            ]
            case[column] = "" if pd.isna(time) else f"{time:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
        elif field.points:
            number = float(np.clip(parse_numbers(cells)[0], -1e300, 1e300))
            case[column] = "" if np.isnan(number) else repr(number).removesuffix(".0")
        elif field.type == "tags":
            tags = split_tags(keyed(cells), field.separator)[0]
            case[column] = join_tags(field, tags.keys.take(tags.codes).to_pylist())
        else:
            case[column] = "".join(keyed(cells).keys.to_pylist())
    return case


def join_tags(field: Field, tags: list[str]) -> str:
    return (field.separator or "\x1f").join(tags)


def tags_in(field: Field, text: str) -> list[str]:
    return [tag for tag in text.split(field.separator or "\x1f") if tag]


def encode_case(model: Model, case: Case) -> Rows:
    return model.encode(pd.DataFrame([case], dtype="str"))


def unknown_in(model: Model, rows: Rows) -> list[str]:
    """The columns of one row whose value the model has no vector for."""
    coverage = model.schema.coverage(rows)
    return [str(column) for column in coverage.index[coverage["unseen"] > 0]]


def stand_ins(model: Model, case: Case, rows: Rows) -> dict[str, str]:
    """Numbers that fall where training had just one other value, such as hour 99, with that value."""
    found = {}
    for position, field in enumerate(model.schema.fields):
        level = int(model.schema.levels(rows, position)[0][0, 0])
        if field.type == "number" and not field.part and level in field.listed and level >= FIRST:
            name = field.names[level]
            if name == number_text(field.points[level - FIRST]) != number_text(float(case[field.column])):
                found[field.column] = name
    return found
