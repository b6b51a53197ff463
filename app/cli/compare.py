"""The `compare` command."""

from pathlib import Path
from typing import Annotated

import typer

from scanmend.app.cli import options
from scanmend.app.cli.terminal import finish_command, print_json, print_table, track_progress
from scanmend.app.core.layer_types import ARTEFACTS


def run_compare(
    scan_path: Annotated[Path, typer.Argument(metavar="A", help="A scan, or a directory of scans.")],
    reference_path: Annotated[
        Path, typer.Argument(metavar="B", help="A scan, a directory of scans with A's file names, or a mesh.")
    ],
    output_directory: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="Write each point's distance, and a colour image.")
    ] = None,
    pose_path: Annotated[
        Path | None, typer.Option("--pose", metavar="FILE", help="A 4 x 4 mesh-to-camera transform.")
    ] = None,
    tolerance_mm: Annotated[
        float,
        typer.Option(
            "--tolerance",
            metavar="MM",
            callback=options.validate_positive,
            help="The maximum distance of a point that is within tolerance.",
        ),
    ] = 1,
    as_json: options.JsonOption = False,
    intrinsics: options.IntrinsicsOption = None,
    depth_scale: options.DepthScaleOption = None,
    store_directory: options.StoreOption = None,
) -> None:
    """Measure the distance from each point of A to B, in millimetres."""
    from scanmend.app.workflows.compare_scans import compare_scans, create_distance_function

    project = options.open_project([scan_path], store_directory, intrinsics, depth_scale).require_items(ARTEFACTS.name)
    compute_distances = create_distance_function(project, reference_path, pose_path)
    summaries, report = compare_scans(project, compute_distances, output_directory, tolerance_mm, track_progress)
    if as_json:
        print_json([{"name": name, **summary} for name, summary in summaries.items()])
    elif summaries:
        rows = [[name, *(str(round(value, 4)) for value in summary.values())] for name, summary in summaries.items()]
        print_table([["name", *next(iter(summaries.values()))], *rows])
    finish_command(report, quiet=as_json)
