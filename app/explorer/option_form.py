"""Inputs for the fields of an options dataclass, so that an option is declared in one place."""

import dataclasses
from collections.abc import Callable, Collection
from typing import Any

import streamlit as st

from deepfm_core.settings import TITLES
from explorer.display import literal

_LABELS = {"hidden": "Hidden layers", "fm_dropout": "FM dropout", "holdout": "Share held out", "kind": "Kind of model"}


def inputs(
    options: Any, key: str, *, only: Collection[str] = (), skip: Collection[str] = (), across: int = 3
) -> dict[str, Any]:
    """Draws the inputs in a grid, and returns what was entered, leaving out what was left empty."""
    fields = [f for f in dataclasses.fields(options) if f.name not in skip and (not only or f.name in only)]
    values = {}
    for start in range(0, len(fields), across):
        for cell, field in zip(
            st.columns(across, vertical_alignment="bottom"), fields[start : start + across], strict=False
        ):
            with cell:
                values[field.name] = _input(field, key)
    return {name: value for name, value in values.items() if value is not None}


def _input(field: "dataclasses.Field[Any]", key: str) -> Any:
    label = _LABELS.get(field.name, field.name.replace("_", " ").capitalize())
    kind = str(field.type)
    default: Any = field.default
    common: dict[str, Any] = {
        "key": f"{key}/{field.name}",
        "help": literal(field.metadata["help"]),
        "persist_state": "session",
    }
    if "bool" in kind:
        return st.toggle(label, bool(default), **common)
    common["placeholder"] = "automatic"
    if choices := field.metadata["choices"]:
        show: Callable[[str], str] = lambda name: TITLES.get(name, name)  # noqa: E731
        return st.selectbox(label, choices, None if default is None else choices.index(default), show, **common)
    if isinstance(default, tuple):
        widths = st.text_input(label, ", ".join(map(str, default)), **common).replace(",", " ").split()
        return [int(width) if width.isdecimal() else width for width in widths]
    if within := field.metadata["within"]:
        if "int" in kind:
            return st.number_input(label, int(within[0]), int(within[1]), default, **common)
        return st.number_input(label, float(within[0]), float(within[1]), default, format="%g", **common)
    return st.text_input(label, **common).strip() or None
