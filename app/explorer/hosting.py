"""Whether this is the user's own machine or a host, and what a host lets its visitors do."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import platformdirs
import streamlit as st

from deepfm_core.data.formats import APP_LIMITS, Limits
from deepfm_core.errors import InputError, listing

_LOOPBACK = {"localhost", "127.0.0.1", "::1"}
PERMISSIONS = ("rows", "upload", "download")
KEPT_HOURS = 2  # On a host, after a visitor's last action.
MOST_MODELS = 5  # Per visitor, on a host.
MOST_PARAMETERS = 40_000_000  # Such a model's file is still small enough to upload.


@dataclass(frozen=True)
class Hosting:
    local: bool
    model: str | None  # Served in place of the demos,
    table: str | None  # with this table,
    reading: dict[str, Any]  # read with these options.
    allowed: frozenset[str]
    login: tuple[str, ...]  # Who may enter: addresses, @domains or *. Empty if there is no login.
    budget: int  # Bytes of tables and models that all visitors together may hold on a host.
    folder: Path | None  # Where visitors' models outlive a restart.

    @property
    def limits(self) -> Limits:
        """On a host, a table that could not be kept is refused before it is read."""
        if self.local:
            return APP_LIMITS
        upload, cells = min(APP_LIMITS.upload_bytes, self.budget // 3), min(APP_LIMITS.cells, self.budget // 12)
        return replace(APP_LIMITS, upload_bytes=upload, cells=cells)

    @property
    def can_upload(self) -> bool:
        """Uploading covers training as well."""
        return "upload" in self.allowed


@st.cache_resource(show_spinner=False)
def hosting() -> Hosting:
    env, hosts = os.environ, st.get_option("server.allowedHosts")
    local = st.get_option("server.address") in _LOOPBACK and bool(hosts) and set(hosts) <= _LOOPBACK
    local = local and not env.get("DEEPFM_HOSTED")
    allowed = _words("DEEPFM_ALLOW")
    if unknown := set(allowed) - set(PERMISSIONS):
        raise InputError(f"DEEPFM_ALLOW cannot hold {listing(unknown)}. It takes {listing(PERMISSIONS)}.")
    if local or not env.get("DEEPFM_MODEL"):
        allowed = PERMISSIONS if local or "DEEPFM_ALLOW" not in env else (*allowed, "rows")
    folder = Path(env.get("DEEPFM_HOME") or platformdirs.user_data_dir("deepfm-explorer", False))
    return Hosting(
        local,
        env.get("DEEPFM_MODEL") or None,
        env.get("DEEPFM_TABLE") or None,
        json.loads(env.get("DEEPFM_FORMAT") or "{}"),
        frozenset(allowed),
        _words("DEEPFM_LOGIN"),
        int(env.get("DEEPFM_VISITOR_MB") or 300) * 10**6,
        folder if local else None,
    )


def _words(variable: str) -> tuple[str, ...]:
    return tuple(os.environ.get(variable, "").lower().replace(",", " ").split())
