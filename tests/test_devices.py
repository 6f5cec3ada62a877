"""Training on a GPU. Where there is none, only the refusal is tested."""

import numpy as np
import pytest
import torch

import deepfm_core as dfm
from deepfm_core.settings import KINDS

TABLE = dfm.simulate_clicks(4000)[0]  # With tags and numbers.
QUICK = {"types": {"age": "scaled"}, "hidden": (16, 8), "embedding_size": 4, "epochs": 3}
PRESENT = {device: torch.get_device_module(device).is_available() for device in ("cuda", "mps")}


@pytest.fixture(params=PRESENT)
def device(request):
    if not PRESENT[request.param]:
        pytest.skip(f"no {request.param} device")
    return request.param


@pytest.mark.parametrize("absent", [device for device, present in PRESENT.items() if not present])
def test_an_absent_device_is_refused(absent):
    with pytest.raises(dfm.InputError, match=f'no "{absent}" device'):
        dfm.train(TABLE, "clicked", device=absent)


def test_a_device_trains_the_cpus_model_of_every_kind_and_saves_it_for_the_cpu(device, tmp_path):
    two = dict(zip(("user", "item"), TABLE.columns, strict=False))
    extras = ({"batch_norm": True}, {"projection": True, "fm_dropout": 0.1}, {"activation": "gelu"})
    for options in (*({"kind": kind} | (two if kind == "mf" else {}) for kind in KINDS), *extras):
        dfm.train(TABLE, "clicked", device=device, **QUICK | options).save(tmp_path / "m.deepfm")
        found = dfm.load(tmp_path / "m.deepfm").score(TABLE)["logit"]
        expected = dfm.train(TABLE, "clicked", **QUICK | options).score(TABLE)["logit"]
        assert np.std(found - expected) < 0.05 * np.std(expected), options


def test_a_device_gives_the_same_model_twice(device):
    first, second = (dfm.train(TABLE, "clicked", device=device, **QUICK).score(TABLE) for _ in range(2))
    assert first.equals(second)
