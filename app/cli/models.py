"""The `models` command."""

from pathlib import Path
from typing import Annotated

import typer

from scanmend.app.cli import options
from scanmend.app.cli.terminal import print_table
from scanmend.app.project.project import Project


def run_models(
    directory: Annotated[
        Path | None, typer.Argument(metavar="[DIRECTORY]", help="Also list this project's models.")
    ] = None,
    store_directory: options.StoreOption = None,
) -> None:
    """List the bundled models and the baselines."""
    from scanmend.app.models.registry import list_models

    cards = list_models(Project(directory, store=store_directory) if directory else None)
    rows = [[name, card.task, card.description] for name, card in cards.items()]
    print_table([["name", "task", "description"], *rows])
