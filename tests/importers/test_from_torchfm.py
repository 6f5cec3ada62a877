"""torchfm, and with it all that the importers share: vocabularies, the sample's form, the label."""

import numpy as np
import pandas as pd
import pytest
import torch
from libraries import QUIET, assert_explained, assert_left_alone, assert_matches, example, make_table, need, teach
from sklearn.preprocessing import LabelEncoder, OrdinalEncoder

import deepfm_core as dfm

DeepFM = need("torchfm.model.dfm").DeepFactorizationMachineModel
pytestmark = QUIET

NAMES = ["city", "user", "favourite"]
TABLE = make_table()[[*NAMES, "y"]]
RAW = TABLE[NAMES]
ENCODERS = {name: LabelEncoder().fit(TABLE[name]) for name in NAMES}
ENCODED = pd.DataFrame({name: ENCODERS[name].transform(TABLE[name]) for name in NAMES})
SIZES = [len(ENCODERS[name].classes_) for name in NAMES]


def trained(encoded=ENCODED, sizes=SIZES, cls=DeepFM):
    torch.manual_seed(0)
    net, x = cls(sizes, 4, (8, 6), 0.2), torch.tensor(encoded.to_numpy(np.int64))
    return teach(net, lambda: net(x), TABLE["y"]), x


@pytest.mark.parametrize(
    "vocabularies",
    [
        ENCODERS,
        {name: list(one.classes_) for name, one in ENCODERS.items()},
        {name: {value: i for i, value in reversed(list(enumerate(one.classes_)))} for name, one in ENCODERS.items()},
        {name: OrdinalEncoder().fit(RAW[[name]].to_numpy()) for name in NAMES},
        OrdinalEncoder().fit(TABLE[["y", *NAMES[::-1]]]),
    ],
)
@pytest.mark.parametrize(
    "sample", [RAW, ENCODED, ENCODED.astype(float), ENCODED.assign(city=RAW["city"], user=RAW["user"])]
)
def test_rows_outside_the_sample_match(vocabularies, sample):
    net, x = trained()
    model = dfm.from_torchfm(net, sample[:200], vocabularies=vocabularies)
    assert_matches(model, RAW[200:], net(x[200:]))
    for name in NAMES:
        counts = RAW[name][:200].astype(str).value_counts()
        assert dfm.embeddings(model, name)["rows"].to_dict() == counts.to_dict()


def test_without_vocabularies_it_reads_indices():
    net, x = trained()
    unnamed = pd.DataFrame(x.numpy())
    assert_matches(dfm.from_torchfm(torch.nn.DataParallel(net), unnamed[:50]), unnamed, net(x))


def test_unseen_values_get_the_mean_and_are_reported():
    net, x = trained()
    with pytest.warns(dfm.DataWarning, match='no row for unseen values of "city", "user", "favourite"'):
        model = dfm.from_torchfm(net, RAW[:200], vocabularies=ENCODERS)
    for table in (net.embedding.embedding.weight, net.linear.fc.weight):
        table.data[0] = table.data[x[:200, 0]].mean(0)
    x[:, 0] = 0
    assert_matches(model, RAW.assign(city="Atlantis"), net(x))
    assert_matches(model, RAW.assign(city=None), net(x))


def test_an_ordinal_encoder_with_rare_missing_and_unseen_values():
    raw = RAW.assign(city=RAW["city"].mask(RAW.index % 7 == 0))
    options = {"handle_unknown": "use_encoded_value", "unknown_value": 301, "encoded_missing_value": 300}
    encoder = OrdinalEncoder(min_frequency=3, **options).fit(raw)
    net, _ = trained(pd.DataFrame(encoder.transform(raw)), [302] * 3)
    later = raw.assign(user=raw["user"] + 20)
    model = dfm.from_torchfm(net, raw[:100], vocabularies=encoder)
    assert_matches(model, later, net(torch.tensor(encoder.transform(later)).long()))


def test_fill_and_the_special_keys():
    net, x = trained()
    cities = dict(zip([None, "__OOV__", *ENCODERS["city"].classes_[2:]], range(5), strict=True))
    raw = RAW.replace({"city": {"007": None}, "favourite": {"War": None}})
    for sample in (raw, ENCODED):
        model = dfm.from_torchfm(net, sample, vocabularies=ENCODERS | {"city": cities}, fill={"favourite": "War"})
        assert_matches(model, raw, net(x))


def test_small_numbers_that_could_be_either_are_asked_about():
    net, x = trained()
    shifted = {"city": [1, 2, 3, 4, 5]}
    sample = ENCODED[ENCODED["city"] > 0]
    with pytest.raises(dfm.InputError, match=r'"city" could hold raw values.*encoded=True'):
        dfm.from_torchfm(net, sample, vocabularies=shifted)
    for encoded, listed in ((True, "2345"), (False, "1234")):
        model = dfm.from_torchfm(net, sample, vocabularies=shifted, encoded=encoded)
        assert "".join(dfm.embeddings(model, "city").index) == listed
        assert_matches(model, ENCODED.assign(city=ENCODED["city"] + 1), net(x))


def test_the_label():
    net, _ = trained()

    def imported(cells, **options):
        return dfm.from_torchfm(net, ENCODED if cells is None else ENCODED.assign(y=cells), label="y", **options)

    words = TABLE["y"].map({1: "stayed", 0: "left"})
    area = dfm.evaluate(imported(TABLE["y"]), ENCODED.assign(y=TABLE["y"])).auc
    assert dfm.evaluate(imported(words, positive="stayed"), ENCODED.assign(y=words)).auc == area
    assert dfm.evaluate(imported(None), ENCODED.assign(y=TABLE["y"] == 1)).auc == area
    assert imported(0).words.outcome == "has y = 1"
    for cells in (words, TABLE["y"] + 1):
        with pytest.raises(dfm.InputError, match="Say with positive="):
            imported(cells)
    with pytest.raises(dfm.InputError, match='Add the column "y"'):
        imported(None, positive="stayed")


@pytest.mark.parametrize(
    ("sample", "options", "message"),
    [
        (RAW, {}, r'"city" holds .* give this column\'s vocabulary'),
        (TABLE, {"vocabularies": ENCODERS}, "has 3 fields, and the sample has 4"),
        (RAW[:0], {"vocabularies": ENCODERS}, "no rows"),
        (ENCODED.to_numpy(), {}, "Expected a DataFrame"),
        (RAW[NAMES[::-1]], {"vocabularies": ENCODERS}, '"favourite" has the index 5, but the network has 0 to 4'),
        (ENCODED, {"vocabularies": {"town": ["a"]}}, 'names "town"'),
        (ENCODED, {"vocabularies": ENCODERS["city"]}, "Give a dict by column name"),
        (ENCODED, {"vocabularies": {"city": {0: "Oslo"}}}, "must map each value to its index"),
        (ENCODED, {"vocabularies": {"city": {"a", "b"}}}, "Cannot read the set"),
        (ENCODED, {"vocabularies": {"city": ["Oslo", "Oslo ", "Lima"]}}, "tells apart .*'Oslo '"),
        (ENCODED, {"vocabularies": {"city": dict(zip("abcd", range(1, 5), strict=True))}}, '"__OOV__": 0'),
        (ENCODED.assign(city="x"), {"vocabularies": {"city": ["a"]}}, "has none of the sample's values"),
        (ENCODED.assign(city=None), {}, "is empty"),
        (ENCODED, {"fill": {"town": 0}}, 'fill= names "town"'),
        (ENCODED, {"positive": 1}, "needs label="),
    ],
)
def test_bad_input_is_named(sample, options, message):
    with pytest.raises(dfm.InputError, match=message):
        dfm.from_torchfm(DeepFM(SIZES, 4, (8,), 0), sample, **options)


def test_what_is_not_a_deepfm_is_refused():
    class Warmer(DeepFM):
        def forward(self, x):
            return torch.sigmoid(super().forward(x).logit() * 1.001)

    class Capped(DeepFM):
        def forward(self, x):
            return super().forward(x).clamp(max=0.5)

    broken = DeepFM(SIZES, 4, (8,), 0)
    broken.linear.bias.data[0] = torch.nan
    for net, message in (
        (trained(cls=Warmer)[0], "Warmer.forward must compute something other"),
        (trained(cls=Capped)[0], "does not end in a sigmoid"),
        (need("torchfm.model.fm").FactorizationMachineModel(SIZES, 4), 'has no "mlp"'),
        (broken.state_dict(), "Expected the live"),
        (broken, "NaN"),
    ):
        with pytest.raises(dfm.InputError, match=message):
            dfm.from_torchfm(net, ENCODED)


def test_logits_beyond_a_float32_probability():
    net, _ = trained()
    before = dfm.from_torchfm(net, ENCODED).score(ENCODED)["logit"]
    net.linear.bias.data += 30
    np.testing.assert_allclose(dfm.from_torchfm(net, ENCODED).score(ENCODED)["logit"], before + 30, atol=1e-4)


def test_a_large_vocabulary():
    size, rng = 300_000, np.random.default_rng(0)
    users = {f"u{i}": int(index) for i, index in enumerate(rng.permutation(size))}
    raw = ENCODED.assign(user=[f"u{i}" for i in rng.integers(size, size=len(ENCODED))])
    net, x = trained(raw.assign(user=raw["user"].map(users)), [5, size, 6])
    assert_matches(dfm.from_torchfm(net, raw[:50], vocabularies={"user": users}), raw, net(x))


def test_the_network_is_left_alone():
    net, _ = trained()
    assert_left_alone(net, lambda: dfm.from_torchfm(net, ENCODED))


def test_every_explanation_works():
    assert_explained(dfm.from_torchfm(trained()[0], TABLE[:200], vocabularies=ENCODERS, label="y"), TABLE)


def test_the_example_in_the_docs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(example("torchfm"), {})
    assert dfm.load("production.deepfm").columns == ["site", "device", "ad_topic"]
