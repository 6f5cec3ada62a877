"""What one browser holds: its models, its uploaded table and its training run."""

import hashlib
import io
import re
import secrets
import threading
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import streamlit as st

import deepfm_core as dfm
from deepfm_core.data.source import fold
from deepfm_core.errors import InputError
from explorer import shelf
from explorer.entries import Contents, Entry
from explorer.hosting import KEPT_HOURS, MOST_MODELS, Hosting, hosting
from explorer.jobs import Job, worker

_COOKIE = "deepfm_visitor"


@dataclass(frozen=True)
class Upload:
    """A table that is waiting to be trained on."""

    name: str
    table: pd.DataFrame
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    data: bytes = b""  # The file, and the options that it was read with.
    reading: dict[str, Any] = field(default_factory=dict)

    def as_written(self, columns: Collection[str]) -> pd.DataFrame:
        """The table with these columns as text: 1.10 is not 1.1 once it is known to be a category."""
        typed = [
            cells for name, cells in self.table.items() if fold(name) in map(fold, columns) and cells.dtype.kind != "O"
        ]
        return (
            dfm.read_table(io.BytesIO(self.data), text=columns, **self.reading) if typed and self.data else self.table
        )


class Workspace:
    def __init__(self, key: str, visitors: "Visitors") -> None:
        self._visitors, folder = visitors, visitors.host.folder
        self._shelf = folder / key if folder else None
        self.entries = {entry.id: entry for entry in shelf.entries(self._shelf)} if self._shelf else {}
        self.current: str | None = None  # The visitor's own model that was last open.
        self.uploads: dict[str, Upload] = {}
        self.results: dict[tuple[str, str], Any] = {}  # Comparisons and stability checks, by entry.
        self.job: Job | None = None
        self.seen = time.monotonic()

    @property
    def busy(self) -> bool:
        return self.job is not None and self.job.active

    def add(self, name: str, contents: Contents) -> Entry:
        self.check_room()
        self._visitors.admit(contents.model, None if contents.demo else contents.table, contents.test)
        names = {entry.name for entry in list(self.entries.values())}
        name = next(text for n in range(1, len(names) + 2) if (text := f"{name} ({n})" if n > 1 else name) not in names)
        entry = Entry(f"{time.time_ns():x}", name, lambda: contents)
        entry.study.importance()  # A table that does not fit the model is refused here, before anything is kept.
        self.save(entry)
        self.entries[entry.id] = entry
        return entry

    def save(self, entry: Entry) -> None:
        if self._shelf:
            try:
                shelf.put(self._shelf, entry)
            except OSError as error:
                raise InputError(
                    f"Models cannot be kept on disk: {error.strerror}. Set DEEPFM_HOME to a folder that can be written."
                ) from error

    def delete(self, entry: Entry) -> None:
        if self.entries.pop(entry.id, None) and self._shelf:
            shelf.remove(self._shelf, entry)
        self.results = {key: result for key, result in self.results.items() if key[0] != entry.id}

    def hold(self, slot: str, upload: Upload) -> None:
        self._visitors.admit(upload.table, upload.data)
        self.uploads[slot] = upload

    def forget(self, slot: str) -> None:
        self.uploads.pop(slot, None)

    def check_room(self) -> None:
        if not self._visitors.host.local and len(self.entries) >= MOST_MODELS:
            raise InputError(f"This site keeps {MOST_MODELS} models per visitor. Delete one on the Train page first.")

    def start(self, title: str, page: str, work: Callable[[Job], Any]) -> None:
        if not self.busy:
            self.job = Job(title, page, work)
            worker().submit(self.job)

    def keep_result(self, entry: Entry, name: str, result: Any) -> None:
        self._visitors.admit(*getattr(result, "models", {}).values())
        self.results[entry.id, name] = result

    def holdings(self) -> list[Any]:
        held: list[Any] = [part for upload in list(self.uploads.values()) for part in (upload.table, upload.data)]
        for contents in (entry.contents for entry in list(self.entries.values())):
            held += [contents.model, None if contents.demo else contents.table, contents.test]
        return held + [
            model for result in list(self.results.values()) for model in getattr(result, "models", {}).values()
        ]


class Visitors:
    def __init__(self, host: Hosting) -> None:
        self.host, self._all, self._lock = host, dict[str, Workspace](), threading.Lock()
        if not host.local:
            threading.Thread(target=self._forget_forever, name="forgetting", daemon=True).start()

    def workspace(self, token: str) -> Workspace:
        key = hashlib.sha256(token.encode()).hexdigest()[:32]  # The token itself is never written down.
        with self._lock:
            if key not in self._all:
                self._all[key] = Workspace(key, self)
            self._all[key].seen = time.monotonic()
            return self._all[key]

    def admit(self, *things: Any) -> None:
        """On a host, refuse tables and models that would take all visitors past their shared budget."""
        if not self.host.local:
            everything = [*things, *(thing for one in list(self._all.values()) for thing in one.holdings())]
            if sum(map(_size, {id(thing): thing for thing in everything}.values())) > self.host.budget:
                raise InputError(
                    "This site has no room for that just now. Delete one of your models, use a smaller table, "
                    "or run DeepFM Explorer on your own machine."
                )

    def forget(self, idle_since: float) -> None:
        with self._lock:
            self._all = {key: one for key, one in self._all.items() if one.seen > idle_since or one.busy}

    def _forget_forever(self) -> None:
        while True:
            time.sleep(60)
            self.forget(time.monotonic() - KEPT_HOURS * 3600)


@st.cache_resource(show_spinner=False)
def visitors() -> Visitors:
    return Visitors(hosting())


def workspace() -> Workspace:
    if "token" not in st.session_state:
        token = st.context.cookies.get(_COOKIE)
        known = isinstance(token, str) and re.fullmatch(r"[0-9a-f]{64}", token)
        st.session_state["token"] = token if known else secrets.token_hex(32)
    return visitors().workspace(st.session_state["token"])


def remember_browser() -> None:
    """Leave the token in a cookie, so that a reload finds the same workspace."""
    cookie = f"{_COOKIE}={st.session_state['token']}; path=/; max-age={400 * 86_400}; samesite=lax"
    secure = '(location.protocol == "https:" ? "; secure" : "")'
    st.html(f'<script>document.cookie = "{cookie}" + {secure}</script>', unsafe_allow_javascript=True)


def _size(thing: Any) -> int:
    """Bytes, roughly: a table is held both as cells and encoded."""
    if isinstance(thing, pd.DataFrame):
        return int(thing.memory_usage().sum()) + 4 * thing.size
    if thing is None or isinstance(thing, bytes):
        return len(thing or b"")
    return int(4 * thing.parameters + 80 * thing.schema.offsets[-1])
