"""Results in plain words, in the model's own `Words`. They state association, never cause.

Every sentence is plain text that may hold anything from a user's table: escape it wherever it is shown.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from deepfm_core.errors import NO_SKILL
from deepfm_core.explain.attribution import Attribution
from deepfm_core.explain.cases import Case
from deepfm_core.explain.comparison import Comparison
from deepfm_core.explain.embeddings import RARE
from deepfm_core.explain.evaluation import Confusion
from deepfm_core.explain.study import Study
from deepfm_core.metrics import sigmoid
from deepfm_core.model.model import Model, Words
from deepfm_core.settings import BOOSTED, CROSSED, TITLES

NO_FINDING = "No finding is stated, since the model is not clearly better than the base rate."
VIEWS = {
    "whole": "What the whole model, FM and DNN together, gives a combination beyond what its two values give alone.",
    "centred": "The FM's ⟨vᵢ,vⱼ⟩ with each field's average vector taken out. It omits whatever the DNN learned.",
    "raw": "The textbook ⟨vᵢ,vⱼ⟩. It mixes in effects of single values, and can change with no prediction changing.",
}


def percent(share: float) -> str:
    """Whole percents, with decimals only where they would round to none or all."""
    edge = min(share, 1 - share)
    return f"{share:.{0 if edge >= 0.095 or edge <= 0 else 1 if edge >= 0.0095 else 2}%}"


def series(items: Sequence[str]) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"


def plural(words: Words, *, past: bool = False) -> str:
    """The outcome said of several rows: "is late" becomes "are late", and "churns" "churn"."""
    verb, space, rest = words.outcome.partition(" ")
    irregular = {"is": "were" if past else "are", "was": "were", "has": "have", "does": "do", "goes": "go"}
    if verb not in irregular and verb.endswith("s") and not verb.endswith("ss"):
        verb = (
            verb[:-3] + "y"
            if verb.endswith("ies")
            else verb[: -2 if verb.endswith(("shes", "ches", "sses", "xes")) else -1]
        )
    return irregular.get(verb, verb) + space + rest


def negative(words: Words) -> str:
    verb = words.outcome.partition(" ")[0]
    return f"{verb} not" if verb in ("is", "was", "has") else "does not" if verb.endswith("s") else "did not"


def chance(words: Words) -> str:
    """An axis title: `Chance that the flight is late`."""
    return f"Chance that the {words.noun} {words.outcome}"


def prediction(study: Study) -> str:
    model, words = study.model, study.model.words
    labels = [model.label(column) for column in model.columns]
    inputs = series(labels) if len(labels) <= 7 else f"{len(labels)} columns"
    rate = study.rate()
    base = "" if rate is None else f" Overall, {percent(rate)} of {words.nouns} {plural(words)}."
    return f"The model gives each {words.noun} the chance that it {words.outcome}, from {inputs}.{base}"


def quality(study: Study) -> str:
    words, training, evaluation = study.model.words, study.model.training, study.evaluation
    if evaluation:
        area, basis = evaluation.auc, f"Measured on {evaluation.basis}."
    elif training:
        rows = "held-out" if training.held_out else "validation"
        area, basis = training.proof.auc, f"Measured in training, on {training.proof.rows:,} {rows} rows."
    else:
        return "Its quality has not been measured."
    if np.isnan(area):
        return "Its quality could not be measured: too few rows were held out."
    return (
        f"Shown one {words.noun} that {words.outcome} and one that {negative(words)}, it picks the right one "
        f"{percent(area)} "
        f"of the time; guessing gets 50%. {basis}"
    )


def separation(study: Study) -> str:
    words, groups = study.model.words, study.calibration()
    if len(groups) < 2 or not study.skilful:
        return "" if study.skilful else NO_SKILL
    top, bottom = groups.iloc[-1], groups.iloc[0]
    return (
        f"Of the {percent(top['rows'] / groups['rows'].sum())} of {words.nouns} that it scores highest, "
        f"{percent(top['observed'])} {plural(words)}; of those it scores lowest, {percent(bottom['observed'])}."
    )


def confusion(words: Words, result: Confusion) -> str:
    flagged, positive = result.hits + result.false_alarms, result.hits + result.misses
    if not flagged:
        return f"No {words.noun} scores {percent(result.threshold)} or more, so none is flagged."
    return (
        f"Of 100 {words.nouns} flagged, {100 * result.hits / flagged:.0f} {plural(words, past=True)}. "
        f"Of 100 that {plural(words, past=True)}, {100 * result.hits / positive:.0f} are flagged."
    )


def importance(study: Study) -> str:
    if not study.skilful:
        return NO_FINDING
    shares = study.importance()["share"]
    leading = [study.model.label(str(name)) for name in shares.index[shares >= shares.iloc[0] / 3][:3]]
    if len(leading) > 1 and shares.iloc[1] > 0.9 * shares.iloc[0]:
        return f"{series(leading)} move the score most."
    return f"{leading[0]} moves the score most" + (f", then {series(leading[1:])}." if leading[1:] else ".")


def effect(study: Study, field: str) -> str:
    table, label, words = study.effects(field), study.model.label(field), study.model.words
    table = table[table["rows"] >= max(RARE, table["rows"].sum() / 200)]
    if not study.skilful:
        return ""
    if len(table) < 2 or np.ptp(table["effect"].to_numpy()) < 0.1:
        return f"By itself, {label} makes little difference among its common values."
    low, high = str(table["probability"].idxmin()), str(table["probability"].idxmax())
    return (
        f"The typical {words.noun} scores {percent(table['probability'][low])} where {label} is {low}, "
        f"and {percent(table['probability'][high])} where it is {high}."
    )


def alike(study: Study, field: str) -> str:
    model = study.model
    if not study.skilful:
        return NO_FINDING
    if not (pair := study.most_alike(field)):
        return f"No two common values of {model.label(field)} stand out as alike."
    return f"Among the common values of {model.label(field)}, the model treats {series(pair)} most alike."


def finding(model: Model, row: Any) -> str:
    """One row of `findings`."""
    weighted = ", by weight" if model.target and model.target.weight else ""
    return (
        f"Where {model.label(row.field_a)} is {row.value_a} and {model.label(row.field_b)} is {row.value_b}, "
        f"{percent(row.observed)} of {row.rows:,} {model.words.nouns} {plural(model.words)}{weighted}; the two "
        f"separately would suggest {percent(row.expected)}."
    )


def combinations(study: Study) -> str:
    model, found = study.model, study.findings()
    if not study.skilful:
        return NO_FINDING
    if not (model.has_pairs or model.has_deep) or not study.strongest_pairs():
        return "This model adds up one effect per field, so no combination counts for more than its parts."
    a, b = map(model.label, leading_pair(study))
    if study.evaluation is None:
        return (
            f"In the model, {a} and {b} interact most. A table with the outcome in it would show whether "
            "they do in fact."
        )
    if found.empty:
        return "No combination stands out clearly in the data: each field counts mostly by itself."
    return f"{a} and {b} matter most in combination: together they say more than each does alone."


def leading_pair(study: Study) -> tuple[str, str]:
    """The strongest pair of fields that the data bears out or, failing that, the strongest."""
    found, pairs = study.findings(), study.strongest_pairs()
    borne_out = set(zip(found["field_a"], found["field_b"], strict=True))
    return next((pair for pair in pairs if pair in borne_out), pairs[0])


def branches(study: Study) -> str:
    model = study.model
    if not study.skilful:
        return NO_FINDING
    shares = study.branches().shares
    if not model.has_deep:
        pairs = f", and pairs the other {shares['pairwise']:.0%}" if model.has_pairs else ""
        return f"This model has no DNN. Single values carry {shares['linear']:.0%} of the score's variation{pairs}."
    orders = study.deep_orders()
    what = {
        "single": "effects of single fields",
        "pairs": "effects of pairs",
        "higher": "effects of three or more fields",
    }
    most = max(orders.shares, key=orders.shares.__getitem__)
    if abs(shares["deep"]) < 0.03:
        return "The DNN adds next to nothing here: single values and pairs carry the score."
    adds = "which single values and pairs cannot express" if most == "higher" else "which needs no DNN"
    return (
        f"The DNN carries {shares['deep']:.0%} of the score's variation, and its largest part is {what[most]}, {adds}."
    )


def score(study: Study, case: Case, result: Attribution) -> str:
    words, logit = study.model.words, float(result.logit.iloc[0])
    below = study.percentile(logit)
    rank = "" if below is None else f", and higher than {min(int(100 * below), 99)}% of {words.nouns}"
    text = (
        f"The chance that this {words.noun} {words.outcome} is {percent(sigmoid(logit))}: "
        f"against {percent(sigmoid(result.baseline))} for the typical one{rank}."
    )
    values, movers = result.values.iloc[0], []
    for column, verb, size in ((values.idxmax(), "raises", values.max()), (values.idxmin(), "lowers", -values.min())):
        if size >= 0.05:
            movers.append(f"{study.model.label(str(column))} ({shown(case[str(column)])}) {verb} the score most")
    return f"{text} {'; '.join(movers)}." if movers else text


def shown(cell: str) -> str:
    """A case's cell for reading."""
    return cell.replace("\x1f", "|") or "missing"


def comparison(result: Comparison) -> str:
    reference, table = TITLES[result.reference], result.table()
    parts = []
    for verdict, phrase in (
        ("worse", "is clearly ahead of"),
        ("no clear difference", "shows no clear difference from"),
        ("better", "is clearly behind"),
    ):
        if kinds := [TITLES[str(kind)] for kind in table.index[table["verdict"] == verdict]]:
            parts.append(f"{phrase} {series(kinds)}")
    return f"{reference} {'; it '.join(parts)}." if parts else f"Only {reference} was trained."


def new_pairs(result: Comparison, words: Words) -> str:
    if result.quality["new_auc"].isna().all():
        few = f"Only {result.new_rows:,}" if result.new_rows else "None"
        return (
            f"{few} of the {result.rows:,} held-out {words.nouns} hold a pair of values that training never saw "
            "together, so this table cannot show it. Tables with many values, such as users and items, can."
        )
    text = f"{result.new_rows:,} held-out {words.nouns} hold two known values that training never saw together."
    factorised = [kind for kind, model in result.models.items() if model.network.architecture.pairs]
    if not factorised or CROSSED not in result.models:
        return f"{text} Compare an FM with Wide & Deep to see what factorising is worth on them."
    kind, table = "fm" if "fm" in factorised else factorised[0], result.table(CROSSED, among="new")
    verdict = {"better": "is clearly better", "worse": "is clearly worse"}.get(
        table["verdict"][kind], "shows no clear difference"
    )
    return (
        f"{text} On them, {TITLES[kind]} {verdict}: its AUC is {table['auc'][kind]:.3f}, against "
        f"{table['auc'][CROSSED]:.3f} for hand-made crosses alone, which know nothing of such pairs."
    )


def comparison_table(result: Comparison, against: str, among: str = "all") -> pd.DataFrame:
    """`Comparison.table` as text, for the app and the command line."""
    rows = [
        {
            "Model": TITLES[str(kind)],
            "AUC": f"{row['auc']:.4f}",
            "Difference (95%)": "" if kind == against else f"{row['difference']:+.4f} ± {row['margin']:.4f}",
            "Verdict": row["verdict"],
            "Log loss": f"{row['log_loss']:.4f}",
            "Parameters": f"{row['parameters']:,}" + (" nodes" if kind == BOOSTED else ""),
            "Seconds": f"{row['seconds']:.1f}",
        }
        for kind, row in result.table(against, among=among).iterrows()
    ]
    return pd.DataFrame(rows)
