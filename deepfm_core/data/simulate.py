"""Simulated tables whose true effects are known: the ad-click demo, and plain ones for tests."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from deepfm_core.data.fields import WEEKDAYS
from deepfm_core.data.keys import Floats
from deepfm_core.metrics import sigmoid

TOPICS = ("Cars", "Fashion", "Finance", "Food", "Games", "Music", "Sport", "Travel")
_AD_FIELDS = {
    "ad_topic": TOPICS,
    "site": ("Blog", "Forum", "News", "Recipes", "Shopping", "Social", "Video", "Weather"),
    "device": ("Desktop", "Phone", "Tablet", "TV"),
    "ad_format": ("Banner", "Carousel", "Native", "Pop-up", "Video"),
    "time_of_day": ("Morning", "Midday", "Evening", "Night"),
    "weekday": WEEKDAYS,
    "region": ("Central", "East", "North", "South", "West", "Islands"),
}


@dataclass(frozen=True)
class Truth:
    """What was planted, in log-odds. Every effect is centred, so each order is apart from the others."""

    main: dict[str, "pd.Series[float]"]  # Per field, the effect of each value.
    pairs: dict[tuple[str, str], pd.DataFrame]  # Per pair of fields, values × values.
    triple: tuple[str, ...]  # The fields of the three-way effect, if there is one.
    logit: Floats  # Per row.


def simulate_clicks(rows: int = 120_000, *, seed: int = 0) -> tuple[pd.DataFrame, Truth]:
    """Ad impressions with a `clicked` label: main effects, three pairs and one three-way effect."""
    pairs = (("ad_topic", "site"), ("device", "ad_format"), ("time_of_day", "weekday"))
    rng = np.random.default_rng(seed)
    table, truth = _plant(_AD_FIELDS, pairs, 0.45, ("device", "time_of_day", "region"), rows, rng)
    ages = np.arange(18, 76)
    by_age = pd.Series(0.35 * np.cos((ages - 30) / 14), ages)
    by_age -= by_age.mean()
    by_tag = pd.Series(_centred(rng.normal(size=len(TOPICS)), 0.5), TOPICS)
    table["age"] = rng.choice(ages, rows)
    held = rng.random((rows, len(TOPICS))).argsort(1) < rng.integers(1, 4, (rows, 1))
    table["interests"] = ["|".join(np.array(TOPICS)[row]) for row in held]
    logit = truth.logit + by_age[table["age"]].to_numpy() + held @ by_tag.to_numpy() / held.sum(1) - 1.8
    table["clicked"] = np.where(rng.random(rows) < sigmoid(logit), "yes", "no")
    return table, Truth(truth.main | {"age": by_age, "interests": by_tag}, truth.pairs, truth.triple, logit)


def simulate(
    rows: int = 60_000,
    *,
    seed: int = 0,
    sizes: tuple[int, ...] = (6, 8, 10, 12, 16, 20, 24, 30),
    triple: bool = False,
) -> tuple[pd.DataFrame, Truth]:
    """Independent categories f0, f1, … with a label `y`: main effects and three pairs of RMS 0.3."""
    fields = {f"f{i}": tuple(f"v{j}" for j in range(size)) for i, size in enumerate(sizes)}
    rng = np.random.default_rng(seed)
    names = rng.permutation(list(fields)).tolist()
    pairs = tuple((min(a, b), max(a, b)) for a, b in zip(names[0:6:2], names[1:6:2], strict=False))
    table, truth = _plant(fields, pairs, 0.3, ("f0", "f1", "f2") if triple else (), rows, rng)
    logit = truth.logit - 0.5
    table["y"] = (rng.random(rows) < sigmoid(logit)).astype(int)
    return table, Truth(truth.main, truth.pairs, truth.triple, logit)


def _plant(
    fields: dict[str, tuple[str, ...]],
    pairs: tuple[tuple[str, str], ...],
    strength: float,
    triple: tuple[str, ...],
    rows: int,
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, Truth]:
    codes = {name: rng.integers(len(values), size=rows) for name, values in fields.items()}
    main = {
        name: pd.Series(_centred(rng.normal(size=len(values)), rng.uniform(0.1, 0.4)), values)
        for name, values in fields.items()
    }
    logit = np.sum([effect.to_numpy()[codes[name]] for name, effect in main.items()], axis=0)
    tables = {}
    for a, b in pairs:
        effect = _centred(rng.normal(size=(len(fields[a]), 2)) @ rng.normal(size=(2, len(fields[b]))), strength)
        tables[a, b] = pd.DataFrame(effect, list(fields[a]), list(fields[b]))
        logit += effect[codes[a], codes[b]]
    if triple:
        # A product of three balanced signs has no part that one field, or two, could explain.
        signs = [_centred(np.arange(len(fields[name])) % 2.0, 1)[codes[name]] for name in triple]
        logit += 0.5 * np.prod(signs, axis=0)
    table = pd.DataFrame({name: np.array(values)[codes[name]] for name, values in fields.items()})
    return table, Truth(main, tables, triple, logit)


def _centred(effect: Floats, rms: float) -> Floats:
    for axis in range(effect.ndim):
        effect = effect - effect.mean(axis, keepdims=True)
    return np.asarray(effect * rms / np.sqrt((effect**2).mean()))
