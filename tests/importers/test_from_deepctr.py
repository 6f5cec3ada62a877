"""DeepCTR-Torch, and with it the scalers."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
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
from sklearn import preprocessing

import deepfm_core as dfm

models, inputs = need("deepctr_torch.models"), need("deepctr_torch.inputs")
pytestmark = QUIET

TABLE = make_table()
NUMBERS = ["age", "price"]
SCALER = preprocessing.MinMaxScaler().fit(TABLE[NUMBERS])
TAGS = {genre: i for i, genre in enumerate(GENRES, 1)}
ENCODERS = {name: preprocessing.LabelEncoder().fit(TABLE[name]) for name in ("city", "user")} | {"favourite": TAGS}
KNOWN = {"vocabularies": ENCODERS, "scalers": SCALER}

CITY, USER, FAVOURITE = (inputs.SparseFeat(*one, 4) for one in (("city", 5), ("user", 300), ("favourite", 7)))
AGE, PRICE = map(inputs.DenseFeat, NUMBERS)


def genres(maxlen=4, **options):
    return inputs.VarLenSparseFeat(inputs.SparseFeat("genres", 7, 4, embedding_name="favourite"), maxlen, **options)


ALL = [AGE, genres(), CITY, PRICE, USER, FAVOURITE]


def encode(table, scaler=SCALER, tags=TAGS, cut=slice(4), maxlen=4):
    lists = [[tags[tag] for tag in cell.split("|") if tag][cut] for cell in table["genres"]]
    encoded = table.assign(
        city=ENCODERS["city"].transform(table["city"]),
        user=ENCODERS["user"].transform(table["user"]),
        favourite=table["favourite"].map(tags),
        genres=[cell + [0] * (maxlen - len(cell)) for cell in lists],
        length=list(map(len, lists)),
    )
    encoded[NUMBERS] = scaler.transform(table[NUMBERS])
    return encoded


ENCODED = encode(TABLE)


def feed(net, encoded):
    return [np.array(encoded[name].tolist()).reshape(len(encoded), -1) for name in net.feature_index]


def trained(linear=ALL, deep=ALL, encoded=ENCODED, cls=models.DeepFM, **options):
    net = cls(linear, deep, **{"dnn_hidden_units": (8, 6), "init_std": 0.2} | options)
    x = torch.tensor(np.hstack(feed(net, encoded))).float()
    return teach(net, lambda: net(x), TABLE["y"])


@pytest.mark.parametrize(
    ("linear", "deep", "options"),
    [
        (ALL, ALL, {}),
        (ALL, ALL, {"dnn_use_bn": True, "dnn_dropout": 0.3, "dnn_activation": "sigmoid"}),
        (ALL, ALL, {"dnn_activation": "linear"}),
        (ALL, ALL, {"dnn_activation": torch.nn.LeakyReLU}),
        (ALL, ALL, {"dnn_hidden_units": ()}),
        (ALL, ALL, {"cls": models.WDL}),
        (ALL, [], {}),
        ([], ALL, {}),
        ([PRICE, USER, genres(combiner="sum")], [FAVOURITE, genres(), AGE, CITY], {}),
        ([genres(), AGE], [genres(combiner="sum"), PRICE, AGE, USER], {}),
        ([CITY, genres(combiner="sum")], [AGE, PRICE], {}),
        (ALL, [inputs.SparseFeat("city", 5, 2), AGE, inputs.SparseFeat("user", 300, 7)], {"use_fm": False}),
        ([genres(length_name="length"), CITY], [USER, genres(length_name="length")], {}),
    ],
)
def test_rows_outside_the_sample_match(linear, deep, options):
    net = trained(linear, deep, **options)
    expected, raw = net.predict(feed(net, ENCODED[200:])), TABLE.assign(length=ENCODED["length"])
    from_raw, from_encoded = (dfm.from_deepctr(net, sample[:200], **KNOWN) for sample in (raw, ENCODED))
    assert_matches(from_raw, TABLE[200:], expected)
    assert_matches(from_encoded, TABLE[200:], expected)
    assert_matches(dfm.from_deepctr(net, ENCODED[:200]), ENCODED[200:], expected)
    for one, other in zip(from_raw.schema.fields, from_encoded.schema.fields, strict=True):
        assert (one.values, one.counts) == (other.values, other.counts)


def test_its_own_training_loop():
    net = models.DeepFM(ALL, ALL, dnn_hidden_units=(8,), dnn_use_bn=True)
    net.compile("adam", "binary_crossentropy")
    net.fit(feed(net, ENCODED), TABLE["y"].to_numpy(), batch_size=32, epochs=3, verbose=0)
    assert_matches(dfm.from_deepctr(net, TABLE[:100], **KNOWN), TABLE, net.predict(feed(net, ENCODED)))


@pytest.mark.parametrize("spell", [lambda tags: tags.split("|") if tags else [], lambda tags: tags.replace("|", ", ")])
def test_tags_as_lists_or_text(spell):
    net, table = trained(), TABLE.assign(genres=TABLE["genres"].map(spell))
    assert_matches(dfm.from_deepctr(net, table[:99], **KNOWN), table, net.predict(feed(net, ENCODED)))


@pytest.mark.parametrize(("truncating", "cut"), [("post", slice(2)), ("pre", slice(-2, None))])
def test_long_lists_are_cut_as_told(truncating, cut):
    columns, encoded = [genres(2), CITY, FAVOURITE], encode(TABLE, cut=cut, maxlen=2)
    net = trained(columns, columns, encoded)
    with pytest.raises(dfm.InputError, match=r'"genres" has 4 tags.*truncating='):
        dfm.from_deepctr(net, TABLE, **KNOWN)
    assert_matches(dfm.from_deepctr(net, TABLE, truncating=truncating, **KNOWN), TABLE, net.predict(feed(net, encoded)))


@pytest.mark.parametrize("length", [None, "length"])
def test_a_tag_at_index_0_counts_only_with_a_length(length):
    tags = {genre: i for i, genre in enumerate(GENRES)}
    columns, encoded = [genres(length_name=length), CITY, FAVOURITE], encode(TABLE, tags=tags)
    net = trained(columns, columns, encoded)
    model = dfm.from_deepctr(net, TABLE[:99], vocabularies=ENCODERS | {"favourite": tags})
    assert_matches(model, TABLE, net.predict(feed(net, encoded)))
    if length:
        with pytest.raises(dfm.InputError, match='"length" is not the number of indices'):
            dfm.from_deepctr(net, encoded)


def test_a_dense_feature_of_several_numbers():
    columns = [inputs.DenseFeat("pair", 2), CITY, AGE]
    encoded = ENCODED.assign(pair_0=ENCODED["price"], pair_1=ENCODED["age"] ** 2)
    encoded["pair"] = encoded[["pair_0", "pair_1"]].to_numpy().tolist()
    net = trained(columns, columns, encoded)
    assert_matches(dfm.from_deepctr(net, encoded[:99]), encoded, net.predict(feed(net, encoded)))


@pytest.mark.parametrize(
    "scaler",
    [
        preprocessing.StandardScaler(),
        preprocessing.RobustScaler(),
        preprocessing.MaxAbsScaler(),
        preprocessing.MinMaxScaler((-1, 1), clip=True),
    ],
)
def test_scalers_and_missing_numbers(scaler):
    scaler.fit(TABLE[NUMBERS][:30])
    gaps = TABLE.assign(age=TABLE["age"].mask(TABLE.index % 5 == 0))
    encoded = encode(gaps.fillna({"age": 0}), scaler)
    net = trained(encoded=encoded)
    model = dfm.from_deepctr(net, gaps[:200], vocabularies=ENCODERS, scalers=scaler, fill={"age": 0})
    assert_matches(model, gaps, net.predict(feed(net, encoded)))


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.floats(-1e9, 1e9), st.floats(1e-3, 1e7), st.sampled_from(["StandardScaler", "MinMaxScaler"]))
def test_a_scaler_is_read_at_any_offset_and_size(offset, size, kind):
    table = TABLE.assign(age=TABLE["age"] * size + offset)
    scaler = getattr(preprocessing, kind)().fit(table[NUMBERS])
    net = trained([AGE], [AGE, PRICE])
    model = dfm.from_deepctr(net, table[:50], scalers=scaler, encoded=False)
    expected = net.predict(feed(net, encode(table, scaler)))[:, 0]
    np.testing.assert_allclose(model.score(table)["probability"], expected, atol=1e-5)


def test_a_missing_number_is_the_mean_unless_told():
    net, gaps = trained(), TABLE.assign(age=TABLE["age"].mask(TABLE.index % 5 == 0))
    scalers = {"age": (18, 61), "price": preprocessing.MinMaxScaler().fit(TABLE[["price"]].to_numpy())}
    with pytest.warns(dfm.DataWarning, match='Missing values of "age"'):
        model = dfm.from_deepctr(net, gaps, vocabularies=ENCODERS, scalers=scalers)
    assert_matches(model, gaps, net.predict(feed(net, encode(gaps.fillna({"age": gaps["age"].mean()})))))


def test_vocabularies_alone_leave_numbers_as_the_network_reads_them():
    net = trained()
    with pytest.warns(dfm.DataWarning, match='"age", "price" enter unscaled'):
        model = dfm.from_deepctr(net, ENCODED, vocabularies=ENCODERS)
    assert_matches(model, TABLE.assign(**ENCODED[NUMBERS]), net.predict(feed(net, ENCODED)))
    with pytest.raises(dfm.InputError, match=r'as large as those of .*"price"'):
        dfm.from_deepctr(net, ENCODED.assign(price=TABLE["price"] * 1e5))


@pytest.mark.parametrize(
    ("columns", "built", "options", "message"),
    [
        (ALL, {"task": "regression"}, {}, 'task="regression"'),
        (ALL, {"dnn_activation": "prelu"}, {}, "PReLU"),
        (ALL, {"dnn_activation": "dice"}, {}, "Dice"),
        ([CITY, genres(combiner="max")], {}, {}, 'combiner="max" of "genres"'),
        ([CITY, CITY], {}, {}, 'Declaring "city" twice'),
        ([inputs.SparseFeat("town", 3)], {}, {}, 'lacks the column "town"'),
        (ALL, {}, {"label": "city"}, "is an input"),
        (ALL, {}, {"truncating": "both"}, '"pre" or "post"'),
        (ALL, {}, {"fill": {"age": "young"}}, "must be a number"),
        (ALL, {}, {"scalers": {"age": (0, 0)}}, "scale above 0"),
        (ALL, {}, {"scalers": {"age": SCALER}}, "fitted on that column"),
        (ALL, {}, {"scalers": preprocessing.PowerTransformer().fit(TABLE[NUMBERS])}, "PowerTransformer"),
        (ALL, {}, {"scalers": {"age": preprocessing.FunctionTransformer(np.log1p)}}, "more than shift and scale"),
        (ALL, {}, {"vocabularies": {"genres": TAGS | {"__OOV__": 0}}}, "unseen tags"),
    ],
)
def test_refusals_name_the_cause(columns, built, options, message):
    with pytest.raises(dfm.InputError, match=message):
        dfm.from_deepctr(models.DeepFM(columns, columns, **built), ENCODED, **options)


def test_another_architecture_is_refused_by_its_extra_part():
    with pytest.raises(dfm.InputError, match='"cin"'):
        dfm.from_deepctr(trained(ALL, [CITY, USER], cls=models.xDeepFM, cin_layer_size=(4, 4)), ENCODED)


def test_the_network_is_left_alone():
    net = trained(dnn_use_bn=True, dnn_dropout=0.2)
    assert_left_alone(net, lambda: dfm.from_deepctr(net, TABLE, **KNOWN))


@pytest.mark.parametrize(("linear", "deep"), [(ALL, ALL), ([PRICE, USER, genres(combiner="sum")], ALL[:3] + ALL[5:])])
def test_every_explanation_works(linear, deep):
    assert_explained(dfm.from_deepctr(trained(linear, deep), TABLE[:200], label="y", **KNOWN), TABLE)


def test_the_example_in_the_docs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(example("DeepCTR-Torch"), {})
    assert dfm.load("production.deepfm").columns == ["site", "device", "ad_topic", "age"]
