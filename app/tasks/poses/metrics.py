"""Pose recall by the protocol of the BOP benchmark, with ADD-S, MSSD, MSPD and VSD errors."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from scanmend.app.core.camera import transform_points
from scanmend.app.core.scan import Scan
from scanmend.app.core.scores import Scores, compute_ratio
from scanmend.app.tasks.poses.layer import Pose
from scanmend.app.tasks.poses.mesh_library import CadMesh, MeshLibrary
from scanmend.app.tasks.poses.rendering import render_pose
from scanmend.inference.poses import errors

_THRESHOLD_FRACTIONS = np.arange(1, 11) / 20
"""BOP's thresholds from 5% to 50%: of the diameter, and for VSD also of the visible pixels."""
_MSPD_THRESHOLDS = 100 * _THRESHOLD_FRACTIONS
"""In pixels of an image that is `_MSPD_IMAGE_WIDTH` wide."""
_MSPD_IMAGE_WIDTH = 640
_ADDS_THRESHOLDS = np.array([0.1])
"""In diameters."""
_MIN_VISIBLE_FRACTION = 0.1
"""Ground truth instances that are less visible are not targets."""
_MAX_CENTRE_DISTANCE = 3
"""In diameters. The errors of an estimate that is further from the target are not computed."""
_MAX_VERTEX_COUNT = 1000
_MAX_SURFACE_POINT_COUNT = 5000
_PROBE_COUNT = 12
_POSE_ERROR_CACHE: WeakKeyDictionary[Scan, dict[tuple[CadMesh, bytes, bytes], list[float]]] = WeakKeyDictionary()
"""The window scores a scan again after each edit, which changes only one of its poses."""


@dataclass(frozen=True)
class MatchCounts:
    """How many of `instance_count` targets were matched under each error function, averaged over its thresholds."""

    instance_count: int = 0
    adds: float = 0
    mssd: float = 0
    mspd: float = 0
    vsd: float = 0
    estimate_count: int = 0
    """The number of estimates, including those in excess of the targets."""

    def __add__(self, other: MatchCounts) -> MatchCounts:
        return MatchCounts(*(left + right for left, right in zip(astuple(self), astuple(other), strict=True)))

    @property
    def scores(self) -> Scores:
        """ADD-S recall and precision, the three BOP recalls, and their mean."""
        bop_recalls = {
            "mssd_recall": compute_ratio(self.mssd, self.instance_count),
            "mspd_recall": compute_ratio(self.mspd, self.instance_count),
            "vsd_recall": compute_ratio(self.vsd, self.instance_count),
        }
        return {
            "adds_recall": compute_ratio(self.adds, self.instance_count),
            "adds_precision": compute_ratio(self.adds, self.estimate_count),
            **bop_recalls,
            "average_recall": sum(bop_recalls.values()) / len(bop_recalls),
        }


def count_matches_by_object(
    scan: Scan, library: MeshLibrary, ground_truth: Sequence[Pose], estimates: Sequence[Pose]
) -> dict[str, MatchCounts]:
    """Match `estimates`, which are sorted best first, to `ground_truth`, and return the counts by mesh name.

    For each mesh, only as many estimates are matched as it has visible instances. Containers and disabled meshes
    are omitted.
    """
    return {
        name: _count_matches(
            scan,
            library.get_mesh(name),
            [pose.pose for pose in ground_truth if pose.object == name],
            [pose.pose for pose in estimates if pose.object == name],
        )
        for name in {pose.object for pose in (*ground_truth, *estimates)}
        if library.get_mesh(name).is_target
    }


def _count_matches(
    scan: Scan, mesh: CadMesh, ground_truth: list[np.ndarray], estimates: list[np.ndarray]
) -> MatchCounts:
    targets = [pose for pose in ground_truth if _is_visible(scan, mesh, pose)]
    if not targets or not estimates:
        return MatchCounts(len(targets), estimate_count=len(estimates))
    pose_errors = [
        [_get_pose_errors(scan, mesh, estimate, target) for target in targets] for estimate in estimates[: len(targets)]
    ]
    adds_errors, mssd_errors, mspd_errors, *vsd_errors_by_tolerance = np.array(pose_errors).transpose(2, 0, 1)
    vsd_counts = [_count_greedy_matches(vsd_errors, _THRESHOLD_FRACTIONS) for vsd_errors in vsd_errors_by_tolerance]
    return MatchCounts(
        instance_count=len(targets),
        adds=_count_greedy_matches(adds_errors, _ADDS_THRESHOLDS),
        mssd=_count_greedy_matches(mssd_errors, _THRESHOLD_FRACTIONS),
        mspd=_count_greedy_matches(mspd_errors, _MSPD_THRESHOLDS),
        vsd=float(np.mean(vsd_counts)),
        estimate_count=len(estimates),
    )


def _is_visible(scan: Scan, mesh: CadMesh, pose: np.ndarray) -> bool:
    rendering = render_pose(scan, mesh, pose)
    visible_area = errors.compute_visibility_mask(rendering.depth, scan.depth[rendering.window]).sum()
    return bool(visible_area >= _MIN_VISIBLE_FRACTION * max(rendering.area, 1))


def _get_pose_errors(scan: Scan, mesh: CadMesh, estimate: np.ndarray, target: np.ndarray) -> list[float]:
    cache, key = _POSE_ERROR_CACHE.setdefault(scan, {}), (mesh, estimate.tobytes(), target.tobytes())
    if key not in cache:
        cache[key] = _compute_pose_errors(scan, mesh, estimate, target)
    return cache[key]


def _compute_pose_errors(scan: Scan, mesh: CadMesh, estimate: np.ndarray, target: np.ndarray) -> list[float]:
    """Return ADD-S and MSSD in diameters, MSPD in pixels, and VSD at each tolerance, between two 4 x 4 poses.

    In a pile most pairs are different parts. Where a cheap lower bound exceeds every threshold, it replaces the error.
    """
    if np.linalg.norm((estimate - target)[:3] @ (*mesh.box.centre, 1)) > _MAX_CENTRE_DISTANCE * mesh.diameter:
        return [np.inf] * (3 + len(_THRESHOLD_FRACTIONS))
    vertices = mesh.geometry[0][:: len(mesh.geometry[0]) // _MAX_VERTEX_COUNT + 1]
    probes, symmetries = vertices[:: len(vertices) // _PROBE_COUNT + 1], _sample_symmetries(mesh)
    focal_lengths = np.array([scan.camera.fx, scan.camera.fy]) * _MSPD_IMAGE_WIDTH / scan.shape[1]
    if (mssd := errors.compute_mssd(estimate, target, probes, symmetries) / mesh.diameter) < _THRESHOLD_FRACTIONS[-1]:
        mssd = errors.compute_mssd(estimate, target, vertices, symmetries) / mesh.diameter
    if (mspd := errors.compute_mspd(estimate, target, probes, symmetries, focal_lengths)) < _MSPD_THRESHOLDS[-1]:
        mspd = errors.compute_mspd(estimate, target, vertices, symmetries, focal_lengths)
    # The vertices of a CAD mesh are too sparse for the nearest-neighbour distances of ADD-S.
    points = mesh.template.points[:: len(mesh.template.points) // _MAX_SURFACE_POINT_COUNT + 1]
    target_points = transform_points(np.linalg.inv(estimate) @ target, points)
    box_distances = np.linalg.norm(target_points - target_points.clip(points.min(axis=0), points.max(axis=0)), axis=1)
    if (adds := box_distances.mean() / mesh.diameter) < _ADDS_THRESHOLDS[-1]:
        adds = errors.compute_adds(estimate, target, points) / mesh.diameter
    return [adds, mssd, mspd, *_compute_vsd(scan, mesh, estimate, target)]


@lru_cache(maxsize=16)
def _sample_symmetries(mesh: CadMesh) -> np.ndarray:
    return mesh.symmetries.sample_transforms()


def _compute_vsd(scan: Scan, mesh: CadMesh, estimate: np.ndarray, target: np.ndarray) -> np.ndarray:
    renderings = [render_pose(scan, mesh, pose) for pose in (estimate, target)]
    bounds = np.array([[(axis.start, axis.stop) for axis in rendering.window] for rendering in renderings])
    (top, left), (bottom, right) = bounds[..., 0].min(axis=0), bounds[..., 1].max(axis=0)
    depths = np.zeros((3, bottom - top, right - left), np.float32)
    for depth, rendering, (rows, columns) in zip(depths, renderings, bounds - [[top], [left]], strict=False):
        depth[slice(*rows), slice(*columns)] = rendering.depth
    depths[2] = scan.depth[top:bottom, left:right]
    rows, columns = np.nonzero(depths[0] + depths[1])
    ray_lengths = np.linalg.norm(scan.camera.unproject_pixels(columns + left, rows + top, np.ones(len(rows))), axis=1)
    estimate_distances, target_distances, scan_distances = depths[:, rows, columns] * ray_lengths
    return errors.compute_vsd(
        estimate_distances, target_distances, scan_distances, _THRESHOLD_FRACTIONS * mesh.diameter
    )


def _count_greedy_matches(error_matrix: np.ndarray, thresholds: np.ndarray) -> float:
    """Return the mean count, over `thresholds`, of greedy matches in the estimates x targets `error_matrix`."""
    match_count = 0
    for threshold in thresholds:
        is_unmatched = np.ones(error_matrix.shape[1], bool)
        for estimate_errors in error_matrix:
            nearest = np.where(is_unmatched, estimate_errors, np.inf).argmin()
            is_unmatched[nearest] &= estimate_errors[nearest] >= threshold
        match_count += int((~is_unmatched).sum())
    return match_count / len(thresholds)
