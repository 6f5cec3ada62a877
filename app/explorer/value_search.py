"""Finds values of a field, however many it has."""

from typing import Any

import pandas as pd
import streamlit as st

from deepfm_core.model.model import Model
from explorer import links
from explorer.display import aside

_LISTED = 2000  # More options than this make a page slow to send.


def find_values(label: str, name: str, model: Model, field_name: str, *, most: int) -> tuple[str, ...]:
    """The chosen values: from a list of the commonest, or typed in full for a rarer one."""
    field, name = model.schema.fields[model.schema.position(field_name)], f"{name}.{field_name}"
    options = field.names[field.commonest(_LISTED)].tolist()
    typed = links.remember(name, list[str](), lambda text: text.split("\n")[:most], "\n".join)
    st.multiselect(
        label,
        list(dict.fromkeys([*options, *typed])),
        max_selections=most,
        select_all=False,
        placeholder="Type to search",
        accept_new_options=len(field.listed) > _LISTED,
        **links.widget(name),
    )
    known: Any = pd.Index(typed).isin(field.names[field.listed]) if typed else []
    for value in (value for value, there in zip(typed, known, strict=True) if not there):
        aside(f'The model has no value "{value}".')
    return tuple(value for value, there in zip(typed, known, strict=True) if there)
