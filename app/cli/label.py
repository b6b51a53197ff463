"""The `label` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from scanmend.app.cli import options
from scanmend.app.cli.terminal import finish_command, track_progress
from scanmend.app.core.layer_types import ARTEFACTS


def run_label(
    directory: options.DirectoryArgument,
    output_directory: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="Write PNG masks here, and do not modify the project.")
    ] = None,
    task: Annotated[str | None, options.create_task_option("--task", "The layer to label. Default: artefacts.")] = None,
    source_task: Annotated[
        str | None,
        options.create_task_option(
            "--from", "With poses: label parts and artefacts from them, and not from other views."
        ),
    ] = None,
    approve: options.ApproveOption = False,
    overwrite: options.ReplaceOption = False,
    refine: options.RefineOption = False,
    intrinsics: options.IntrinsicsOption = None,
    depth_scale: options.DepthScaleOption = None,
    store_directory: options.StoreOption = None,
) -> None:
    """Label artefacts by multi-view consistency, or propagate approved parts or poses to the other views."""
    from scanmend.app.workflows.generate_labels import derive_labels, label_project

    if source_task and task:
        raise typer.BadParameter(f"--from {source_task} cannot be combined with --task {task}")
    arguments: dict[str, Any] = {"approve": approve, "overwrite": overwrite, "progress_callback": track_progress}
    project = options.open_project([directory], store_directory, intrinsics, depth_scale)
    with project.require_items(ARTEFACTS.name):
        if source_task:
            finish_command(derive_labels(project, source_task, output_directory, **arguments))
        else:
            task_name = task or ARTEFACTS.name
            finish_command(label_project(project, output_directory, task=task_name, refine=refine, **arguments))
