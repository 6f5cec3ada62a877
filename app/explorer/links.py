"""Keeps the URL in step with a page's choices, so that a copied link opens the same thing.

Only on a model that the host serves: nothing about a visitor's own model or table enters the URL.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import streamlit as st

T = TypeVar("T")


@dataclass
class Link:
    """The URL during one run of a page."""

    incoming: dict[str, str] | None  # What the URL asks for, if it is news.
    page: str
    entry: str = ""
    outgoing: dict[str, str] = field(default_factory=dict)
    stale: bool = False
    drawn: set[str] = field(default_factory=set)  # Keys of the widgets of this run,
    standing: set[str] = field(default_factory=set)  # and of those that the browser already shows.


def begin(page: str) -> Link:
    state, url = st.session_state, st.query_params.to_dict()
    last: Link | None = state.get("link")
    # News is a link that was just opened, or the browser's Back; not a click that outran the last update.
    moved = bool(url) and url != state.get("url")
    news = not state.pop("touched", False) and (last is None or moved)
    standing = last.drawn if last and last.page == page else set()
    state["link"], state["url"] = Link(url if news else None, page, standing=standing), url
    return current()


def current() -> Link:
    link: Link = st.session_state["link"]
    return link


def finish(*, public: bool) -> bool:
    """Write the URL. Returns whether the one that came in asked for something that is not there."""
    link = current()
    url = link.outgoing if public else {}
    if url != st.query_params.to_dict():
        st.query_params.from_dict(url)
    st.session_state["url"] = url
    # What is left names a column that is gone, or is not ours at all, as the marks that other sites add to links.
    return link.stale or any("." in name for name in link.incoming or ())


def keep_history_short() -> None:
    """Streamlit adds a history entry for every change of the query. Back should lead to the previous page."""
    st.html(
        """<script>history.pushState = (state, title, url) => History.prototype[
            new URL(url, location).pathname == location.pathname ? "replaceState" : "pushState"
        ].call(history, state, title, url)</script>""",
        unsafe_allow_javascript=True,
    )


def touch() -> None:
    st.session_state["touched"] = True


def key(name: str) -> str:
    """Each model remembers its own choices."""
    return f"{current().entry}/{name}"


def put(name: str, value: Any) -> None:
    """Set a choice from a callback, or before its widget is drawn."""
    touch()
    st.session_state[key(name)] = value


def remember(name: str, default: T, parse: Callable[[str], T], spell: Callable[[T], str] = str) -> T:
    """A choice that a link carries. `parse` raises ValueError or KeyError for text that it cannot use."""
    link, state = current(), st.session_state
    value = state.get(key(name), default)
    if link.incoming is not None:
        try:
            value = parse(link.incoming.pop(name)) if name in link.incoming else default
        except (ValueError, KeyError):
            link.stale, value = True, default
    if key(name) not in state or state[key(name)] != value:
        state[key(name)] = value
    if value != default:
        link.outgoing[name] = spell(value)
    return value  # type: ignore[no-any-return]


def widget(name: str) -> dict[str, Any]:
    """Keywords that tie a widget to the choice of that name."""
    if key(name) not in current().standing:  # A widget that has just appeared shows only a value set in this run.
        st.session_state[key(name)] = st.session_state[key(name)]
    current().drawn.add(key(name))
    return {"key": key(name), "on_change": touch, "persist_state": "session"}


def choice(name: str, options: Sequence[T], default: T) -> T:
    """One of some options; the default if the last choice is no longer among them."""
    if st.session_state.get(key(name), default) not in options:
        st.session_state[key(name)] = default
    return remember(name, default, {str(option): option for option in options}.__getitem__)


def select(label: str, name: str, options: Sequence[T], default: T, show: Callable[[T], str] = str, **more: Any) -> T:
    value = choice(name, options, default)
    st.selectbox(label, options, format_func=show, **widget(name), **more)
    return value


def segments(label: str, name: str, options: dict[T, str], default: T, **more: Any) -> T:
    value = choice(name, list(options), default)
    st.segmented_control(label, list(options), format_func=options.__getitem__, required=True, **widget(name), **more)
    return value


def several(
    label: str,
    name: str,
    options: Sequence[str],
    default: Sequence[str] = (),
    show: Callable[[str], str] = str,
    **more: Any,
) -> list[str]:
    def parse(text: str) -> list[str]:
        chosen = text.split("\n") if text else []
        if not set(chosen) <= set(options) or len(chosen) > more.get("max_selections", len(chosen)):
            raise KeyError(text)
        return chosen

    st.session_state[key(name)] = [value for value in st.session_state.get(key(name), default) if value in options]
    value = remember(name, list(default), parse, "\n".join)
    st.multiselect(label, options, format_func=show, select_all=False, **widget(name), **more)
    return value
