"""The `merge` command."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from scanmend.app.cli import options
from scanmend.app.cli.terminal import finish_command, track_progress


def run_merge(
    directory: options.DirectoryArgument,
    other_path: Annotated[Path, typer.Argument(metavar="OTHER", help="Another copy of the project. It is only read.")],
    prefer: Annotated[
        Literal["ours", "theirs"] | None,
        typer.Option("--prefer", help="The version that wins if both copies changed a layer. Default: keep both."),
    ] = None,
    store_directory: options.StoreOption = None,
) -> None:
    """Merge the labels, notes and classes of another copy. Exit with 1 on a conflict."""
    from scanmend.app.workflows.merge import merge_projects

    with options.open_project([directory], store_directory, None, None).require_items(None) as project:
        finish_command(merge_projects(project, other_path, prefer, track_progress))
