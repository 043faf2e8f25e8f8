"""Text for the terminal."""

from collections.abc import Iterable, Sequence

import click


def printable(text: str) -> str:
    """One line, in which a file's control characters cannot steer the terminal."""
    return "".join(c if c.isprintable() else " " if c.isspace() else repr(c)[1:-1] for c in text)


def shortened(text: str, width: int = 30) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


def aligned(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    """The lines of a table. `sides` has < or > for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(f"{c:{side}{width}}" for c, side, width in zip(row, sides, widths, strict=True))
        for row in rows
    ]


def show(lines: Iterable[str], output: str | None, *others: str | None) -> None:
    """Print a report and the files written, on standard error if `output` is standard output."""
    wrote = [f"Wrote {name}." for name in (output, *others) if name not in (None, "-")]
    lines = [*lines, "", *wrote]
    try:
        click.echo(
            "\n".join(printable(line).rstrip() for line in lines).rstrip(), err=output == "-"
        )
    except OSError as error:
        raise OSError(error.errno, error.strerror, "standard output") from error
