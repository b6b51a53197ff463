"""The `learn` command."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from scanmend.app.cli import options
from scanmend.app.cli.terminal import print_error, track_progress
from scanmend.app.cli.train import run_train


def run_learn(
    directory: options.DirectoryArgument,
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="The directory for the model and the meshes.")
    ],
    parent_name: Annotated[
        str | None, typer.Option("--from", metavar="M", help="The model to fine-tune. Default: the current model.")
    ] = None,
    minutes: Annotated[
        float | None, typer.Option("--minutes", callback=options.validate_positive, help="Training time. Default: 3.")
    ] = None,
    refine: options.RefineOption = False,
    device: options.DeviceOption = None,
    intrinsics: options.IntrinsicsOption = None,
    depth_scale: options.DepthScaleOption = None,
    store_directory: options.StoreOption = None,
) -> None:
    """Label artefacts from overlapping scans, fine-tune on them, validate, and mesh before and after."""
    from scanmend.app.io.meshes.triangles import encode_mesh
    from scanmend.app.models.registry import select_model
    from scanmend.app.workflows import learn_from_views
    from scanmend.app.workflows.learn_from_views import MESH_NAMES, TASK
    from scanmend.app.workflows.outputs import write_file
    from scanmend.app.workflows.training.destination import check_destination

    model_directory = output_directory / "model"
    if parent_name and Path(parent_name).resolve() == model_directory.resolve():
        raise typer.BadParameter(f"training would overwrite {parent_name}; choose another --out", param_hint="--from")
    check_destination(model_directory, TASK)
    with options.open_project([directory], store_directory, intrinsics, depth_scale).require_items(TASK) as project:
        select_model(project, TASK, parent_name)  # Reject an unknown name before any labels change.
        labelled_views = learn_from_views.prepare_views(
            project, project.items, refine=refine, progress_callback=track_progress
        )
    for error in labelled_views.report.errors:
        print_error(error)
    print(labelled_views.report.summary, flush=True)
    run_train(
        [directory],
        model_directory=model_directory,
        task=TASK,
        parent_name=parent_name,
        minutes=minutes,
        validation_paths=[item.path for item in labelled_views.validation_items],
        intrinsics=intrinsics,
        depth_scale=depth_scale,
        store_directory=store_directory,
    )
    print(learn_from_views.VALIDATION_CAVEAT, flush=True)
    for poses in labelled_views.scenes:
        scene_directory = output_directory / next(iter(poses)).path.parent.relative_to(project.directory)
        meshes = learn_from_views.reconstruct_meshes(project, poses, parent_name, model_directory)
        for name, (vertices, faces) in zip(MESH_NAMES, meshes, strict=True):
            path = scene_directory / f"{name}.ply"
            write_file(project, path, partial(encode_mesh, "ply", vertices, faces))
            print(f"{path} has {len(faces):,} triangles.")
    print(f"The current model is unchanged. To use the new one, give --model {model_directory}.")
    if labelled_views.report.errors:
        raise typer.Exit(1)
