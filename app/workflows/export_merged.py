"""Export the posed views of each scene as one point cloud."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from scanmend.app.core.camera import transform_points
from scanmend.app.core.counts import format_count
from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.layer_types import ARTEFACTS, get_layer_type, list_image_layer_types
from scanmend.app.io.items import Item
from scanmend.app.io.manifest import ManifestEntry, identify_item
from scanmend.app.io.output_transaction import OutputTransaction
from scanmend.app.io.scans.clouds import RawCloud, build_records
from scanmend.app.io.scans.ply import encode_ply
from scanmend.app.io.sidecars import list_sequence_directories
from scanmend.app.multiview.loading import group_views, require_valid_pose
from scanmend.app.project.project import Project
from scanmend.app.utils.batch_report import BatchReport, SkipReason
from scanmend.app.utils.parallel import parallel_map
from scanmend.app.utils.progress import ProgressCallback, ignore_progress
from scanmend.app.workflows.export_labels import Export, encode_snapshot_name
from scanmend.app.workflows.outputs import list_source_files
from scanmend.inference.label_values import ARTEFACT

_MAX_FLOAT32_COORDINATE = 100
"""In metres. Up to this distance from the world's origin, float32 resolves 0.01 mm."""
_DEFAULT_GREY_LEVEL = 160


@dataclass(frozen=True, eq=False)
class _ViewPoints:
    """The N exported points of one view."""

    points: np.ndarray
    """N x 3 in the world frame, in metres."""
    colours: np.ndarray | None
    """N x 3 uint8 RGB."""
    layers: dict[str, np.ndarray]
    """The N values of each exported layer that the view has."""
    is_cleaned: bool


def export_merged(
    project: Project,
    job: Export,
    items: Sequence[Item] | None = None,
    progress_callback: ProgressCallback = ignore_progress,
) -> BatchReport:
    """Write one PLY for each scene among `items`, or among all scans of `project`, in the world frame in metres.

    If a view cannot be read, nothing is written, because a cloud without it would look complete.
    """
    if job.format != "ply" or job.validation:
        raise ScanmendError("A merged cloud requires the format ply, and has no validation split.")
    project.require_items(ARTEFACTS.name)
    scans = [item for item in (project.items if items is None else items) if not item.is_image_set]
    scenes = group_views(project, scans, progress_callback)
    report = BatchReport("Merged", "view")
    report.notes += project.describe_missing_items()
    variant = "cleaned" if job.clean else "labelled"
    scene_counts = Counter(scene[0].path.parent for scene in scenes)
    identities = []
    with OutputTransaction(job.directory.absolute(), list_source_files(project), f"merged-{variant}") as transaction:
        for scene in scenes:
            views = _read_scene(project, job, scene, report, progress_callback)
            if views and not report.errors:
                path, stem = _name_scene(scene, is_alone=scene_counts[scene[0].path.parent] == 1)
                name = f"{stem}.merged.{variant}.ply"
                identities.append(identify_item(path, stem, project.get_fingerprint(scene[0]).hash))
                cloud = _merge_views(views)
                scene_output = transaction.bind_item(identities[-1], ())
                scene_output.write_file(name, encode_ply(cloud))
                if project.snapshot_name:
                    scene_output.write_file(f"{stem}.merged.{variant}.snapshot.json", encode_snapshot_name(project))
                report.completed_count += len(views)
                report.notes += _describe_cloud(name, views, len(cloud.fields), job)
        if report.errors:
            report.completed_count, report.notes = 0, ["Nothing was written."]
            return report
        if not identities:
            raise ScanmendError(
                f"{project.directory} has no views to merge. Each needs a pose file"
                f"{' and approved labels' * job.approved_only}."
            )

        def is_superseded(entry: ManifestEntry) -> bool:
            return entry.item is not None and any(map(entry.item.is_same_item, identities))

        transaction.commit(is_superseded)
    if len(identities) > 1:
        report.notes.insert(0, f"The views show {len(identities)} scenes, so each scene has its own cloud.")
    return report


def _name_scene(scene: Sequence[Item], *, is_alone: bool) -> tuple[Path, str]:
    """Return the path that identifies `scene`, and its output stem: of its directory, or else of its first view."""
    if not is_alone:
        return scene[0].key, scene[0].stem
    directories = list_sequence_directories(scene[0].path)
    relative_parts = PurePosixPath(scene[0].stem).parts[: -len(directories)]
    return directories[0], "/".join(relative_parts) or directories[-1].name


def _read_scene(
    project: Project, job: Export, scene: Sequence[Item], report: BatchReport, progress_callback: ProgressCallback
) -> list[_ViewPoints]:
    """Return the points of the posed views in `scene`. The other views are recorded in `report`."""
    results = progress_callback(parallel_map(lambda item: _read_view(project, job, item), scene), len(scene))
    outcomes = [outcome for _, outcome in report.collect_results(results, count=False)]
    report.skipped.update(outcome for outcome in outcomes if isinstance(outcome, SkipReason))
    return [outcome for outcome in outcomes if isinstance(outcome, _ViewPoints)]


def _read_view(project: Project, job: Export, item: Item) -> _ViewPoints | SkipReason:
    scan = project.read(item)
    require_valid_pose(scan)
    if scan.pose is None:
        return SkipReason.NO_POSE
    scan.require_calibration(f"Placing {item.name} in 3D")
    labels = project.labels(item, scan)
    layers = {
        layer_type.name: labels.values[layer_type.name].ravel()
        for layer_type in list_image_layer_types()
        if layer_type.name in labels.metadata and job.accepts_status(labels.metadata[layer_type.name])
    }
    is_cleaned = job.clean and ARTEFACTS.name in layers
    is_exported = scan.valid.ravel() & (layers[ARTEFACTS.name] != ARTEFACT) if is_cleaned else scan.valid.ravel()
    layers = {name: values for name, values in layers.items() if job.requests_layer(name)}
    if job.approved_only and not (is_cleaned if job.clean else layers):
        return SkipReason.NO_APPROVED_LABELS
    indices = np.flatnonzero(is_exported)
    points = transform_points(scan.pose, scan.get_points_at(indices).astype(np.float64)).reshape(-1, 3)
    if np.abs(points).max(initial=0) < _MAX_FLOAT32_COORDINATE:
        points = points.astype(np.float32)
    colours = None if scan.picture is None else scan.picture.reshape(scan.valid.size, -1)[indices]
    return _ViewPoints(
        points,
        None if colours is None else np.broadcast_to(colours, (len(indices), 3)),
        {name: values[indices] for name, values in layers.items()},
        is_cleaned,
    )


def _merge_views(views: Sequence[_ViewPoints]) -> RawCloud:
    """Concatenate `views`, with each point's view index. A view that lacks a layer gets its unknown value."""
    point_counts = [len(view.points) for view in views]
    columns = dict(zip("xyz", np.concatenate([view.points for view in views]).T, strict=True))
    if any(view.colours is not None for view in views):
        colours = [
            np.full(view.points.shape, _DEFAULT_GREY_LEVEL, np.uint8) if view.colours is None else view.colours
            for view in views
        ]
        columns |= dict(zip(("red", "green", "blue"), np.concatenate(colours).T, strict=True))
    scalars = {"view": np.repeat(np.arange(len(views), dtype=np.uint16), point_counts)}
    for layer_type in map(get_layer_type, dict.fromkeys(name for view in views for name in view.layers)):
        dtype = np.uint32 if layer_type.has_instances else np.uint8  # PCL's label type
        values = [
            view.layers.get(layer_type.name, np.broadcast_to(dtype(layer_type.unknown_value), len(view.points)))
            for view in views
        ]
        scalars[layer_type.point_field] = np.concatenate(values, dtype=dtype)
    # CloudCompare shows only the properties that have its prefix.
    columns |= scalars | {f"scalar_{name}": values.astype(np.float32) for name, values in scalars.items()}
    return RawCloud(build_records(columns), metres_per_unit=1)


def _describe_cloud(name: str, views: Sequence[_ViewPoints], point_count: int, job: Export) -> list[str]:
    """Return the notes on the file `name`. Raise `ScanmendError` if it is to be cleaned, but no view has labels."""
    notes = [f"{name} has {format_count(point_count, 'point')} of {format_count(len(views), 'view')}, in metres."]
    uncleaned_count = sum(not view.is_cleaned for view in views) if job.clean else 0
    if uncleaned_count == len(views):
        raise ScanmendError(f"No view of {name} has current artefact labels to clean it with. Label them first.")
    if uncleaned_count:
        notes.append(f"{uncleaned_count} of them have no current artefact labels, so all their points are included.")
    return notes
