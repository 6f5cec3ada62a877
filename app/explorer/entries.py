"""A model that the pages can open, with whatever table goes with it; and those that the host serves."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import pandas as pd
import streamlit as st

import deepfm_core as dfm
from deepfm_core.demos import DEMOS, Demo
from deepfm_core.explain.study import Study
from deepfm_core.model.model import Model
from deepfm_core.settings import COMPARED, CROSSED, TITLES
from explorer.hosting import hosting


@dataclass(frozen=True)
class Contents:
    model: Model
    table: pd.DataFrame | None = None
    test: pd.DataFrame | None = None
    demo: Demo | None = None  # If the table is a demo's.


class Entry:
    """Opened only when a page first needs it."""

    def __init__(
        self, id: str, name: str, read: Callable[[], Contents], *, served: bool = False, private: bool = False
    ) -> None:
        self.id, self.name, self.served, self.private = id, name, served, private
        self._read, self._lock = read, threading.Lock()
        self._opened: tuple[Contents, Study] | None = None
        self._warmed = False

    @property
    def contents(self) -> Contents:
        return self._open()[0]

    @property
    def study(self) -> Study:
        return self._open()[1]

    @property
    def downloadable(self) -> bool:
        return not self.served or "download" in hosting().allowed

    def reword(self, model: Model) -> None:
        self._opened = replace(self.contents, model=model), self.study.reworded(model)

    def warm_up(self) -> None:
        """Prepare the other pages while the visitor reads this one."""
        if not self._warmed:
            self._warmed = True
            threading.Thread(target=self.study.warm_up, daemon=True).start()

    def report(self) -> str:
        from deepfm_core.report import render, report_html

        return (
            render(self.study)
            if self.private
            else report_html(self.contents.model, self.contents.table, test=self.contents.test)
        )

    def _open(self) -> tuple[Contents, Study]:
        with self._lock:
            if self._opened is None:
                held = self._read()
                truth = held.demo.truth if held.demo else None
                self._opened = held, Study(held.model, held.table, test=held.test, private=self.private, truth=truth)
            return self._opened


@st.cache_resource(show_spinner=False)
def served() -> dict[str, Entry]:
    """By id, the default first. An id with a dot is a member of a demo's comparison."""
    host = hosting()
    if path := host.model:

        def read() -> Contents:
            model = dfm.load(path)
            table = dfm.read_table(host.table, text=model.text_columns, **host.reading) if host.table else None
            return Contents(model, table)

        name = Path(path).stem if host.local else "Hosted model"
        return {"model": Entry("model", name, read, served=True, private="rows" not in host.allowed)}
    entries = {}
    for demo in DEMOS.values():
        entries[demo.name] = Entry(demo.name, demo.title, partial(_read_demo, demo.name, None), served=True)
        for kind in {*COMPARED, CROSSED} - {"deepfm"}:
            id, name = f"{demo.name}.{kind}", f"{TITLES[kind]}: {demo.title}"
            entries[id] = Entry(id, name, partial(_read_demo, demo.name, kind), served=True)
    return entries


@cache
def demo_table(name: str) -> pd.DataFrame:
    return DEMOS[name].table()


def _read_demo(name: str, kind: str | None) -> Contents:
    demo = DEMOS[name]
    model = demo.model() if kind is None else demo.comparison().models[kind].worded_as(demo.words)
    return Contents(model, demo_table(name), demo=demo)
