"""The `unpack` command."""

from pathlib import Path
from typing import Annotated

import typer

from scanmend.app.cli import options
from scanmend.app.cli.terminal import finish_command, track_progress


def run_unpack(
    recording_path: Annotated[
        Path, typer.Argument(metavar="FILE", help="A ROS bag, an MCAP file, or an E57 or PTX file.")
    ],
    output_directory: options.OutputOption,
    frame_stride: Annotated[int, typer.Option("--every", min=1, metavar="N", help="Unpack every Nth frame.")] = 1,
) -> None:
    """Unpack a recording, or a file of several scans, into a directory of scans."""
    from scanmend.app.workflows.unpack import unpack_recording

    finish_command(unpack_recording(recording_path, output_directory, frame_stride, track_progress))
