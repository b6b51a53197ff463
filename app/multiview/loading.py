"""Load the scans of a scene with camera-to-world poses."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from scanmend.app.core.assumptions import AssumptionKind, find_assumption
from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.hints import Hint
from scanmend.app.core.point_cloud import ScanOrCloud
from scanmend.app.core.scan import Scan
from scanmend.app.io.items import Item
from scanmend.app.project.project import Project
from scanmend.app.project.scenes import group_scenes
from scanmend.app.utils.batch_report import BatchReport, SkipReason
from scanmend.app.utils.parallel import parallel_map
from scanmend.app.utils.progress import ProgressCallback, ignore_progress


def group_views(
    project: Project, items: Sequence[Item], progress_callback: ProgressCallback = ignore_progress
) -> list[list[Item]]:
    """Partition `items` into scenes, in their order. Directories stay apart, since each has its own world frame."""
    scenes = group_scenes([(project, item) for item in items], progress_callback)
    scene_indices = {index: scene_index for scene_index, scene in enumerate(scenes) for index in scene.indices}
    groups: dict[tuple[int, Path], list[Item]] = {}
    for index, item in enumerate(items):
        groups.setdefault((scene_indices[index], item.path.parent), []).append(item)
    return list(groups.values())


def require_valid_pose(scan: ScanOrCloud) -> None:
    """Raise `ScanmendError` if `scan` has a pose file that could not be read."""
    if (invalid_pose := find_assumption(scan.assumptions, AssumptionKind.INVALID_POSE)) and invalid_pose.error:
        raise invalid_pose.error


def load_views(
    project: Project,
    items: Sequence[Item],
    report: BatchReport,
    *,
    refine: bool,
    align_unposed: bool = False,
    progress_callback: ProgressCallback = ignore_progress,
) -> dict[Item, Scan]:
    """Read `items` as scans that all have a camera-to-world pose. Skipped and unreadable items go to `report`.

    `refine` improves the poses by ICP, or estimates them for a sequence that has none. `align_unposed` does only the
    latter.
    """
    data = dict(report.collect_results(progress_callback(parallel_map(project.read, items), len(items)), count=False))
    return assign_poses(
        project, data, report, refine=refine, align_unposed=align_unposed, progress_callback=progress_callback
    )


def assign_poses(
    project: Project,
    data: Mapping[Item, ScanOrCloud],
    report: BatchReport,
    *,
    refine: bool,
    align_unposed: bool = False,
    progress_callback: ProgressCallback = ignore_progress,
) -> dict[Item, Scan]:
    """Return the scans in `data` that have a pose or can be given one. The other parameters are as in `load_views`."""
    views = {item: scan for item, scan in data.items() if isinstance(scan, Scan)}
    if data and not views:
        next(iter(data.values())).require_camera("Combining views")
    report.record_skipped(SkipReason.NO_GRID, len(data) - len(views))
    for scan in views.values():
        require_valid_pose(scan)
    report.record_skipped(SkipReason.NO_POINTS, sum(not scan.valid.any() for scan in views.values()))
    views = {item: scan for item, scan in views.items() if scan.valid.any()}
    for item, scan in views.items():
        scan.require_camera(f"Placing {item.name} in 3D")
    if len(views) == 1:
        return {
            item: replace(scan, pose=scan.source_transform if scan.pose is None else scan.pose)
            for item, scan in views.items()
        }
    posed_views = {item: scan for item, scan in views.items() if scan.pose is not None}
    refine |= align_unposed and not posed_views
    if posed_views or not refine:
        if len(posed_views) < 2:
            raise ScanmendError(
                f"The scans in {project.directory} have no poses. Add a pose file for each.",
                path=project.directory,
                hint=Hint.ALIGN_VIEWS,
            )
        report.record_skipped(SkipReason.NO_POSE, len(views) - len(posed_views))
        views = posed_views
    if refine and views:
        from scanmend.app.multiview.alignment import align_scans

        poses = align_scans(list(views.values()), progress_callback)
        views = {item: replace(scan, pose=pose) for (item, scan), pose in zip(views.items(), poses, strict=True)}
    return views
