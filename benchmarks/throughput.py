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


def theirs(peer: Peer, table: pd.DataFrame, vocabularies: dict[str, Any], rows: int) -> dict[str, float]:
    def encode(part: pd.DataFrame) -> Columns:
        # Several times faster than the LabelEncoder of the peers' own examples.
        return {name: values.get_indexer(part[name]) for name, values in vocabularies.items()}

    x, y = encode(table.head(rows)), table["y"].to_numpy(np.float32)[:rows]
    scored = table.head(SCORED)
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        peer.epoch(encode(table.head(4096)), y[:4096])()  # The optimiser sets itself up.
        training = seconds(peer.epoch(x, y))
        scoring = seconds(partial(encode, scored)) + seconds(peer.predict(encode(scored)))
    return {"train": rows / training, "score": SCORED / scoring}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    sizes, options, rows = SHAPES[args.shape]
    table = categories(ROWS, sizes)
    vocabularies = {name: pd.Index(table[name].unique()) for name in table.columns.drop("y")}
    counted = {name: len(values) for name, values in vocabularies.items()}
    peers = {name: build(counted, dfm.Settings(**options)) for name, build in PEERS.items()}
    runs = []
    for _ in range(args.repeats):  # In turns, so that a busy moment falls on all alike.
        runs.append({"library": US} | our_rates(table, options))
        runs += [{"library": name} | theirs(peer, table, vocabularies, rows) for name, peer in peers.items()]
    rates = pd.DataFrame(runs).groupby("library", sort=False).median() / 1000
    print(f"{len(sizes)} fields, {sum(counted.values()):,} values: thousands of rows a second\n{rates.round()}")
    best = rates.drop(US).max().fillna({"whole": rates.drop(US)["train"].max()})
    print(f"Over the fastest peer\n{(rates.loc[US] / best).round(1).to_string()}")


if __name__ == "__main__":
    main()
