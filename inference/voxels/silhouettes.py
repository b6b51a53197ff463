"""Subpixel silhouettes of an object, and their visual hull's signed distance along rays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from scanmend.inference.geometry.kernels import compiled
from scanmend.inference.voxels.views import GRID_RESOLUTION, GridBounds, Views, extract_square

_MAX_MAP_SIZE = 128
"""A larger silhouette is reduced to this many pixels, which is about four for each voxel."""
_PARTIAL_COVERAGE_RANGE = (0.1, 0.6)
"""A pixel whose mask coverage is in this range contains the contour, or a structure that is thinner than a pixel."""
_MAX_GRADIENT = 1.1
"""The hull distance changes by at most this per unit of length. It exceeds 1 because of perspective."""


class Rays(NamedTuple):
    """N rays, each of which is sampled at `origins + index * steps` for every index below `sample_count`."""

    origins: np.ndarray
    """N x 3."""
    steps: np.ndarray
    """N x 3."""
    sample_count: int

    def compute_points(self, ray_indices: np.ndarray, sample_indices: np.ndarray) -> np.ndarray:
        """Return the M x 3 positions of M samples."""
        return self.origins[ray_indices] + sample_indices[:, None] * self.steps[ray_indices]


@dataclass(frozen=True, eq=False)
class Silhouettes:
    """V silhouettes with their cameras. Points are in voxels, from the centre of the grid."""

    distance_maps: np.ndarray
    """V x S x S float32 signed distances to the contour, negative inside, divided by the focal length."""
    projections: np.ndarray
    """V x 3 x 4, from points to (column, row, 1) in `distance_maps`, times depth."""
    contours: Sequence[np.ndarray]
    """V arrays of N x 2 subpixel positions (column, row), except where the image border truncates the object."""

    @classmethod
    def from_views(cls, views: Views, bounds: GridBounds) -> Silhouettes:
        """Create the silhouettes of `views`, for the grid within `bounds`."""
        voxel_size = bounds.side / GRID_RESOLUTION
        grid_to_world = np.vstack([np.column_stack([np.eye(3), bounds.centre / voxel_size]), (0, 0, 0, 1 / voxel_size)])
        distance_maps, projections, contours = [], [], []
        for image, projection in zip(views.images, views.projections, strict=True):
            square, pixel_to_crop = extract_square(image)
            if len(square) > _MAX_MAP_SIZE:
                square = cv2.resize(square, (_MAX_MAP_SIZE, _MAX_MAP_SIZE), interpolation=cv2.INTER_AREA)
            size = len(square)
            crop_to_map = np.array([[size, 0, size - 1], [0, size, size - 1], [0, 0, 2]]) / 2
            projections.append(crop_to_map @ pixel_to_crop @ projection @ grid_to_world)
            distances = _compute_signed_distance(np.maximum(square[..., 1], square[..., 2]) / np.float32(255))
            contours.append(_extract_contour(distances, is_truncated=square[..., 2] > 0))
            distances /= np.linalg.norm(np.cross(projections[-1][0, :3], projections[-1][2, :3]))
            padding = _MAX_MAP_SIZE + 1 - size
            distance_maps.append(cv2.copyMakeBorder(distances, 0, padding, 0, padding, cv2.BORDER_REPLICATE))
        return cls(np.stack(distance_maps), np.stack(projections), contours)

    def select_views(self, indices: Sequence[int]) -> Silhouettes:
        """Return the silhouettes at `indices`."""
        contours = [self.contours[index] for index in indices]
        return Silhouettes(self.distance_maps[list(indices)], self.projections[list(indices)], contours)

    def scale_grid(self, factor: float) -> Silhouettes:
        """Return the silhouettes for a grid with the same centre, whose edge length is multiplied by `factor`."""
        return Silhouettes(self.distance_maps, self.projections / (1, 1, 1, factor), self.contours)

    def cast_rays(self, positions: Sequence[np.ndarray], radius: float, step_length: float) -> Rays:
        """Return rays through the N x 2 `positions` of each view, which span the sphere of `radius` at the origin."""
        origins, directions = [], []
        for view_positions, projection in zip(positions, self.projections, strict=True):
            inverse = np.linalg.inv(projection[:, :3])
            direction = view_positions @ inverse[:, :2].T + inverse[:, 2]
            direction /= np.linalg.norm(direction, axis=1, keepdims=True)
            camera_position = -inverse @ projection[:, 3]
            origins.append(camera_position - (direction @ camera_position + radius)[:, None] * direction)
            directions.append(direction)
        return Rays(
            np.concatenate(origins), np.concatenate(directions) * step_length, int(2 * radius / step_length) + 1
        )

    def compute_hull_distance(self, rays: Rays, limit: float) -> np.ndarray:
        """Return the N x `sample_count` signed distances from the visual hull, clipped to ±`limit` voxels."""
        origins, steps = (np.ascontiguousarray(array, np.float64) for array in (rays.origins, rays.steps))
        return _march_rays(self.distance_maps, self.projections, origins, steps, rays.sample_count, float(limit))


def _compute_signed_distance(coverage: np.ndarray) -> np.ndarray:
    """Return the signed distance in pixels, negative inside, to the contour of an S x S `coverage` from 0 to 1."""
    outside_distance, inside_distance = (
        cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 5).clip(1, len(coverage))
        for mask in (coverage < _PARTIAL_COVERAGE_RANGE[0], coverage > _PARTIAL_COVERAGE_RANGE[1])
    )
    return outside_distance - inside_distance + 0.5 - coverage


def _extract_contour(distances: np.ndarray, *, is_truncated: np.ndarray) -> np.ndarray:
    """Return the N x 2 zero crossings (column, row) of `distances` between pixels that are not `is_truncated`."""
    is_inside, crossings = distances < 0, []
    for step, first, second in (((1, 0), np.s_[:, :-1], np.s_[:, 1:]), ((0, 1), np.s_[:-1], np.s_[1:])):
        is_crossing = (is_inside[first] != is_inside[second]) & ~(is_truncated[first] | is_truncated[second])
        rows, columns = np.nonzero(is_crossing)
        start, end = distances[first][rows, columns], distances[second][rows, columns]
        crossings.append(np.column_stack([columns, rows]) + np.outer(start / (start - end), step))
    return np.concatenate(crossings)


@compiled
def _march_rays(
    maps: np.ndarray, projections: np.ndarray, origins: np.ndarray, steps: np.ndarray, sample_count: int, limit: float
) -> np.ndarray:
    """Sample the hull distance by sphere tracing: a distance beyond `limit` also determines the next samples."""
    view_count, max_position = len(maps), maps.shape[1] - 1.001
    distances = np.empty((len(origins), sample_count), np.float32)
    farthest_view = 0
    for ray in range(len(origins)):
        step_x, step_y, step_z = steps[ray, 0], steps[ray, 1], steps[ray, 2]
        max_change = _MAX_GRADIENT * (step_x**2 + step_y**2 + step_z**2) ** 0.5 + 1e-9
        sample = 0
        while sample < sample_count:
            x, y = origins[ray, 0] + sample * step_x, origins[ray, 1] + sample * step_y
            z = origins[ray, 2] + sample * step_z
            # The view that excluded the previous sample is the most likely to end the loop early.
            max_distance, view = -1e3, farthest_view
            for _ in range(view_count):
                matrix = projections[view]
                depth = max(matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + matrix[2, 3], 1e-3)
                u = (matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + matrix[0, 3]) / depth
                v = (matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + matrix[1, 3]) / depth
                u, v = min(max(u, 0.0), max_position), min(max(v, 0.0), max_position)
                column, row = np.uint32(u), np.uint32(v)
                u, v = u - column, v - row
                upper = maps[view, row, column] * (1 - u) + maps[view, row, column + 1] * u
                lower = maps[view, row + 1, column] * (1 - u) + maps[view, row + 1, column + 1] * u
                distance = (upper * (1 - v) + lower * v) * depth
                if distance > max_distance:
                    max_distance, farthest_view = distance, view
                    if distance >= limit:
                        break
                view = view + 1 if view + 1 < view_count else 0
            end = min(sample + 1 + int(max(abs(max_distance) - limit, 0.0) / max_change), sample_count)
            for index in range(sample, end):
                distances[ray, index] = min(max(max_distance, -limit), limit)
            sample = end
    return distances
