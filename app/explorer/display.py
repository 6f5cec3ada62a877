"""Puts text and charts on the page. Anything that can hold a user's words goes through `literal`."""

import re
from typing import Any, NoReturn

import plotly.graph_objects as go
import streamlit as st

from deepfm_core.figures.style import CONFIG

# Backslashes do not stop Streamlit making links, emoji or arrows of these; a code span does.
_ACTIVE = re.compile(r"://|www\.|@\w|:[\w+/-]+[:\[]|^(<-|->|<->|--|>=|<=|~=)$", re.IGNORECASE)


class Halt(Exception):
    """Ends a page early, but not the run around it."""


def literal(text: object) -> str:
    """Markdown that shows this text just as it is."""

    def word(chars: str) -> str:
        if not _ACTIVE.search(chars):
            return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", chars)
        fence = "`" * (1 + max(map(len, re.findall("`+", chars)), default=0))
        return f"{fence} {chars} {fence}"

    return " ".join(map(word, str(text).split()))


def heading(question: str, answer: str = "") -> None:
    st.title(literal(question), anchor=False)
    if answer:
        say(answer)


def section(title: str) -> None:
    st.subheader(literal(title), anchor=False)


def say(sentence: str) -> None:
    st.markdown(literal(sentence))


def aside(sentence: str) -> None:
    st.caption(literal(sentence))


def refuse(error: object) -> None:
    st.error(literal(error), icon=":material/error:")


def warn(sentence: str) -> None:
    st.warning(literal(sentence), icon=":material/warning:")


def halt(sentence: str) -> NoReturn:
    st.info(literal(sentence), icon=":material/info:")
    raise Halt


def chart(figure: go.Figure, name: str, **more: Any) -> Any:
    """`name` says what the chart shows, to screen readers, and must be unique on its page."""
    more.setdefault("key", f"chart/{name}")
    return st.plotly_chart(
        figure, config=CONFIG | more.pop("config", {}), alt=name, height=figure.layout.height, **more
    )


def folded(label: str) -> Any:
    """An expander whose `.open` says whether its contents need working out."""
    return st.expander(label, key=f"fold/{label}", on_change="rerun")
