"""Rows a second in training on a GPU, beside the same machine's CPU."""

import argparse

import pandas as pd
from workloads import ROWS, SHAPES, categories, our_rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=("cuda", "mps"))
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    runs = []
    for shape, (sizes, options, _) in SHAPES.items():
        table = categories(ROWS, sizes)
        for device in ("cpu", args.device) * args.repeats:
            runs.append({"shape": shape, "device": device} | our_rates(table, options | {"device": device}))
    rates = pd.DataFrame(runs).groupby(["shape", "device"], sort=False)[["train", "whole"]].median() / 1000
    print(f"Thousands of rows a second\n{rates.round()}")


if __name__ == "__main__":
    main()
