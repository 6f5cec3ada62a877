"""What each `deepfm` command does. Results go to standard output; notes and progress to standard error."""

import dataclasses
import json
import math
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

import deepfm_core as dfm
from deepfm_core.data.formats import Format
from deepfm_core.data.schema import pick
from deepfm_core.data.target import label_values
from deepfm_core.data.writing import atomic, write_csv, write_table
from deepfm_core.errors import NO_SKILL
from deepfm_core.locations import APP
from deepfm_core.settings import COMPARED, TEXT_TYPES, TITLES, Settings, Setup


def columns(args: Namespace) -> None:
    table = _read(args, args.data)
    plan = dfm.plan(table, args.label, **_options(args, table))
    print(plan.balance, end="\n\n")
    _print_table(plan.table().replace({"used": {True: "yes", False: "no"}}))
    _say(plan.warnings())


def train(args: Namespace) -> None:
    from deepfm_core.model.storage import to_bytes

    # Opened first, so that a path that cannot be written is refused before any time is spent.
    with atomic(args.output, inputs=filter(None, [args.data, args.test])) as file:
        table, test = _read(args, args.data), _read(args, args.test) if args.test else None
        with _progress_bar() as progress, warnings.catch_warnings(action="ignore", category=dfm.DataWarning):
            model = dfm.train(table, args.label, test=test, progress=progress, **_options(args, table))
        words = {name: value for name in ("title", "outcome", "noun") if (value := getattr(args, name))}
        file.write(to_bytes(model.reworded(**words)))
    training, target = model.training, model.target
    assert training
    assert target
    _say(f'Left out "{name}": {reason}.' for name, reason in training.left_out.items() if "gives away" not in reason)
    _say(training.cautions)
    share = f"{training.rate:.1%} of {training.rows:,} training rows{', by weight' if target.weight else ''}"
    quality, rows = training.proof, "held-out" if training.held_out else "validation"
    print(f"Positive: {target.column} {target.condition} ({share})")
    ranking = "no AUC, since they all have one outcome" if math.isnan(quality.auc) else f"AUC {quality.auc:.4f}"
    print(f"Columns: {', '.join(model.columns)}")
    print(f"On {quality.rows:,} {rows} rows: {ranking}, log loss {quality.log_loss:.4f}")
    print(f"Saved {args.output}")


def score(args: Namespace) -> None:
    from deepfm_core.model.batch import FileScorer

    scorer = FileScorer(dfm.load(args.model), args.data, **_given(args, Format))
    if args.output:
        write_table(scorer, args.output, inputs=[args.model, args.data])
    else:
        write_csv(scorer, sys.stdout.buffer, bom=False)
        sys.stdout.flush()
    _say(scorer.notes)


def evaluate(args: Namespace) -> None:
    model = dfm.load(args.model)
    result = dfm.evaluate(model, _read(args, args.data, model.text_columns))
    print(f"On {result.basis}.")
    for name, (value, low, high) in zip(("AUC", "Log loss", "PR-AUC"), result.table().to_numpy(), strict=True):
        print(f"{name:<9} {value:.4f}   (95% interval {low:.4f} to {high:.4f})")
    print(f"Base rate {result.rate:.2%}, whose log loss is {result.base_log_loss:.4f}")
    _say([] if result.beats_base_rate else [NO_SKILL])


def compare(args: Namespace) -> None:
    from deepfm_core.explain import sentences

    table, test = _read(args, args.data), _read(args, args.test) if args.test else None
    kinds = _split(args.kinds or COMPARED)
    with _progress_bar() as progress:
        result = dfm.compare(table, args.label, kinds=kinds, test=test, progress=progress, **_options(args, table))
    print(f"On {result.rows:,} held-out rows. Differences are in AUC, against {TITLES[result.reference]}.\n")
    _print_table(sentences.comparison_table(result, result.reference))
    print(f"\n{sentences.comparison(result)}")
    if args.output:
        result.save(Path(args.output))


def report(args: Namespace) -> None:
    with atomic(args.output, inputs=[args.model, args.data]) as file:
        model = dfm.load(args.model)
        file.write(dfm.report_html(model, _read(args, args.data, model.text_columns)).encode())
    print(f"Saved {args.output}")


def export(args: Namespace) -> None:
    for path in dfm.to_onnx(dfm.load(args.model), args.output, inputs=[args.model]):
        print(f"Saved {path}")


def app(args: Namespace) -> None:
    if args.model:
        model = dfm.load(args.model)  # A bad file is better refused here than in the browser.
        os.environ["DEEPFM_MODEL"] = str(Path(args.model).resolve())
        if args.data:
            pick(_read(args, args.data, model.text_columns), model.columns)
            os.environ["DEEPFM_TABLE"] = str(Path(args.data).resolve())
            os.environ["DEEPFM_FORMAT"] = json.dumps(_given(args, Format))
    port = ["--server.port", str(args.port)] if args.port else []
    os.execv(sys.executable, [sys.executable, "-m", "streamlit", "run", str(APP / "streamlit_app.py"), *port])


def _given(args: Namespace, *classes: Any) -> dict[str, Any]:
    names = [field.name for cls in classes for field in dataclasses.fields(cls)]
    return {name: getattr(args, name) for name in names if hasattr(args, name)}


def _read(args: Namespace, path: str, text: Collection[str] = ()) -> pd.DataFrame:
    declared = [name for name, kind in getattr(args, "types", ()) if kind in TEXT_TYPES]
    table = dfm.read_table(path, text=[*text, *declared], **_given(args, Format))
    _say(table.attrs.get("notes", ()))
    return table


def _options(args: Namespace, table: pd.DataFrame) -> dict[str, Any]:
    options = _given(args, Setup, Settings)
    for name in options.keys() & {"drop", "keep"}:
        options[name] = _split(options[name], table.columns)
    if "positive" in options:
        options["positive"] = _split(options["positive"], label_values(pick(table, [args.label])[args.label]))
    if "hidden" in options:
        options["hidden"] = [int(width) if width.isdecimal() else width for width in _split(options["hidden"])]
    return options


def _split(items: Iterable[str], whole: Collection[str] = ()) -> list[str]:
    """`a,b` means a and b, unless it is itself one of the `whole` names."""
    return [part for item in items for part in ([item] if item in whole else item.split(","))]


def _say(notes: Iterable[str]) -> None:
    for note in notes:
        print(note, file=sys.stderr)


def _print_table(table: pd.DataFrame) -> None:
    cells = [list(table.columns), *table.astype(str).to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


@contextmanager
def _progress_bar() -> Iterator[Callable[[Any], None]]:
    bars: list[Any] = []  # Drawn only once training starts, so that an error stands alone.

    def show(state: Any) -> None:
        if not bars:
            pause = 0.1 if sys.stderr.isatty() else 10
            bars.append(
                tqdm(
                    total=1,
                    bar_format="Training {percentage:3.0f}%|{bar:25}|{postfix}",
                    mininterval=pause,
                    miniters=0,
                )
            )
        quality = f", validation AUC {state.history[-1].valid_auc:.4f}" if state.history else ""
        bars[0].set_postfix_str(f"epoch {state.epoch:.1f}{quality}, about {state.seconds_left:.0f} s left", False)
        bars[0].update(max(state.fraction - bars[0].n, 0))

    try:
        yield show
        for bar in bars:
            bar.n, bar.postfix = 1, "done"
    finally:
        for bar in bars:
            bar.close()
