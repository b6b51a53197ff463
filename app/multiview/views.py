"""The relative poses and the overlap of a scene's views."""

from collections.abc import Sequence

import numpy as np

from scanmend.app.core.camera import transform_points
from scanmend.app.core.scan import Scan

_LOOK_AT_WEIGHT = 2
"""A shift of the look-at point reduces overlap more than an equal shift of the camera."""


def get_pose(scan: Scan) -> np.ndarray:
    """Return the 4 x 4 camera-to-world pose of a scan that is known to have one."""
    assert scan.pose is not None
    return scan.pose


def get_relative_pose(source: Scan, target: Scan) -> np.ndarray:
    """Return the 4 x 4 transform from the camera frame of `source` to that of `target`."""
    return np.linalg.inv(get_pose(target)) @ get_pose(source)


def sample_points(scan: Scan, count: int) -> np.ndarray:
    """Return about `count` x 3 valid points of `scan`, at a constant stride, in metres in the camera frame."""
    pixel_indices = np.flatnonzero(scan.valid)
    return scan.get_points_at(pixel_indices[:: len(pixel_indices) // count | 1])


def describe_viewpoints(scans: Sequence[Scan]) -> np.ndarray:
    """Return an N x 6 descriptor of camera position and look-at point, in which near rows are overlapping views."""
    targets = np.array(
        [transform_points(get_pose(scan), np.median(sample_points(scan, 500), axis=0)) for scan in scans]
    )
    positions = np.array([get_pose(scan)[:3, 3] for scan in scans])
    return np.hstack([positions, _LOOK_AT_WEIGHT * targets])


def find_nearest_views(scans: Sequence[Scan], count: int) -> list[list[int]]:
    """For each of `scans`, return the indices of the `count` others with the most similar viewpoint, nearest first."""
    from scipy.spatial import KDTree

    descriptors = describe_viewpoints(scans)
    nearest = KDTree(descriptors).query(descriptors, list(range(1, min(count + 1, len(scans)) + 1)))[1]
    return [[other for other in row if other != index][:count] for index, row in enumerate(nearest.tolist())]
