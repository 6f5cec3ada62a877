"""Declares an option once, for Python, the command line and the app. Imports nothing heavy."""

import dataclasses
import difflib
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from deepfm_core.errors import InputError, listing

T = TypeVar("T")


def option(default: T, help: str, *, choices: Sequence[str] = (), within: tuple[float, float] | None = None) -> T:
    """A dataclass field with its help text and what it may hold; `within` includes both ends."""
    return dataclasses.field(default=default, metadata={"help": help, "choices": choices, "within": within})


def check(options: Any) -> None:
    """Refuse any field of a dataclass that is outside its declared choices or range."""
    for field in dataclasses.fields(options):
        value = getattr(options, field.name)
        if value is None and field.default is None:
            continue
        choices, within = field.metadata.get("choices"), field.metadata.get("within")
        if choices and value not in choices:
            raise InputError(f'{field.name} cannot be "{value}". Choose from {listing(choices, 20)}.')
        if within:
            whole = "int" in str(field.type)
            kind = numbers.Integral if whole else numbers.Real
            for item in value if isinstance(value, tuple) else [value]:
                if not (isinstance(item, kind) and math.isfinite(item) and within[0] <= item <= within[1]):
                    noun = "a whole number" if whole else "a number"
                    raise InputError(f"{field.name} must be {noun} from {within[0]:,} to {within[1]:,}, not {item!r}.")


def share_out(given: Mapping[str, Any], *classes: Any) -> list[dict[str, Any]]:
    """Sort keyword arguments by the dataclass that declares each, refusing unknown ones."""
    names = [[field.name for field in dataclasses.fields(cls)] for cls in classes]
    known = [name for group in names for name in group]
    for name in given.keys() - known:
        near = difflib.get_close_matches(name, known, n=1)
        hint = f'Did you mean "{near[0]}"?' if near else f"The options are {listing(known, 50)}."
        raise InputError(f'There is no option "{name}". {hint}')
    return [{name: given[name] for name in group if name in given} for group in names]
