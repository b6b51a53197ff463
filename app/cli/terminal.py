"""Terminal output. Progress and errors go to standard error, and file names are never parsed as markup."""

import json
import sys
from collections.abc import Iterable, Sequence

import typer

from scanmend.app.utils.batch_report import BatchReport
from scanmend.app.utils.progress import Stage


def track_progress[Step](steps: Iterable[Step], total: int, /) -> Iterable[Step]:
    """Pass `steps` through, with a progress bar if standard error is a terminal. A `total` of 0 means unknown."""
    if not sys.stderr.isatty():
        return steps
    from rich.console import Console
    from rich.progress import track

    title = steps.title if isinstance(steps, Stage) else "Processing"
    return track(steps, title, total or None, console=Console(stderr=True), transient=True)


def print_error(message: object) -> None:
    """Print `message` on standard error, unbuffered."""
    print(message, file=sys.stderr, flush=True)


def print_json(content: object) -> None:
    """Print `content` as indented JSON."""
    print(json.dumps(content, indent=1))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print `rows`, which must have equal lengths, in left-aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(value.ljust(width) for value, width in zip(row, widths, strict=True)).rstrip())


def finish_command(report: BatchReport, *, quiet: bool = False) -> None:
    """Print the errors of `report` and, unless `quiet`, its summary. Exit with status 1 if it has errors."""
    for error in report.errors:
        print_error(error)
    if not quiet:
        print(report.summary, *report.notes, sep="\n")
    if report.errors:
        raise typer.Exit(1)
