"""Estimate the world's up direction from the orientations of the cameras."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from scanmend.app.core.photo_camera import PhotoCamera

_SIDEWAYS_RATIO = 0.2
"""Images are treated as rotated by 90° if their columns' out-of-plane variance is below this fraction of the rows'."""
_MIN_ROW_SPREAD = 0.02
"""If the second eigenvalue of the row directions is lower, all cameras face about the same way."""


def estimate_upright_axes(projections: np.ndarray) -> np.ndarray:
    """Return a 3 x 3 rotation whose columns are the world's right, up and front, from V x 3 x 4 `projections`.

    Photographers keep the image rows horizontal as they circle an object, so up is perpendicular to all rows.
    """
    forward = _normalise(projections[:, 2, :3])
    rows, columns = (_normalise(np.cross(forward, np.cross(projections[:, axis, :3], forward))) for axis in (0, 1))
    (row_spread, row_axes), (column_spread, column_axes) = (
        np.linalg.eigh(directions.T @ directions / len(directions)) for directions in (rows, columns)
    )
    if column_spread[0] < _SIDEWAYS_RATIO * row_spread[0] and column_spread[1] > row_spread[1] / 2:
        up = column_axes[:, 0]
    elif row_spread[1] > _MIN_ROW_SPREAD:
        up = row_axes[:, 0]
    else:
        up = _normalise(-columns.mean(axis=0))
    up = up * (1 if -(forward + 2 * columns).mean(axis=0) @ up >= 0 else -1)
    right = _normalise(np.cross(forward[np.abs(forward @ up).argmin()], up))
    return np.column_stack([right, up, np.cross(right, up)])


def normalise_world_frame(cameras: Mapping[int, PhotoCamera]) -> dict[int, PhotoCamera]:
    """Return `cameras` in a Y-up world whose origin is where their axes meet, at a median distance of 1."""
    axes = estimate_upright_axes(np.stack([camera.projection for camera in cameras.values()]))
    planes = np.concatenate([camera.pose[:2] for camera in cameras.values()])
    origin = np.linalg.lstsq(planes[:, :3], -planes[:, 3])[0]
    distance = np.median([np.linalg.norm(camera.position - origin) for camera in cameras.values()])

    def transform_pose(pose: np.ndarray) -> np.ndarray:
        return np.column_stack([pose[:, :3] @ axes, (pose[:, :3] @ origin + pose[:, 3]) / distance])

    return {index: replace(camera, pose=transform_pose(camera.pose)) for index, camera in cameras.items()}


def _normalise(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
