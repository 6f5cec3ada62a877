import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from tables import scrambled, shop, trained

import deepfm_core as dfm
from deepfm_core.model.storage import from_bytes, to_bytes

RELEASED = Path(__file__).with_name("models")


@pytest.mark.parametrize("name", ["v1-deepfm", "v1-wide-deep", "v1-deep-ffm", "v1-deep-fwfm"])
def test_released_files_open_whole(name):
    """These files stand for everyone's saved models. Never regenerate them."""
    model, table = dfm.load(RELEASED / f"{name}.deepfm"), dfm.read_table(RELEASED / "v1-table.csv")
    expected = pd.read_csv(RELEASED / f"{name}.csv")
    np.testing.assert_allclose(model.score(table.head(len(expected))), expected, atol=1e-5)
    assert (model.words.noun, model.label("city"), model.target.positive) == ("customer", "Home city", ("yes",))
    assert model.training.settings.kind == name.removeprefix("v1-")
    result = dfm.evaluate(model, table)
    assert (result.scope, result.rows) == ("held-out", model.training.held_out.rows)
    assert result.auc == pytest.approx(model.training.held_out.auc, abs=1e-3)


def test_everything_survives_a_round_trip():
    model = trained().reworded(title="Wer kauft? 買う", noun="customer", labels={"city": "Stadt"})
    again = from_bytes(to_bytes(model), "m")
    assert (again.words, again.target, again.training) == (model.words, model.target, model.training)
    assert [vars(a)["values"] for a in again.schema.fields] == [a.values for a in model.schema.fields]
    assert to_bytes(again) == to_bytes(model)


@given(st.floats(0, 1, exclude_max=True))
def test_a_cut_file_is_refused(share):
    data = to_bytes(scrambled())
    with pytest.raises(dfm.InputError, match=r"cut short|not a DeepFM"):
        from_bytes(data[: int(share * len(data))], "m")


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 7))
def test_a_flipped_bit_is_refused_or_harmless(share, bit):
    whole = to_bytes(scrambled())
    data = bytearray(whole)
    data[int(share * len(data))] ^= 1 << bit
    try:
        model = from_bytes(bytes(data), "m")
    except dfm.InputError:
        return
    assert to_bytes(model) == whole


@pytest.mark.parametrize(
    "data", [b"", b"a,b\n1,2\n", pickle.dumps({"deepfm": 1}), safetensors.torch.save({"x": torch.ones(2)})]
)
def test_a_foreign_file_is_named_as_such(data):
    with pytest.raises(dfm.InputError, match="not a DeepFM Explorer model"):
        from_bytes(data, "other.bin")


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(dfm.InputError, match=r"version 7.*Upgrade"):
        from_bytes(to_bytes(scrambled()).replace(b'version\\":1', b'version\\":7'), "m")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "m.deepfm"
    path.write_bytes(b"old")
    monkeypatch.setattr("os.fsync", lambda _: (_ for _ in ()).throw(OSError(28, "No space left")))
    with pytest.raises((OSError, dfm.InputError), match="No space"):
        scrambled().save(path)
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("m.deepfm", b"old")]


def test_the_file_holds_no_left_out_column():
    table = shop(400).assign(email=[f"person{i}@example.com" for i in range(400)])
    assert b"example.com" not in to_bytes(dfm.train(table, "bought", epochs=1))
