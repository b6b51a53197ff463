"""The `export` command."""

from typing import Annotated

import typer

from scanmend.app.cli import options
from scanmend.app.cli.terminal import finish_command, track_progress
from scanmend.app.core.mesh_cleanup import MeshOptions

_CLEANABLE_FORMATS = ("ply", "pcd", "depth")


def run_export(
    directory: options.DirectoryArgument,
    export_format: Annotated[
        str, typer.Option("--format", metavar="NAME", help="png, coco, yolo, hdf5, ply, bop and more.")
    ],
    output_directory: options.OutputOption,
    layer: options.LayerOption = None,
    clean: Annotated[bool, typer.Option("--clean", help="Remove the artefacts from point clouds and depth.")] = False,
    merged: Annotated[bool, typer.Option("--merged", help="For PLY, one cloud of each scene's posed views.")] = False,
    omit_invalid: Annotated[
        bool, typer.Option("--omit-invalid", help="In PLY and PCD, leave out missing points, such as (0, 0, 0).")
    ] = False,
    approved_only: Annotated[bool, typer.Option("--approved", help="Exclude drafts.")] = False,
    validation_fraction: Annotated[
        float, typer.Option("--validation", min=0, max=0.9, help="The fraction of items in the validation split.")
    ] = 0,
    preview: Annotated[bool, typer.Option("--preview", help="With PNG masks, also write colour previews.")] = False,
    boxes: Annotated[bool, typer.Option("--boxes", help="For YOLO, write bounding boxes, not polygons.")] = False,
    smooth: Annotated[bool, typer.Option("--smooth", help="Mesh voxels as a smooth surface, not as cubes.")] = False,
    smooth_iterations: options.SmoothIterationsOption = 0,
    max_triangles: options.MaxTrianglesOption = None,
    keep_fragments: options.KeepFragmentsOption = False,
    snapshot_name: options.SnapshotOption = None,
    cad_path: options.CadOption = None,
    intrinsics: options.IntrinsicsOption = None,
    depth_scale: options.DepthScaleOption = None,
    store_directory: options.StoreOption = None,
) -> None:
    """Export the project's labels, drafts included."""
    from scanmend.app.workflows.export_formats import list_formats
    from scanmend.app.workflows.export_labels import Export, export
    from scanmend.app.workflows.export_merged import export_merged

    export_format = export_format.lower()
    if export_format not in list_formats():
        raise typer.BadParameter(f"{export_format!r} is not one of {', '.join(list_formats())}", param_hint="--format")
    if clean and export_format not in _CLEANABLE_FORMATS:
        raise typer.BadParameter(
            f"--clean requires one of the formats {', '.join(_CLEANABLE_FORMATS)}, but --format is {export_format}"
        )
    if omit_invalid and export_format not in ("ply", "pcd"):
        raise typer.BadParameter(f"--omit-invalid requires the format ply or pcd, but --format is {export_format}")
    export_options = Export(
        export_format,
        output_directory,
        layers=[layer] if layer else None,
        approved_only=approved_only,
        validation=validation_fraction,
        clean=clean,
        preview=preview,
        boxes=boxes,
        smooth=smooth,
        omit_invalid=omit_invalid,
        mesh_options=MeshOptions(
            smooth_iterations=smooth_iterations, max_triangles=max_triangles, keep_fragments=keep_fragments
        ),
    )
    project = options.open_project([directory], store_directory, intrinsics, depth_scale, cad=cad_path)
    project = project.at_snapshot(snapshot_name)
    run_workflow = export_merged if merged else export
    finish_command(run_workflow(project, export_options, progress_callback=track_progress))
