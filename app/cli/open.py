"""The `open` command."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from scanmend.app.cli import options
from scanmend.app.core.errors import ScanmendError
from scanmend.app.project.project import Project

type WindowLauncher = Callable[[Callable[[], Project] | None], None]
"""Runs the window, given a function that opens its project. `main` injects it, because `app` must not import Qt."""


def run_open(
    context: typer.Context,
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH...]", help="Scans, images, or a directory.")
    ] = None,
    intrinsics: options.IntrinsicsOption = None,
    depth_scale: options.DepthScaleOption = None,
    store_directory: options.StoreOption = None,
    device: options.DeviceOption = None,
) -> None:
    """Open the window."""
    camera = options.parse_intrinsics(intrinsics)
    if missing_paths := [path for path in paths or () if not path.exists()]:
        raise ScanmendError(f"There is no file, directory or command {missing_paths[0]}. See scanmend --help.")
    launch_window: WindowLauncher = context.obj
    launch_window(
        partial(Project, *paths, store=store_directory, intrinsics=camera, depth_scale=depth_scale) if paths else None
    )
