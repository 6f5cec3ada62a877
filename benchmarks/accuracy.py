"""Test AUC, log loss and seconds to fit on real tables, beside LightGBM and CatBoost, all at their defaults."""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score
from tables import SIX, UNTUNED, load

import deepfm_core as dfm

Scorer = Callable[[pd.DataFrame], Any]


def deepfm(table: pd.DataFrame, options: dict[str, Any], seed: int) -> Callable[[], Scorer]:
    def fit() -> Scorer:
        model = dfm.train(table, holdout=0, seed=seed, **options)
        return lambda rows: model.score(rows)["probability"]

    return fit


def trees(library: str, table: pd.DataFrame, options: dict[str, Any], seed: int) -> Callable[[], Scorer]:
    """The trees get the same columns, and are told which are categories."""
    plan = dfm.plan(table, **options)
    numbers = [column.name for column in plan.used if column.type == "number"]
    texts = {c.name: pd.Index(table[c.name].dropna().unique()) for c in plan.used if c.type != "number"}

    def inputs(rows: pd.DataFrame) -> pd.DataFrame:
        codes = {name: values.get_indexer(rows[name]) + 1 for name, values in texts.items()}
        return rows[numbers].apply(pd.to_numeric, errors="coerce").astype(float).assign(**codes)

    if library == "LightGBM":
        from lightgbm import LGBMClassifier

        model, told = LGBMClassifier(verbose=-1, random_state=seed), {"categorical_feature": list(texts)}
    else:
        from catboost import CatBoostClassifier

        model = CatBoostClassifier(verbose=0, allow_writing_files=False, random_seed=seed)
        told = {"cat_features": list(texts)}
    x, y = inputs(table), plan.target.outcomes(table)

    def fit() -> Scorer:
        model.fit(x, y, **told)
        return lambda rows: model.predict_proba(inputs(rows))[:, 1]

    return fit


LIBRARIES = {"DeepFM": deepfm, "LightGBM": partial(trees, "LightGBM"), "CatBoost": partial(trees, "CatBoost")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the tables' files")
    parser.add_argument("--tables", nargs="+", choices=SIX + UNTUNED, default=SIX)
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=list(LIBRARIES))
    parser.add_argument("--seeds", type=int, default=1, help="report the mean of this many runs")
    args = parser.parse_args()
    warnings.simplefilter("ignore", dfm.DataWarning)
    dfm.train(dfm.simulate(100)[0], "y", epochs=1)  # Imports are not timed, on either side.
    runs = []
    for name in args.tables:
        train, test, options = load(name, args.folder)
        outcome = dfm.plan(train, **options).target.outcomes(test)
        for library in args.libraries:
            for seed in range(args.seeds):
                fit = LIBRARIES[library](train, options, seed)
                started = time.perf_counter()
                score = fit()
                seconds, chance = time.perf_counter() - started, score(test)
                runs.append((library, name, roc_auc_score(outcome, chance), log_loss(outcome, chance), seconds))
    results = pd.DataFrame(runs, columns=["library", "table", "AUC", "log loss", "seconds"])
    for measure, summary in (("AUC", "mean"), ("log loss", "mean"), ("seconds", "sum")):
        table = results.pivot_table(measure, "library", "table", sort=False)
        table[summary] = table.agg(summary, axis=1)
        print(f"{measure}\n{table.round(1 if measure == 'seconds' else 4).to_string()}\n")


if __name__ == "__main__":
    main()
