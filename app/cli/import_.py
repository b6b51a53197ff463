"""The `import` command."""

from pathlib import Path
from typing import Annotated

import typer

from scanmend.app.cli import options
from scanmend.app.cli.terminal import finish_command, track_progress


def run_import(
    directory: options.DirectoryArgument,
    source_path: Annotated[
        Path,
        typer.Argument(
            metavar="SOURCE", help="Mask PNGs, COCO, YOLO, labelme, BOP, labelled point clouds, voxels or meshes."
        ),
    ],
    approve: options.ApproveOption = False,
    overwrite: options.ReplaceOption = False,
    layer: options.LayerOption = None,
    cad_path: options.CadOption = None,
    intrinsics: options.IntrinsicsOption = None,
    depth_scale: options.DepthScaleOption = None,
    store_directory: options.StoreOption = None,
) -> None:
    """Import labels into the project."""
    from scanmend.app.workflows.import_labels import import_labels

    project = options.open_project([directory], store_directory, intrinsics, depth_scale, cad=cad_path)
    with project.require_items(layer):
        report = import_labels(
            project,
            source_path,
            layer=layer,
            approve=approve,
            overwrite=overwrite,
            progress_callback=track_progress,
        )
        finish_command(report)
