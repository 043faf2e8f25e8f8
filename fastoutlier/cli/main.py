"""The commands and their errors. Heavy imports wait until a command runs, so --help is instant."""

import io
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from fastoutlier import __version__
from fastoutlier.cli import options
from fastoutlier.cli.settings import FitSettings, FlowSettings, OutputSettings, RunSettings, take
from fastoutlier.cli.terminal import printable
from fastoutlier.tables.settings import ReadSettings

_USUAL_PARTS = ("detectors", "embeddings", "tables", "window", "flows")


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        with _short_messages():
            return super().invoke(context)


@contextmanager
def _short_messages() -> Iterator[None]:
    """Errors and warnings as a line each, without a traceback."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: click.echo(
                f"Warning: {printable(str(message))}", err=True
            )
            yield
    except click.UsageError as error:
        short = click.ClickException(error.format_message())
        short.exit_code = error.exit_code  # type: ignore[misc]
        raise short from error
    except BrokenPipeError:
        raise  # click ends quietly, as `| head` expects
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        raise click.ClickException(printable(message)) from error
    except (ValueError, MemoryError, ImportError) as error:
        raise click.ClickException(printable(str(error)) or "Out of memory.") from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="fastoutlier")
def commands() -> None:
    """Find outliers in CSV, JSON lines, Excel, Parquet and NumPy files. "-" is standard input.

    \b
      fastoutlier score data.csv -o scores.csv
      fastoutlier fit train.parquet -o model.fo
      fastoutlier score day1.parquet day2.parquet --model model.fo -o scores.parquet
      fastoutlier flows counts.csv --time when --count cars --step 15min --window 3h
    """


@commands.command()
@options.files
@click.option("-o", "--output", metavar="FILE", help="A .csv, .tsv, .csv.gz or .parquet, or -.")
@click.option("-m", "--model", metavar="FILE", help="Score against this model, in bounded memory.")
@click.option("--p-values", is_flag=True, help="Also write how rare each score is in the fit.")
@click.option(
    "--only-top", type=click.IntRange(1), metavar="N", help="Find only the N highest KNN scores."
)
@click.option("--key", metavar="COLUMN", help="Write only this column beside the results.")
@options.report
@options.plot
@options.fitting
@options.running
@options.reading
def score(files: list[str], model: str | None, only_top: int | None, **rest: Any) -> None:
    """Rank and explain the outliers among the rows of FILES.

    The output has every input row, in order, then outlier_score, is_outlier and outlier_reason.
    """
    out = take(OutputSettings, rest)
    if only_top:
        others = {"model": model, "plot": out.plot, "report": out.report, "key": out.key}
        others["p-values"] = "" if out.p_values else None
        others |= {name: rest[name] for name in ("by", "weight")}
        others |= {name: rest[name] for name in ("threshold", "contamination", "label", "search")}
        others["detector"] = None if rest["detector"] == "knn" else rest["detector"]
        if given := [name for name, value in others.items() if value is not None]:
            raise ValueError(f"--only-top ranks a few rows by KNN, and can't heed --{given[0]}.")
        rest["detector"] = "knn"
    settings = take(ReadSettings, rest), take(FitSettings, rest), take(RunSettings, rest)
    if only_top:
        from fastoutlier.cli.only_top import score_only_top

        return score_only_top(files, out.output, only_top, *settings)
    from fastoutlier.cli.scoring import score_files

    score_files(files, model, out, *settings)


@commands.command()
@options.files
@click.option("-o", "--output", metavar="FILE", required=True, help="The model file to write.")
@options.fitting
@options.running
@options.reading
def fit(files: list[str], output: str, **rest: Any) -> None:
    """Fit a model on FILES, for `score --model`."""
    from fastoutlier.cli.scoring import fit_files

    fit_files(
        files, output, take(ReadSettings, rest), take(FitSettings, rest), take(RunSettings, rest)
    )


@commands.command()
@options.files
@click.option("-o", "--output", metavar="FILE", help="A .csv, .tsv, .csv.gz or .parquet, or -.")
@click.option("--time", metavar="COLUMN", required=True, help="The time, or DATE,TIME if apart.")
@click.option("--count", metavar="COLUMN", help="Else a row is a vehicle, or a day in hours.")
@click.option("--location", metavar="COLUMN", help="The counter or site.")
@click.option("--step", metavar="SPAN", help="The span of one flow. [default: 5min]")
@click.option("--window", metavar="SPAN", help="The span that gets one score. [default: 1h]")
@click.option("--warmup", metavar="SPAN", help="How long only to learn. [default: 28D]")
@click.option("--timezone", metavar="ZONE", help="The local clock, such as Europe/Berlin.")
@click.option("--threshold", type=float, metavar="SCORE", help="[default: one per location]")
@click.option("--alarm-rate", type=float, metavar="SHARE", help="Of ordinary windows, to flag.")
@click.option("--holidays", metavar="CODE", help="A calendar such as US-MN, or dates with commas.")
@click.option("--weekend", metavar="DAYS", help="The days off. [default: Sat,Sun]")
@click.option("--min-windows", default=1, metavar="N", help="List no shorter incident.")
@click.option("--max-lull", default="0s", metavar="SPAN", help="Join incidents this far apart.")
@click.option("--dates", type=options.choice("day-first", "month-first", "year-first"))
@click.option(
    "--time-unit", type=options.choice("s", "ms", "us", "ns", "excel"), help="If times are numbers."
)
@click.option("--state", metavar="FILE", help="Resume from this file if it exists, and update it.")
@click.option("--flush", is_flag=True, help="With --state, close the open windows too.")
@click.option("--events", metavar="FILE", help="Write the events as a table.")
@click.option("--incidents", metavar="FILE", help="Write the incidents as a table.")
@options.report
@options.plot
@click.option("--plot-location", metavar="NAME", help="[default: those with the most alarms]")
@click.option("--plot-from", type=click.DateTime(["%Y-%m-%d"]), help="The first day to draw.")
@click.option("--plot-to", type=click.DateTime(["%Y-%m-%d"]), help="The last day to draw.")
@options.top
@options.jobs
@options.reading
def flows(files: list[str], **rest: Any) -> None:
    """Find windows of unusual traffic in FILES."""
    from fastoutlier.cli.flows import detect_flows

    detect_flows(files, take(ReadSettings, rest), take(FlowSettings, rest))


@commands.command("warm-up")
@click.argument("parts", nargs=-1, type=options.choice(*_USUAL_PARTS, "approximate"))
@options.jobs
def warm_up(parts: tuple[str, ...], jobs: int) -> None:
    """Compile ahead of the first run, as in a container's build.

    With no part named, that is all but approximate.
    """
    from fastoutlier.cli import warm_up

    warm_up.warm_up(list(parts or _USUAL_PARTS), jobs)


def main() -> None:
    """The `fastoutlier` command."""
    # Unwinding, rather than dying at once, removes half-written drafts.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    commands(prog_name="fastoutlier")
