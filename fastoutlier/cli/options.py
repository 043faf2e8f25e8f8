"""The options that several commands share."""

import codecs
import sys
from collections.abc import Callable
from typing import Any

import click

from fastoutlier._names import DETECTORS
from fastoutlier.tables.folders import expanded

Decorator = Callable[[Any], Any]


def _all_of(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _separator(context: Any, option: Any, value: str | None) -> str | None:
    value = "\t" if value in ("tab", r"\t") else value
    if value is not None and (len(value.encode()) != 1 or value in '"\r\n'):
        raise click.BadParameter("give one ASCII character, or 'tab'.")
    return value


def _encoding(context: Any, option: Any, value: str) -> str:
    try:
        "".encode(value)
    except LookupError:
        raise click.BadParameter(f"{value!r} is not a text encoding.") from None
    return codecs.lookup(value).name.removesuffix("-sig")


def _jobs(context: Any, option: Any, value: int) -> int:
    if value == 0:
        raise click.BadParameter("give a number of threads, or -1 for every core.")
    return value


def choice(*names: str) -> click.Choice:
    return click.Choice(names, case_sensitive=False)


def _columns(name: str, purpose: str) -> Decorator:
    return click.option(name, multiple=True, metavar="A,B", help=purpose)


files = click.argument(
    "files", nargs=-1, required=True, callback=lambda context, option, names: expanded(names)
)
plot = click.option("--plot", metavar="FILE", help="Draw the result as .png, .svg or .pdf.")
report = click.option("--report", metavar="FILE", help="Write the findings as one .html page.")
top = click.option(
    "--top", type=click.IntRange(0), metavar="N", default=10, help="How many to list. [default: 10]"
)
jobs = click.option(
    "-j", "--jobs", default=-1, metavar="N", callback=_jobs, help="Threads. [default: every core]"
)

reading = _all_of(
    click.option("--missing", multiple=True, metavar="TEXT", help="A marker for a missing value."),
    click.option("--separator", metavar="CHAR", callback=_separator, help="The field separator."),
    click.option(
        "--header",
        type=click.IntRange(0, 10**6),
        metavar="LINE",
        help="The names' line; 0 if none.",
    ),
    click.option(
        "--decimal",
        type=choice("point", "comma"),
        callback=lambda context, option, value: {"point": ".", "comma": ","}.get(value),
        help="The decimal mark.",
    ),
    click.option(
        "--encoding", default="utf-8", metavar="NAME", callback=_encoding, help="[default: utf-8]"
    ),
    click.option("--last-row", type=choice("keep", "skip"), help="For a row of totals."),
    click.option("--array", metavar="NAME", help="The matrix to read from an .npz file."),
    click.option("--sheet", metavar="NAME", help="The sheet to read from a workbook."),
)

fitting = _all_of(
    click.option("-d", "--detector", type=choice(*DETECTORS), help="[default: auto]"),
    click.option("-k", "--neighbors", type=click.IntRange(1), metavar="K", help="[default: 20]"),
    click.option(
        "--metric", metavar="NAME", type=str.lower, help="As in scikit-learn. [default: euclidean]"
    ),
    click.option("--search", type=choice("exact", "approximate")),
    click.option("--threshold", type=float, metavar="SCORE", help="Flag scores above this."),
    click.option("--contamination", type=float, metavar="SHARE", help="Flag this share instead."),
    click.option("--param", multiple=True, metavar="NAME=VALUE", help="Any detector parameter."),
    click.option("--by", metavar="COLUMN", help="Judge each group on its own terms."),
    click.option("--weight", metavar="COLUMN", help="Count each row this many times."),
    _columns("--columns", "Use these columns and no others."),
    _columns("--ignore", "Leave these columns out."),
    _columns("--categorical", "Read these columns as categories."),
    click.option(
        "--scale", type=choice("standard", "none"), help="[default: standard; none under cosine]"
    ),
)

running = _all_of(
    click.option("--label", metavar="COLUMN", help="True classes: report AUC and precision."),
    click.option("--normal", multiple=True, metavar="VALUE", help="A label that means inlier."),
    top,
    jobs,
    click.option(
        "--progress/--no-progress",
        default=None,
        callback=lambda context, option, value: sys.stderr.isatty() if value is None else value,
        help="Show progress on standard error. [default: on a terminal]",
    ),
)
