"""The `diff` command."""

from dataclasses import asdict
from typing import Annotated

import typer

from scanmend.app.cli import options
from scanmend.app.cli.terminal import print_json, print_table


def run_diff(
    directory: options.DirectoryArgument,
    old_name: Annotated[str, typer.Argument(metavar="NAME", help="The earlier snapshot.")],
    new_name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="The later snapshot. Default: the current labels.")
    ] = None,
    as_json: options.JsonOption = False,
    store_directory: options.StoreOption = None,
) -> None:
    """List the layers and pins that changed since a snapshot, or between two."""
    difference = options.open_project([directory], store_directory, None, None).diff_snapshots(old_name, new_name)
    if as_json:
        print_json({key: entries for key, entries in asdict(difference).items() if entries or key == "changes"})
        return
    rows: list[tuple[str, ...]] = [(entry.change, entry.name, entry.layer) for entry in difference.changes]
    rows += [("pinned", entry.name, f"{entry.old or 'none'} -> {entry.new or 'none'}") for entry in difference.pins]
    print_table(rows or [("Nothing has changed.",)])
