"""The `mesh` command."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from scanmend.app.cli import options
from scanmend.app.cli.terminal import finish_command, track_progress
from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.image_set import ImageSet
from scanmend.app.core.layer_types import VOXELS
from scanmend.app.core.mesh_cleanup import IndexedMesh, MeshOptions, clean_mesh
from scanmend.app.multiview.meshing import DEFAULT_DETAIL, MAX_DETAIL, MAX_TRIM, MIN_DETAIL, reconstruct_mesh
from scanmend.app.project.project import Project
from scanmend.app.utils.batch_report import BatchReport

ArtefactFilter = StrEnum("ArtefactFilter", ["none", "labels", "model"])
_MAX_IMAGE_SET_DETAIL = 8


def run_mesh(
    directory: options.DirectoryArgument,
    output_path: Annotated[Path, typer.Option("--out", metavar="FILE", help="A .ply, .obj, .stl or .glb file.")],
    artefact_filter: Annotated[
        ArtefactFilter, typer.Option("--filter", help="Scans: the source of the artefact masks to apply first.")
    ] = ArtefactFilter.model,
    detail: Annotated[
        int,
        typer.Option(
            "--detail",
            min=MIN_DETAIL,
            max=MAX_DETAIL,
            help=f"About 2^N voxels along each axis; at most {_MAX_IMAGE_SET_DETAIL} for photos.",
        ),
    ] = DEFAULT_DETAIL,
    trim: Annotated[
        float,
        typer.Option("--trim", min=0, max=MAX_TRIM, help="Scans: how much to trim where points are sparse; 0 is none."),
    ] = 1,
    size: Annotated[
        float | None,
        typer.Option(
            "--size", callback=options.validate_positive, help="Photos: the object's largest extent, in output units."
        ),
    ] = None,
    upright: Annotated[bool, typer.Option("--upright", help="Photos: put the object upright on the origin.")] = False,
    keep_largest: Annotated[
        bool, typer.Option("--largest", help="Photos: keep only the largest connected component.")
    ] = False,
    click: Annotated[
        str | None,
        typer.Option("--click", metavar="X,Y", help="Photos: segment the object at this pixel of the first image."),
    ] = None,
    smooth_iterations: options.SmoothIterationsOption = 0,
    max_triangles: options.MaxTrianglesOption = None,
    keep_fragments: options.KeepFragmentsOption = False,
    turntable: options.TurntableOption = False,
    model_name: options.ModelOption = None,
    device: options.DeviceOption = None,
    refine: options.RefineOption = False,
    intrinsics: options.IntrinsicsOption = None,
    depth_scale: options.DepthScaleOption = None,
    store_directory: options.StoreOption = None,
) -> None:
    """Reconstruct a mesh from one scan, from aligned scans, or from an image set."""
    from scanmend.app.io.meshes.triangles import check_mesh_suffix, encode_mesh
    from scanmend.app.workflows.outputs import write_file

    check_mesh_suffix(output_path)
    project = options.open_project([directory], store_directory, intrinsics, depth_scale, turntable=turntable)
    project.require_items(None)
    mesh_options = MeshOptions(
        smooth_iterations=smooth_iterations, max_triangles=max_triangles, keep_fragments=keep_fragments
    )
    if project.items:
        if size or upright or keep_largest or click:
            raise typer.BadParameter(
                f"--size, --upright, --largest and --click apply to photos, but {directory} contains scans"
            )
        _mesh_scans(project, output_path, artefact_filter.value, detail, trim, model_name, refine, mesh_options)
        return
    if len(project.image_sets) > 1:
        raise ScanmendError(f"{directory} contains {len(project.image_sets)} image sets. Give the directory of one.")
    if detail > _MAX_IMAGE_SET_DETAIL:
        raise typer.BadParameter(
            f"{detail} exceeds {_MAX_IMAGE_SET_DETAIL}, the maximum for photos", param_hint="--detail"
        )

    from scanmend.app.models.registry import select_model
    from scanmend.app.tasks.voxels.meshing import build_coloured_mesh

    item = project.image_sets[0]
    report = BatchReport("Meshed", "image set", 1)

    def build_file_content() -> bytes:
        image_set = project.read_set(item)
        if click:
            image_set = _segment_from_click(image_set, click)
        mesh = build_coloured_mesh(
            image_set,
            select_model(project, VOXELS.name, model_name),
            project.labels(item),
            resolution=2**detail,
            keep_largest=keep_largest,
            mesh_options=mesh_options,
            progress_callback=track_progress,
        ).prepare_export(output_path, size=size, upright=upright)
        report.notes += [*mesh.notes, f"{output_path} has {len(mesh.faces):,} triangles."]
        return encode_mesh(output_path.suffix[1:].lower(), mesh.vertices, mesh.faces, mesh.colours)

    write_file(project, output_path, build_file_content)
    finish_command(report)


def _segment_from_click(image_set: ImageSet, click: str) -> ImageSet:
    """Return `image_set` with masks of the object at `click`, an "X,Y" pixel of the first photo at full size."""
    from scanmend.app.io.sam_weights import load_sam
    from scanmend.app.photogrammetry.mosaic_segmenter import MosaicSegmenter
    from scanmend.inference.sam.prompt import Prompt

    photo = image_set.photos[0]
    width, height = photo.full_size
    coordinates = [text.strip() for text in click.split(",")]
    if len(coordinates) != 2 or not all(
        text.isdecimal() and int(text) < limit for text, limit in zip(coordinates, (width, height), strict=True)
    ):
        raise typer.BadParameter(
            f"{click!r} is not the column and row of a pixel in {photo.name} ({width} x {height})", param_hint="--click"
        )
    x, y = (int(text) * photo.size[0] // width for text in coordinates)
    load_sam()  # Downloads the weights on first use.
    segmenter = MosaicSegmenter(image_set)
    mask = image_set.get_tile(segmenter.predict_mask(Prompt(((x, y),))), 0)
    return replace(image_set, corrected_masks=segmenter.propagate_mask(0, mask, track_progress))


def _mesh_scans(
    project: Project,
    output_path: Path,
    artefact_filter: str,
    detail: int,
    trim: float,
    model_name: str | None,
    refine: bool,
    mesh_options: MeshOptions,
) -> None:
    from scanmend.app.io.meshes.triangles import encode_mesh
    from scanmend.app.multiview.loading import load_views
    from scanmend.app.workflows.clean_scans import filter_views
    from scanmend.app.workflows.outputs import write_file

    report = BatchReport("Meshed")

    def build_file_content() -> bytes:
        vertices, faces = reconstruct_mesh(filter_views(project, views, artefact_filter, model_name), detail, trim)
        # The surface of a scan is open, and its small components are often real objects.
        (vertices, faces, _), _ = clean_mesh(IndexedMesh(vertices, faces), replace(mesh_options, keep_fragments=True))
        report.completed_count = len(views)
        report.notes.append(f"{output_path} has {len(faces):,} triangles.")
        return encode_mesh(output_path.suffix[1:].lower(), vertices, faces)

    if views := load_views(project, project.items, report, refine=refine, progress_callback=track_progress):
        write_file(project, output_path, build_file_content)
    finish_command(report)
