"""The `demo` command."""

import typer

from scanmend.app.cli.open import WindowLauncher


def run_demo(context: typer.Context) -> None:
    """Open a generated example project."""
    from scanmend.app.simulation.demo import open_demo_project

    launch_window: WindowLauncher = context.obj
    launch_window(open_demo_project)
