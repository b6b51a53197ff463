"""A box outside which a 3D view neither draws nor selects points."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from scanmend.app.core.chunked import iterate_chunks
from scanmend.app.core.point_cloud import CHUNK_SIZE
from scanmend.app.core.point_source import PointSource, sample_valid_indices

_INITIAL_PERCENTILES = 0.1, 99.9
_INITIAL_MARGIN = 0.03
"""The margin around the points, as a fraction of their largest extent."""
_MIN_SIZE_M = 1e-4


@dataclass(frozen=True, eq=False)
class ClippingBox:
    """An oriented box. Face `2 * axis` is the lower one along an axis, and face `2 * axis + 1` the upper one."""

    axes: np.ndarray
    """3 x 3. Its rows are the box's unit axes in the frame of the points."""
    limits: np.ndarray
    """3 x 2 lower and upper coordinates along `axes`, in metres."""

    @classmethod
    def from_source(cls, source: PointSource, up: np.ndarray) -> Self:
        """Create a box around the points of `source`, except outliers, whose third axis is the unit vector `up`."""
        right = np.eye(3)[0 if abs(up[0]) < 0.9 else 1]
        right = right - up * (right @ up)
        right /= np.linalg.norm(right)
        axes = np.array([right, np.cross(up, right), up])
        points = source.get_points_at(sample_valid_indices(source))
        limits = np.percentile(points @ axes.T if len(points) else np.zeros((1, 3)), _INITIAL_PERCENTILES, axis=0).T
        margin = max(_INITIAL_MARGIN * np.ptp(limits, axis=1).max(), _MIN_SIZE_M)
        return cls(axes, limits + np.array([-margin, margin]))

    @property
    def corners(self) -> np.ndarray:
        """8 x 3 corners. The three bits of an index select the lower or upper limit along each axis."""
        return self.limits[np.arange(3), np.indices((2, 2, 2)).reshape(3, -1).T] @ self.axes

    @property
    def face_centres(self) -> np.ndarray:
        """6 x 3 centres of the faces."""
        coordinates = np.tile(self.limits.mean(axis=1), (6, 1))
        coordinates[np.arange(6), np.arange(6) // 2] = self.limits.ravel()
        return coordinates @ self.axes

    def move_face(self, face: int, offset: float) -> ClippingBox:
        """Return the box with `face` moved by `offset` metres along its axis, but not past the opposite face."""
        axis, is_upper = divmod(face, 2)
        limits = self.limits.copy()
        lower, upper = limits[axis]
        limits[axis, is_upper] = (
            max(upper + offset, lower + _MIN_SIZE_M) if is_upper else min(lower + offset, upper - _MIN_SIZE_M)
        )
        return replace(self, limits=limits)

    def contains_points(self, points: np.ndarray) -> np.ndarray:
        """Return which of the (..., 3) float32 `points` are inside, as a boolean array of shape (...)."""
        flat_points = points.reshape(1, -1, 3)
        is_inside = np.empty(flat_points.shape[1], bool)
        lower, upper = self.limits.T.tolist()
        for chunk in iterate_chunks(len(is_inside), CHUNK_SIZE):
            coordinates = cv2.transform(flat_points[:, chunk], self.axes)
            is_inside[chunk] = cv2.inRange(coordinates, tuple(lower), tuple(upper))[0]
        return is_inside.reshape(points.shape[:-1])
