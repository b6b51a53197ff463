"""Estimates which direction is up in a point source, so that orbiting keeps the scene upright."""

import numpy as np

from scanmend.app.core.point_source import PointSource, PosedPointSource, sample_valid_indices
from scanmend.app.core.scan import Scan
from scanmend.app.core.surface_geometry import fit_plane_to_points

_SAMPLE_SIZE = 1500
"""It is small because the estimate runs whenever the current scan changes."""
_MIN_FLOOR_COSINE = 0.3
"""The minimum cosine between a plane's normal and the optical axis for the plane to be the floor."""
_MAX_FLOOR_RELIEF = 0.03
"""The median distance from a plane, relative to the median radius of the points, below which they lie on it."""
_MIN_SCENE_FILL = 0.5
"""The valid fraction of a scan above which it shows a scene on a floor, such as a full bin, and not one object."""
_MAX_ROLL_SINE = 0.25
_MIN_UPRIGHT_COSINE = 0.5
"""A world axis is upright in an image if the camera has little roll and at most 60 degrees of pitch relative to it."""
_MIN_IN_VIEW_FRACTION = 0.99
_BASE_HEIGHT_FRACTION = 0.05
_MIN_Y_UP_RATIO = 1.5
"""How many times more points must lie at the bottom along y than along z for a cloud to be y-up."""
_WORLD_AXES = np.vstack([np.eye(3), -np.eye(3)])


def estimate_up_direction(source: PointSource) -> np.ndarray:
    """Return the unit up vector in the frame of `source`.

    The first that exists is used: the world's z if a sensor is upright in it, the normal of a floor, another world axis
    in which the sensors are upright, the sensors' own up, and for a cloud of unknown origin the axis that it stands on.
    """
    points = source.get_points_at(sample_valid_indices(source, _SAMPLE_SIZE)).astype(float)
    sensor_poses = get_sensor_poses(source, points)
    if isinstance(source, Scan):
        world_axes = np.zeros((0, 3)) if source.pose is None else _WORLD_AXES @ source.pose[:3, :3]
    else:
        world_axes = _WORLD_AXES if isinstance(source, PosedPointSource) else np.zeros((0, 3))
    right, down = (world_axes @ sensor_poses[:, :3, axis].T for axis in (0, 1))
    upright_counts = ((np.abs(right) < _MAX_ROLL_SINE) & (-down > _MIN_UPRIGHT_COSINE)).sum(axis=1)
    scores = upright_counts - down.mean(axis=1) / 2 if upright_counts.any() else None
    if scores is not None and scores.argmax() == 2:
        return world_axes[2]
    is_scene = isinstance(source, Scan) and source.valid[::8, ::8].mean() >= _MIN_SCENE_FILL
    if (floor_normal := _find_floor_normal(points, sensor_poses, is_scene=is_scene)) is not None:
        return floor_normal
    if scores is not None:
        return world_axes[scores.argmax()]
    return -sensor_poses[0, :3, 1] if len(sensor_poses) else _find_standing_axis(points)


def get_sensor_poses(source: PointSource, points: np.ndarray) -> np.ndarray:
    """Return the K x 4 x 4 poses of the sensors in the frame of `source`, given an N x 3 sample of its `points`.

    K is 0 for a cloud without poses, unless it lies in the 90 degree view of a camera at its origin.
    """
    if isinstance(source, PosedPointSource):
        return source.sensor_poses
    is_in_camera_frame = isinstance(source, Scan) or bool(
        (np.abs(points[:, :2]).max(axis=1) < points[:, 2]).sum() > _MIN_IN_VIEW_FRACTION * len(points)
    )
    return np.eye(4)[None][: int(is_in_camera_frame)]


def _find_floor_normal(points: np.ndarray, sensor_poses: np.ndarray, *, is_scene: bool) -> np.ndarray | None:
    """Return the upward normal of the plane under the N x 3 `points`, or None if they have none."""
    if len(points) < 3:
        return None
    centroid, normal = fit_plane_to_points(points, 1)
    heights = (points - centroid) @ normal
    radius = np.median(np.linalg.norm(points - centroid, axis=1))
    if not is_scene and np.median(np.abs(heights)) > _MAX_FLOOR_RELIEF * radius:
        return None
    if not len(sensor_poses):  # objects stand on the floor
        return normal * np.copysign(1, np.percentile(heights, (2, 98)).sum())
    normal *= np.copysign(1, (sensor_poses[:, :3, 3].mean(axis=0) - centroid) @ normal)
    return normal if -sensor_poses[:, :3, 2].mean(axis=0) @ normal > _MIN_FLOOR_COSINE else None


def _find_standing_axis(points: np.ndarray) -> np.ndarray:
    """Return y or z, the two conventions for up, by how many of the N x 3 `points` form a base along each."""
    if not len(points):
        return _WORLD_AXES[2]
    lower, upper = np.percentile(points, (1, 99), axis=0)
    _, y_count, z_count = (points <= lower + _BASE_HEIGHT_FRACTION * (upper - lower)).sum(axis=0)
    return _WORLD_AXES[1 if y_count > _MIN_Y_UP_RATIO * z_count else 2]
