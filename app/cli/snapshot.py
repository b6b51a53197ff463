"""The `snapshot` command."""

from typing import Annotated

import typer

from scanmend.app.cli import options
from scanmend.app.cli.terminal import track_progress
from scanmend.app.core.counts import format_count


def run_snapshot(
    directory: options.DirectoryArgument,
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="The name of the new snapshot. Without it, list them.")
    ] = None,
    store_directory: options.StoreOption = None,
) -> None:
    """Freeze the labels and the split under a name."""
    with options.open_project([directory], store_directory, None, None).require_items(None) as project:
        if name is None:
            print(*project.list_snapshots() or ["The project has no snapshots."], sep="\n")
        else:
            item_count = project.create_snapshot(name, track_progress)
            print(f"Created the snapshot {name} of {format_count(item_count, 'labelled item')}.")
