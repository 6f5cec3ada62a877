"""The `deepfm` command line. What the commands do is in commands.py, which loads only when one runs."""

import argparse
import dataclasses
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from deepfm_core.data.formats import Format
from deepfm_core.errors import InputError
from deepfm_core.settings import COMPARED, KINDS, Settings, Setup
from deepfm_core.startup import preload

_PAIRS = {"types": ("=", "COLUMN=TYPE"), "crosses": (":", "FIELD:FIELD")}


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        preload("deepfm_core.commands")
        if options.command not in ("columns", "app"):
            preload("torch")
        from deepfm_core import commands

        getattr(commands, options.command)(options)
    except BrokenPipeError:  # As after `deepfm score … | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        print(f"deepfm: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("deepfm: stopped; no file was changed.", file=sys.stderr)
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="deepfm", description="Train a DeepFM and see what it learned.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, help: str, *files: str, output: str = "") -> argparse.ArgumentParser:
        one = commands.add_parser(name, help=help, description=help)
        for file in files:
            about = "a .deepfm file" if file == "model" else "a table: CSV, TSV, Parquet, Excel, JSON Lines or libsvm"
            one.add_argument(file, metavar=file.upper(), help=about, nargs="?" if name == "app" else None)
        if output:
            one.add_argument("-o", "--output", required=name != "score", metavar="FILE", help=output)
        if "data" in files:
            _add_options(one, "reading the table (only where it is ambiguous)", Format)
        return one

    columns = command("columns", "Show how each column would be read, and why.", "data")
    train = command("train", "Train a model on a table.", "data", output="the model file to write")
    command(
        "score", "Add scores to a table's rows.", "model", "data",
        output="a .csv, .tsv, .csv.gz or .parquet file (default: CSV on standard output)",
    )  # fmt: skip
    command("evaluate", "Measure a model's quality on a labelled table.", "model", "data")
    compare = command("compare", "Train several kinds of model on one split, and compare them.", "data")
    command("report", "Write a model's story as one HTML file.", "model", "data", output="the HTML file to write")
    command(
        "export",
        "Write a model as ONNX, with its encoding as JSON.",
        "model",
        output="the .onnx file to write",
    )
    app = command("app", "Open the app, on the demos or on your model.", "model", "data")
    app.add_argument("--port", type=int, help="the port to listen on (default: 8501, or the next free one)")

    for one in (columns, train, compare):
        one.add_argument("--label", required=True, metavar="COLUMN", help="the outcome to predict")
        _add_options(one, "the table", Setup)
    for one in (train, compare):
        one.add_argument("--test", metavar="DATA", help="measure quality on this table, and hold out no rows")
        _add_options(one, "the model", Settings, skip="kind" if one is compare else "")
    compare.add_argument(
        "--kinds", nargs="+", action="extend", metavar="KIND",
        help=f"from {', '.join(KINDS)} (default: {' '.join(COMPARED)})",
    )  # fmt: skip
    compare.add_argument("-o", "--output", metavar="FOLDER", help="save every model here")
    words = train.add_argument_group("how pages and reports speak of it")
    words.add_argument("--title", help='such as "Will this flight be late?"')
    words.add_argument("--outcome", help='such as "is late"')
    words.add_argument("--noun", help='what a row is, such as "flight"')
    return parser


def _add_options(parser: argparse.ArgumentParser, title: str, options: Any, skip: str = "") -> None:
    """A flag for each field of a dataclass. Flags that are not given stay out of the result."""
    group = parser.add_argument_group(title)
    for field in dataclasses.fields(options):
        if field.name == skip:
            continue
        kind, help, default = str(field.type), field.metadata["help"], field.default
        how: dict[str, Any] = {"default": argparse.SUPPRESS}
        if "bool" in kind:
            how["action"] = "store_true"
        elif field.name in _PAIRS:
            mark, metavar = _PAIRS[field.name]
            how |= {"type": _pair(mark, metavar), "metavar": metavar}
        elif "tuple" in kind:
            how["metavar"] = "N" if "int" in kind else "NAME"
        elif choices := field.metadata["choices"]:
            how |= {"choices": choices, "metavar": "NAME"}
            help += f" One of: {', '.join(choices)}."
        else:
            how["type"] = int if "int" in kind else float if "float" in kind else str
            how["metavar"] = "NAME" if how["type"] is str else "N"
        if "tuple" in kind:
            how |= {"nargs": "+", "action": "extend"}
        if default:
            help += f" Default: {' '.join(map(str, default)) if isinstance(default, tuple) else default}."
        group.add_argument(f"--{field.name.replace('_', '-')}", help=help.replace("%", "%%"), **how)


def _pair(mark: str, form: str) -> Callable[[str], tuple[str, str]]:
    def parse(text: str) -> tuple[str, str]:
        first, found, second = text.rpartition(mark)
        if not found:
            raise argparse.ArgumentTypeError(f'write it as {form}, not "{text}"')
        return first, second

    return parse
