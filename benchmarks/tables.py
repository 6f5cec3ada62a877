"""The real tables of the accuracy benchmark. docs/benchmarks.md says where to get each file."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import deepfm_core as dfm

SIX = ("flights", "ml100k", "adult", "bank", "amazon", "coupon")
UNTUNED = ("telco", "criteo", "clicks")
_FILES: dict[str, tuple[str, dict[str, Any]]] = {
    "adult": ("adult.data", {"label": "column_15"}),
    "bank": ("bank-full.csv", {"label": "y", "drop": ["duration"]}),  # Known only after the call.
    "amazon": ("amazon-access.csv", {"label": "ACTION"}),
    "coupon": ("in-vehicle-coupon-recommendation.csv", {"label": "Y"}),
    "telco": ("Telco-Customer-Churn.csv", {"label": "Churn"}),
    "criteo": ("criteo-1k.txt", {"label": "column_1"}),
}


def load(name: str, folder: Path) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, Any]]:
    """Training rows, test rows, and what `train` must be told of the columns."""
    options: dict[str, Any]
    if name == "flights":
        table, options = _flights(folder), {"label": "late"}
    elif name == "clicks":
        table, options = dfm.simulate_clicks()[0], {"label": "clicked"}
    elif name == "ml100k":
        table, options = _movies(folder), {"label": "rating", "threshold": 4}
    else:
        file, options = _FILES[name]
        table = dfm.read_table(folder / file)
    order, cut = np.random.default_rng(0).permutation(len(table)), int(0.8 * len(table))
    return table.iloc[order[:cut]], table.iloc[order[cut:]], options


def _flights(folder: Path) -> pd.DataFrame:
    """The demo's rows, but in the source's order, which the split depends on."""
    flights = pd.read_csv(folder / "flights.csv.zip").dropna(subset="arr_delay")
    day = pd.to_datetime(flights[["year", "month", "day"]]).dt
    table = flights[["carrier", "origin", "dest", "hour"]]
    return table.assign(month=day.month_name(), weekday=day.day_name(), late=flights["arr_delay"] >= 15)


def _movies(folder: Path) -> pd.DataFrame:
    ratings, users, items = (
        pd.read_csv(folder / f"ml-100k.{part}", sep="\t").rename(columns=lambda name: name.split(":")[0])
        for part in ("inter", "user", "item")
    )
    table = ratings.merge(users, how="left").merge(items, how="left")
    table["genres"] = table["class"].str.replace(" ", "|")
    return table[["user_id", "item_id", "age", "gender", "occupation", "release_year", "genres", "rating"]]
