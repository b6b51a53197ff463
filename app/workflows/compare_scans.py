"""Distance maps for a batch of scans."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.layer_types import ARTEFACTS
from scanmend.app.core.point_cloud import PointCloud, ScanOrCloud
from scanmend.app.core.scores import Scores
from scanmend.app.core.view_planning import render_main_view
from scanmend.app.inspection.distances import DistanceMap, compute_distances_to_mesh, compute_distances_to_scan, is_mesh
from scanmend.app.io.cameras.poses import read_poses
from scanmend.app.io.images import encode_png
from scanmend.app.io.items import Item
from scanmend.app.project.project import Project
from scanmend.app.utils.batch_report import BatchReport
from scanmend.app.utils.parallel import parallel_map
from scanmend.app.utils.progress import ProgressCallback, ignore_progress
from scanmend.app.visualization.distance_colormap import map_distances_to_colours
from scanmend.app.workflows.outputs import ResultDirectory, list_source_files

type DistanceFunction = Callable[[Item, ScanOrCloud], DistanceMap]


def create_distance_function(project: Project, reference: Path, pose_file: Path | None = None) -> DistanceFunction:
    """Create the function that measures each scan of `project` against `reference`.

    `reference` is a mesh with an optional `pose_file`, a single scan, or a directory of scans that are paired by stem.
    """
    if is_mesh(reference):
        pose = next(iter(read_poses(pose_file).values()), None) if pose_file else None
        if pose_file and pose is None:
            raise ScanmendError(f"{pose_file} contains no pose.", path=pose_file)
        return lambda _item, scan: compute_distances_to_mesh(scan, reference, pose)
    if pose_file:
        raise ScanmendError(
            f"A pose file applies only to a mesh, and the reference {reference.name} is not a mesh.", path=reference
        )
    reference_project = Project(
        reference, intrinsics=project.intrinsics, depth_scale=project.depth_scale
    ).require_items(ARTEFACTS.name)
    if len(reference_project.items) == 1:
        reference_scan = reference_project.read(reference_project.items[0])
        return lambda _item, scan: compute_distances_to_scan(scan, reference_scan)
    items_by_stem = {item.stem: item for item in reference_project}

    def compute_distances_to_same_stem(item: Item, scan: ScanOrCloud) -> DistanceMap:
        if item.stem not in items_by_stem:
            raise ScanmendError(f"{reference} has no scan with the stem of {item.name}.", path=item.path)
        return compute_distances_to_scan(scan, reference_project.read(items_by_stem[item.stem]))

    return compute_distances_to_same_stem


def compare_scans(
    project: Project,
    distance_function: DistanceFunction,
    output_directory: Path | None,
    tolerance_mm: float,
    progress_callback: ProgressCallback = ignore_progress,
) -> tuple[dict[str, Scores], BatchReport]:
    """Return the distance statistics of each scan by name, and the report.

    Each distance map is written to `output_directory` as CSV and PNG. `tolerance_mm` is the inlier threshold.
    """
    result_directory = (
        ResultDirectory(output_directory.absolute(), list_source_files(project), "distances")
        if output_directory
        else None
    )
    report = BatchReport("Compared")
    job_results = progress_callback(
        parallel_map(partial(_compare_scan, project, distance_function, result_directory, tolerance_mm), project.items),
        len(project.items),
    )
    return {item.name: statistics for item, statistics in report.collect_results(job_results)}, report


def _compare_scan(
    project: Project,
    distance_function: DistanceFunction,
    result_directory: ResultDirectory | None,
    tolerance_mm: float,
    item: Item,
) -> Scores:
    distances = distance_function(item, project.read(item))
    statistics = distances.compute_statistics(tolerance_mm)
    if result_directory:
        image = distances.millimetres
        if isinstance(distances.scan, PointCloud):
            view = render_main_view(distances.scan)
            image = np.where(view.scan.valid, view.gather_values(image), np.nan)
        with result_directory.open_item_output(item) as transaction:
            transaction.write_file(f"{item.stem}.distances.csv", distances.to_csv())
            transaction.write_file(
                f"{item.stem}.distances.preview.png",
                encode_png(map_distances_to_colours(image, tolerance_mm)[..., :3]),
            )
    return statistics
