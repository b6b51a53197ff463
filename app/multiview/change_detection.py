"""Detect what has moved between two posed scans, from points that lie in the other scan's free space."""

from dataclasses import dataclass

import cv2
import numpy as np

from scanmend.app.core.camera import transform_points
from scanmend.app.core.scan import Scan
from scanmend.app.multiview.views import get_relative_pose, sample_points

_MIN_DEPTH_M = 1e-3


@dataclass(frozen=True)
class ChangeConfig:
    """Parameters of `ViewPair`."""

    tolerance_quartiles: float = 9.4
    """Three standard deviations of Gaussian noise. Unlike the median, the lower quartile survives a changed scene."""
    tolerance_footprints: tuple[float, float] = (0.3, 15)
    """Bounds of the depth tolerance, in pixel footprints."""
    max_noise_footprints: float = 30
    """A larger depth difference is an occlusion or a change, and is excluded from the noise estimate."""
    alignment_error_px: int = 3
    """A point is in free space only if all rays within this radius pass it."""
    max_violation_fraction: float = 0.1
    """An instance has moved if more than this fraction of its observed points is in free space."""


@dataclass(frozen=True)
class DepthComparison:
    """How N points relate to a scan's depth. Occluded points and those with no depth on their ray set no flag."""

    pixel_indices: np.ndarray
    """Each point's flat pixel index in the scan; 0 outside the frustum."""
    differences: np.ndarray
    """The scan's depth minus the point's, in metres; infinite where the scan has none."""
    is_supported: np.ndarray
    is_in_free_space: np.ndarray


class ViewPair:
    """Two posed scans of one scene, with a depth tolerance measured from their overlap."""

    def __init__(self, source: Scan, target: Scan, config: ChangeConfig | None = None) -> None:
        self.source, self.target, self.config = source, target, config or ChangeConfig()
        self.source_to_target = get_relative_pose(source, target)
        points = transform_points(self.source_to_target, sample_points(source, 3000))
        differences = np.abs(_compute_depth_differences(target, points)[1]) / target.point_spacing
        inliers = differences[differences < self.config.max_noise_footprints]
        noise = self.config.tolerance_quartiles * np.percentile(inliers, 25) if len(inliers) else 0
        self.tolerance = float(np.clip(noise, *self.config.tolerance_footprints)) * target.point_spacing
        """In metres."""
        kernel = np.ones((2 * self.config.alignment_error_px + 1,) * 2, np.uint8)
        self._min_depths = {
            scan: cv2.erode(np.where(scan.valid, scan.depth, np.float32(np.inf)), kernel) for scan in (source, target)
        }

    def compare_with_target(self, source_points: np.ndarray, margin: float = 0) -> DepthComparison:
        """Compare N x 3 points in the source's frame with the target, within the tolerance plus `margin` metres."""
        return self.compare_depth(self.target, transform_points(self.source_to_target, source_points), margin)

    def compare_with_source(self, target_points: np.ndarray, margin: float = 0) -> DepthComparison:
        """Compare N x 3 points in the target's frame with the source, within the tolerance plus `margin` metres."""
        return self.compare_depth(
            self.source, transform_points(np.linalg.inv(self.source_to_target), target_points), margin
        )

    def compare_depth(self, scan: Scan, points: np.ndarray, margin: float = 0) -> DepthComparison:
        """Compare N x 3 `points` in the camera frame of `scan`, the source or the target, with its depth."""
        pixel_indices, differences = _compute_depth_differences(scan, points)
        min_depths = self._min_depths[scan].take(pixel_indices)
        tolerance = self.tolerance + margin
        is_in_free_space = np.isfinite(differences) & (min_depths - points[:, 2] > tolerance)
        is_supported = np.isfinite(differences) & (differences > -tolerance - scan.point_spacing) & ~is_in_free_space
        return DepthComparison(pixel_indices, differences, is_supported, is_in_free_space)

    def find_moved_instances(self, instance_ids: np.ndarray, comparison: DepthComparison) -> np.ndarray:
        """Return those non-zero `instance_ids`, one for each compared point, whose points violate free space."""
        violation_counts = np.bincount(instance_ids, comparison.is_in_free_space)
        observed_counts = violation_counts + np.bincount(instance_ids, comparison.is_supported)
        moved_ids = np.flatnonzero(violation_counts > self.config.max_violation_fraction * observed_counts)
        return moved_ids[moved_ids > 0]


def _compute_depth_differences(scan: Scan, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `DepthComparison.pixel_indices` and `differences` for N x 3 `points` in the camera frame of `scan`."""
    height, width = scan.shape
    columns, rows = np.rint(scan.camera.project_points(points.clip((-np.inf, -np.inf, _MIN_DEPTH_M)))).T
    is_inside = (points[:, 2] > _MIN_DEPTH_M) & (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    pixel_indices = np.where(is_inside, rows * width + columns, 0).astype(np.int64)
    depths = scan.depth.take(pixel_indices)
    return pixel_indices, np.where(is_inside & (depths > 0), depths - points[:, 2], np.inf)
