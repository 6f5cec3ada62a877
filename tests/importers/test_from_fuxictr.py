"""FuxiCTR, against its own FeatureProcessor."""

import numpy as np
import pandas as pd
import pytest
import torch
from libraries import (
    GENRES,
    QUIET,
    assert_explained,
    assert_left_alone,
    assert_matches,
    example,
    make_table,
    need,
    teach,
)

import deepfm_core as dfm

FeatureProcessor, pl = need("fuxictr.preprocess").FeatureProcessor, need("polars")
pytestmark = QUIET

WHOLE = make_table().mask(np.random.default_rng(1).random((900, 7)) < [0.05] * 6 + [0]).convert_dtypes()
TABLE = WHOLE[:600]
LATER = WHOLE[600:].replace({"city": {"Lima": "Atlantis"}})
LATER["genres"] = LATER["genres"].str.replace("War", "Western|Music|Epic")
FEATURES = {
    "city": {"dtype": "str", "type": "categorical"},
    "age": {"dtype": "float", "type": "numeric", "normalizer": "StandardScaler", "fill_na": 40},
    "favourite": {"dtype": "str", "type": "categorical"},
    "genres": {"dtype": "str", "type": "sequence", "splitter": "|", "max_len": 3},
    "user": {"dtype": "int", "type": "categorical", "min_categr_count": 2},
    "price": {"dtype": "float", "type": "numeric", "normalizer": "MinMaxScaler"},
}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def encode(processor, table):
    encoded = processor.transform(processor.preprocess(pl.from_pandas(table).lazy()).collect().to_dict(as_series=False))
    return {name: torch.tensor(cells) for name, cells in encoded.items()}


def frame(batch):
    return pd.DataFrame({name: cells.tolist() for name, cells in batch.items()})


def trained(changes=None, **dnn):
    space = {}
    exec(example("FuxiCTR").partition("\nfeatures =")[0], space)  # The DeepFM class of the docs.
    features = [
        {"name": name, "active": True} | spec | (changes or {}).get(name, {}) for name, spec in FEATURES.items()
    ]
    processor = FeatureProcessor(features, {"name": "y", "dtype": "float"}, "films", data_root=".")
    processor.fit(processor.preprocess(pl.from_pandas(TABLE).lazy()))
    torch.manual_seed(0)
    net, batch = space["DeepFM"](processor.feature_map, 4, **{"hidden_units": [8, 6]} | dnn), encode(processor, TABLE)
    net.reset_parameters()
    return teach(net, lambda: net(batch)["y_pred"], TABLE["y"].astype(int)), processor


@pytest.mark.parametrize(
    ("changes", "dnn"),
    [
        ({}, {}),
        ({}, {"batch_norm": True, "dropout_rates": 0.2, "hidden_activations": "Tanh"}),
        ({}, {"batch_norm": True, "bn_only_once": True, "use_bias": False, "hidden_activations": "GELU"}),
        ({}, {"hidden_activations": ["SiLU", None]}),
        ({}, {"hidden_units": []}),
        ({"genres": {"padding": "pre", "share_embedding": "favourite"}}, {}),
        ({"genres": {"feature_encoder": "layers.MaskedSumPooling()", "max_len": 0}}, {}),
        ({"city": {"fill_na": "Oslo", "feature_encoder": "nn.Tanh()"}, "user": {"type": "meta"}}, {}),
    ],
)
def test_rows_outside_the_sample_match(changes, dnn):
    net, processor = trained(changes, **dnn)
    sample, later = frame(encode(processor, TABLE[:200])), encode(processor, LATER)
    expected = net(later)["y_pred"]
    from_raw, from_encoded = (dfm.from_fuxictr(net, one, vocabularies=processor) for one in (TABLE[:200], sample))
    assert_matches(from_raw, LATER, expected)
    assert_matches(from_encoded, LATER, expected)
    assert_matches(dfm.from_fuxictr(net, sample), frame(later), expected)
    assert from_raw.target.column == "y"
    counts = (dfm.embeddings(model, "genres")["rows"].to_dict() for model in (from_raw, from_encoded))
    assert next(counts) == next(counts)


def test_pretrained_embeddings():
    np.savez("genres.npz", key=GENRES, value=np.random.default_rng(0).normal(size=(len(GENRES), 3)))
    pretrained = {"pretrained_emb": "genres.npz", "pretrain_dim": 3, "pretrain_usage": "concat"}
    net, processor = trained({"favourite": pretrained})
    model = dfm.from_fuxictr(net, TABLE[:99], vocabularies=processor)
    assert_matches(model, LATER, net(encode(processor, LATER))["y_pred"])


def test_the_vocabulary_file():
    net, processor = trained()
    with pytest.raises(dfm.InputError, match='normalised "age", "price"'):
        dfm.from_fuxictr(net, TABLE, vocabularies=processor.vocab_file)
    options = {"scalers": processor, "fill": {"age": 40, "price": 0, "user": 0}, "truncating": "post"}
    model = dfm.from_fuxictr(net, TABLE[:99], vocabularies=processor.vocab_file, **options)
    assert_matches(model, LATER, net(encode(processor, LATER))["y_pred"])
    for path, message in (("none.json", "Cannot open"), (processor.json_file, "not the feature_vocab")):
        with pytest.raises(dfm.InputError, match=message):
            dfm.from_fuxictr(net, TABLE, vocabularies=path, **options)


@pytest.mark.parametrize(
    ("changes", "dnn", "message"),
    [
        ({}, {"hidden_activations": "Dice"}, "Dice"),
        ({}, {"hidden_activations": ["ReLU", "Tanh"]}, 'mixes the activations "ReLU", "Tanh"'),
        ({"age": {"feature_encoder": "nn.ReLU()"}}, {}, 'feature_encoder ReLU of "age"'),
        ({"genres": {"feature_encoder": ["layers.MaskedSumPooling()", "nn.Tanh()"]}}, {}, 'Sequential of "genres"'),
        ({"genres": {"fill_na": "Drama"}}, {}, 'empty text from fill_na="Drama"'),
        ({"favourite": {"preprocess": "copy_from(city)"}}, {}, r"preprocess=copy_from\(city\)"),
    ],
)
def test_refusals_name_the_cause(changes, dnn, message):
    net, processor = trained(changes, **dnn)
    with pytest.raises(dfm.InputError, match=message):
        dfm.from_fuxictr(net, TABLE, vocabularies=processor)


@pytest.mark.parametrize(("row", "value", "message"), [(0, 0.1, "padding row"), (2, 0, "vector of zeros")])
def test_rows_that_upset_its_averaging_are_refused(row, value, message):
    net, processor = trained()
    net.embedding_layer.embedding_layer.embedding_layers["genres"].weight.data[row] = value
    with pytest.raises(dfm.InputError, match=message):
        dfm.from_fuxictr(net, TABLE, vocabularies=processor)


def test_the_network_is_left_alone():
    net, processor = trained(batch_norm=True, dropout_rates=0.2)
    assert_left_alone(net, lambda: dfm.from_fuxictr(net, TABLE, vocabularies=processor))


def test_every_explanation_works():
    net, processor = trained()
    assert_explained(dfm.from_fuxictr(net, TABLE[:200], vocabularies=processor), TABLE)


def test_the_example_in_the_docs():
    exec(example("FuxiCTR"), {})
    assert dfm.load("production.deepfm").columns == ["site", "device", "ad_topic", "age", "interests"]
