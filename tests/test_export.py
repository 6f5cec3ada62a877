"""ONNX Runtime, fed by the encoder in the docs, must score as the model does."""

import importlib.util
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
import torch

import deepfm_core as dfm
from deepfm_core.data.schema import Schema
from deepfm_core.model.model import SCORES
from deepfm_core.model.network import Network
from deepfm_core.settings import KINDS

pytestmark = pytest.mark.filterwarnings("ignore::deepfm_core.errors.DataWarning")

INTRO, *_, EXPORT = (Path(__file__).parents[1] / "docs/importing.md").read_text("utf-8").split("\n## ")
BLOCKS = re.findall(r"```python\n(.*?)```", INTRO + EXPORT, re.DOTALL)
TYPES = {"city": "category", "shop": "category", "age": "number", "spend": "scaled", "likes": "tags", "when": "date"}


def make_table(rows, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "city": rng.choice(["Köln", "Oslo", "Lima", "True", None], rows),
            "shop": rng.integers(12, size=rows),
            "age": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(18, 80, rows)),
            "spend": rng.lognormal(3, 1, rows),
            "likes": ["|".join(rng.choice(list("abcdefg"), rng.integers(4), replace=False)) for _ in range(rows)],
            "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300 * 86_400, size=rows), "s"),
        }
    )
    return table.assign(y=(rng.random(rows) < 0.3 + 0.4 * (table["shop"] % 2)).astype(int))


def make_awkward():
    table = make_table(60, 1).astype(object)
    odd = {
        "city": [" Oslo ", "Ko\u0308ln", "Atlantis", "", True],
        "shop": [3.0, "3", 99, None, "3.0"],
        "age": [-5, 1e9, "old", None, np.inf],
        "spend": [0, 1e9, "lots", None, -np.inf],
        "likes": ["a|b|c|d|e|f|g|z", ["b", "a"], [], None, "a|a| b ||"],
        "when": ["2031-07-04T23:59:59", "2024-03-01", "soon", None, "1999-12-31 08:00:00"],
    }
    for row, (name, cells) in enumerate(odd.items()):
        for place, cell in enumerate(cells):
            table.at[5 * row + place, name] = cell
    return table


def scrambled(network):
    """With every weight far from where it starts, no term can go missing unnoticed."""
    generator = torch.Generator().manual_seed(0)
    for parameter in network.requires_grad_(False).parameters():
        parameter.copy_(0.4 * torch.randn(parameter.shape, generator=generator))
    return dfm.Model(network)


def trained(**options):
    return dfm.train(
        make_table(600, 0), "y", types=TYPES, keep=tuple(TYPES), epochs=1, embedding_size=4, hidden=(8, 6), **options
    )


def assert_served_alike(model, folder):
    paths = dfm.to_onnx(model, folder / "m.onnx")
    assert paths == [folder / "m.onnx", folder / "m.encoding.json"] == sorted(folder.iterdir(), reverse=True)
    onnx.checker.check_model(paths[0], full_check=True)
    space = {}
    exec(next(block for block in BLOCKS if "def scorer" in block), space)
    score, table = space["scorer"](folder / "m"), make_awkward()
    for rows in (table, table[:1], table[40:43]):
        served = pd.DataFrame(score(rows.to_dict("records")))
        assert list(served) == list(SCORES)
        np.testing.assert_allclose(served, model.score(rows), atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_with_every_field_type(kind, tmp_path):
    options = {"user": "shop", "item": "city"} if kind == "mf" else {}
    if kind in ("deepfm", "lr", "deep-ffm"):
        options["crosses"] = [("city", "shop"), ("age", "when (month)")]
    if kind in ("deepfm", "fwfm", "deep-ffm"):
        options["projection"] = True
    options["activation"] = {"dnn": "gelu", "wide-deep": "silu", "deep-fwfm": "leaky-relu"}.get(kind, "relu")
    assert_served_alike(scrambled(trained(kind=kind, **options).network), tmp_path)


@pytest.mark.parametrize("pooling", [{"mean_weights": False, "kept": -3}, {"mean_vectors": False, "kept": 2}])
def test_fields_as_importers_make_them(pooling, tmp_path):
    network = trained().network
    changes = {
        "likes": pooling | {"padding": ("b",)},
        "spend": {"pairs": False, "bounds": (), "scale": 1e9},
        "city": {"linear": False},
        "shop": {"deep": False, "pairs": False},
    }
    fields = tuple(replace(field, **changes.get(field.name, {})) for field in network.schema.fields)
    assert_served_alike(scrambled(Network(Schema(fields), network.architecture)), tmp_path)


def test_the_example_in_the_docs(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    space = {}
    exec("\n".join(BLOCKS), space)
    assert len(space["scores"]["probability"]) == len(space["table"])
    assert json.loads(Path("clicks.encoding.json").read_bytes())["outcome"] == "clicked = 1"
    assert b".py" not in Path("clicks.onnx").read_bytes()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["m.onnx", "m.encoding.json"])
def test_an_input_is_never_overwritten(name, tmp_path):
    (tmp_path / name).write_text("precious")
    with pytest.raises(dfm.InputError, match="one of the inputs"):
        dfm.to_onnx(trained(kind="lr"), tmp_path / "m.onnx", inputs=iter([tmp_path / name]))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_missing_packages_are_named(tmp_path, monkeypatch):
    model = trained(kind="lr")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(dfm.InputError, match="pip install onnx onnxscript"):
        dfm.to_onnx(model, tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())
