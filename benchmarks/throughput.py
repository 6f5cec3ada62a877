"""Rows a second in training and in scoring, beside four other DeepFMs with the same network and batch."""

import argparse
import io
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from peers import PEERS, Columns, Peer
from workloads import ROWS, SCORED, SHAPES, categories, our_rates, seconds

import deepfm_core as dfm

US = "DeepFM Explorer"


def theirs(
    peer: Peer, table: pd.DataFrame, vocabularies: dict[str, Any], rows: int, checked: float
) -> dict[str, float]:
    """`equal` is the rate of training if the peer scored as many validation rows as this project does."""

    def encode(part: pd.DataFrame) -> Columns:
        # Several times faster than the LabelEncoder of the peers' own examples.
        return {name: values.get_indexer(part[name]) for name, values in vocabularies.items()}

    x, y = encode(table.head(rows)), table["y"].to_numpy(np.float32)[:rows]
    scored = table.head(SCORED)
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        peer.epoch(encode(table.head(4096)), y[:4096])()  # The optimiser sets itself up.
        training = seconds(peer.epoch(x, y))
        encoding, predicting = seconds(partial(encode, scored)), seconds(peer.predict(encode(scored)))
    equal = 1 / (training / rows + checked * predicting / SCORED)
    return {"train": rows / training, "equal": equal, "score": SCORED / (encoding + predicting)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    sizes, options, rows = SHAPES[args.shape]
    table = categories(ROWS, sizes)
    vocabularies = {name: pd.Index(table[name].unique()) for name in table.columns.drop("y")}
    counted = {name: len(values) for name, values in vocabularies.items()}
    peers = {name: build(counted, dfm.Settings(**options)) for name, build in PEERS.items()}
    runs = []
    for _ in range(args.repeats):  # In turns, so that a busy moment falls on all alike.
        ours = our_rates(table, options)
        checked = ours.pop("checked")
        runs.append({"library": US, "equal": ours["train"]} | ours)
        runs += [{"library": name} | theirs(peer, table, vocabularies, rows, checked) for name, peer in peers.items()]
    rates = pd.DataFrame(runs).groupby("library", sort=False).median() / 1000
    print(f"{len(sizes)} fields, {sum(counted.values()):,} values: thousands of rows a second\n{rates.round(1)}")
    best = rates.drop(US).max().fillna({"whole": rates.drop(US)["train"].max()})
    print(f"Over the fastest peer\n{(rates.loc[US] / best).round(2).to_string()}")


if __name__ == "__main__":
    main()
