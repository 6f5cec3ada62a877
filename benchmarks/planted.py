"""How well default training recovers planted effects, and how the demos' comparisons come out."""

import time

import numpy as np
import pandas as pd

import deepfm_core as dfm
from deepfm_core.demos import DEMOS


def recovery(seed: int) -> dict[str, float]:
    """Error is the RMS difference from the planted table over its own RMS: 1 is as bad as drawing zeros."""
    table, truth = dfm.simulate(seed=seed)
    model = dfm.train(table, "y")
    strongest = dfm.interactions(model, table).head(3)
    found = set(zip(strongest["field_a"], strongest["field_b"], strict=True))
    result = {"planted pairs first": float(found == set(truth.pairs))}
    for view in ("whole", "centred"):
        errors = [
            np.linalg.norm(dfm.interaction_table(model, *pair, view=view, background=table, unseen=True) - effect)
            / np.linalg.norm(effect)
            for pair, effect in truth.pairs.items()
        ]
        result[f"error of {view}"] = float(np.mean(errors))
    return result


def main() -> None:
    results = pd.DataFrame([recovery(seed) for seed in range(5)])
    print(pd.concat([results, results.agg(["mean"])]).round(3), end="\n\n")
    for demo in DEMOS.values():
        table = dfm.simulate_clicks()[0] if demo.simulated else demo.table()
        started = time.perf_counter()
        comparison = dfm.compare(table, demo.label)
        print(f"{demo.words.title} Compared in {time.perf_counter() - started:.0f} s")
        print(comparison.table("fm").round(4).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
