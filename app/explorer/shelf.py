"""Keeps a visitor's models on the user's own disk, a folder each, so that they outlive a restart."""

import json
import shutil
from functools import partial
from pathlib import Path

import pandas as pd

import deepfm_core as dfm
from deepfm_core.data.writing import atomic
from deepfm_core.demos import DEMOS
from explorer.entries import Contents, Entry, demo_table

_TABLES = ("table", "test")


def put(shelf: Path, entry: Entry) -> None:
    folder, held = shelf / entry.id, entry.contents
    shelf.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(exist_ok=True)
    held.model.save(folder / "model.deepfm")
    for name in _TABLES:
        table, path = getattr(held, name), folder / f"{name}.parquet"
        if table is not None and not held.demo and not path.exists():
            with atomic(path) as file:
                table.to_parquet(file)
    with atomic(folder / "entry.json") as file:  # Written last: a folder without it is not listed.
        file.write(json.dumps({"name": entry.name, "demo": held.demo and held.demo.name}).encode())


def entries(shelf: Path) -> list[Entry]:
    found = []
    for path in sorted(shelf.glob("*/entry.json")):
        record = json.loads(path.read_bytes())
        found.append(Entry(path.parent.name, record["name"], partial(_read, path.parent, record["demo"])))
    return found


def remove(shelf: Path, entry: Entry) -> None:
    shutil.rmtree(shelf / entry.id)


def _read(folder: Path, demo: str | None) -> Contents:
    model = dfm.load(folder / "model.deepfm")
    if demo:
        return Contents(model, demo_table(demo), demo=DEMOS[demo])
    paths = (folder / f"{name}.parquet" for name in _TABLES)
    table, test = (pd.read_parquet(path) if path.exists() else None for path in paths)
    return Contents(model, table, test)
