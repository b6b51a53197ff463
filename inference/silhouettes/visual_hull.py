"""A coarse visual hull, which tests cameras against the concavities that the tangency constraint ignores."""

import cv2
import numpy as np

from scanmend.inference.silhouettes.adjustment import CameraSet
from scanmend.inference.silhouettes.silhouettes import BACKGROUND, FOREGROUND, UNKNOWN, WINDOW_RADIUS, WINDOW_SIZE

_RESOLUTION = 72
_VIEWS_PER_OUTLIER = 12
"""Of this many masks, one may wrongly exclude a point."""
_SURFACE_THICKNESS = 0.15
"""In object radii. A point is visible if it is at most this far behind the frontmost point of its pixel."""
_CLOSING_KERNEL = np.ones((3, 3), np.uint8)


class VisualHull:
    """The lattice points that project into nearly all the silhouettes of some views."""

    def __init__(self, cameras: CameraSet, view_indices: np.ndarray) -> None:
        """Carve with the views of `cameras` at `view_indices`. The object must have a radius of 1, at the origin."""
        self._cameras = cameras
        self._max_exclusion_count = len(view_indices) // _VIEWS_PER_OUTLIER
        points = np.indices((_RESOLUTION,) * 3, np.float32).reshape(3, -1) * (2 * WINDOW_RADIUS / (_RESOLUTION - 1))
        points -= WINDOW_RADIUS
        points = points[:, np.square(points).sum(axis=0) < WINDOW_RADIUS**2]
        exclusion_counts = np.zeros(points.shape[1], np.uint8)
        for view_index in view_indices:
            exclusion_counts += self._find_excluded_points(points, view_index)
            # One more exclusion is retained, because `compute_overlaps` discounts that of the tested view.
            is_retained = exclusion_counts <= self._max_exclusion_count + 1
            points, exclusion_counts = points.compress(is_retained, axis=1), exclusion_counts[is_retained]
        self._points, self._exclusion_counts, self._view_indices = points, exclusion_counts, view_indices

    def compute_overlaps(self, view_index: int, poses: np.ndarray) -> np.ndarray:
        """Compare the silhouette of view `view_index` with the other views' hull, projected by N x 3 x 4 `poses`.

        Return N x 2: the fraction of the silhouette that the hull covers, and their IoU.
        """
        exclusion_counts = self._exclusion_counts
        if view_index in self._view_indices:
            exclusion_counts = exclusion_counts - self._find_excluded_points(self._points, view_index)
        points = self._points.compress(exclusion_counts <= self._max_exclusion_count, axis=1)
        window = self._cameras.silhouettes.windows[view_index]
        overlaps = []
        for pose in poses:
            projected = np.zeros(WINDOW_SIZE**2, np.uint8)
            projected[self._project_points(points, view_index, pose)] = 1
            is_covered = cv2.morphologyEx(projected.reshape(window.shape), cv2.MORPH_CLOSE, _CLOSING_KERNEL) > 0
            is_foreground = window == FOREGROUND
            areas = np.count_nonzero(is_foreground), np.count_nonzero(is_foreground | is_covered & (window != UNKNOWN))
            overlaps.append(np.count_nonzero(is_covered & is_foreground) / np.maximum(areas, 1))
        return np.array(overlaps)

    def find_visible_points(self, view_index: int, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each point's flat index in the window of view `view_index` at `pose`, and whether it is visible."""
        points = self._points.compress(self._exclusion_counts <= self._max_exclusion_count, axis=1)
        pixels, depths = self._project_points(points, view_index, pose), pose[2, :3] @ points
        front_depths = np.full((WINDOW_SIZE, WINDOW_SIZE), np.inf, np.float32)
        np.minimum.at(front_depths.ravel(), pixels, depths)
        closed_depths = cv2.erode(front_depths, np.ones((2, 2), np.uint8))  # closes the gaps of the lattice
        return pixels, depths < closed_depths.take(pixels) + _SURFACE_THICKNESS

    def _find_excluded_points(self, points: np.ndarray, view_index: int) -> np.ndarray:
        pixels = self._project_points(points, view_index, self._cameras.poses[view_index])
        return self._cameras.silhouettes.windows[view_index].take(pixels) == BACKGROUND

    def _project_points(self, points: np.ndarray, view_index: int, pose: np.ndarray) -> np.ndarray:
        """Return the flat index in the window of view `view_index` of 3 x N `points`, clamped to its border."""
        silhouettes = self._cameras.silhouettes
        zoom = WINDOW_SIZE / (2 * WINDOW_RADIUS * silhouettes.radii[view_index])
        intrinsics = np.diag([zoom * self._cameras.focal_scale] * 2 + [1])
        intrinsics[:2, 2] = WINDOW_SIZE / 2 - zoom * silhouettes.centres[view_index]
        projection = (intrinsics @ pose).astype(np.float32)
        projected = projection[:, :3] @ points + projection[:, 3:]
        columns, rows = (projected[:2] / projected[2].clip(1e-6)).clip(0, WINDOW_SIZE - 1).astype(np.int32)
        return rows * WINDOW_SIZE + columns
