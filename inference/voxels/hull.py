"""The visual hull: the intersection of the silhouette cones of all views."""

import cv2
import numpy as np

from scanmend.inference.voxels.views import (
    GRID_RESOLUTION,
    CameraSource,
    GridBounds,
    Views,
    crop_object,
    estimate_initial_bounds,
)

_SEARCH_MARGINS = (1.2, 1.1)
"""For each iteration that shrinks the bounds to the hull, the factor by which the bounds are first enlarged."""
_TRUNCATION_DISTANCE_FRACTION = 0.1
"""A truncated object may extend past the image border where that is this near the mask, in image heights."""
_SURFACE_PROBABILITY = 0.75
_PROBABILITY_PER_VOXEL = 0.5


def compute_hull_distance(views: Views, points: np.ndarray) -> np.ndarray:
    """Return the maximum signed distance, over all `views`, of N x 3 world `points` from the silhouette.

    The N distances are in world units, and are negative for points inside every silhouette.
    """
    max_distances = np.full(len(points), -np.inf, np.float32)
    points = points.astype(np.float32)
    for image, projection in zip(views.images, views.projections, strict=True):
        inside = (image[..., 3] > int(image[..., 3].max()) // 2).view(np.uint8)
        distance_maps = [cv2.distanceTransform(mask, cv2.DIST_L2, 3).clip(0.5, 1e4) for mask in (1 - inside, inside)]
        column, row, depth = projection[:, :3].astype(np.float32) @ points.T + projection[:, 3:].astype(np.float32)
        depth = depth.clip(1e-6)
        positions = np.stack([row, column]) / depth + np.float32(0.5)
        rows, columns = clamped_positions = positions.clip(0, np.array(inside.shape, np.float32)[:, None] - 0.01)
        pixel_distances = (distance_maps[0] - distance_maps[1])[rows.astype(np.intp), columns.astype(np.intp)]
        # An object that touches the image border may be truncated.
        if not (inside[[0, -1]].any() or inside[:, [0, -1]].any()):
            pixel_distances += np.abs(positions - clamped_positions).sum(axis=0)
        else:
            is_near_mask = pixel_distances < _TRUNCATION_DISTANCE_FRACTION * len(inside)
            pixel_distances[(positions != clamped_positions).any(axis=0) & is_near_mask] = -1e4
        focal_length = np.linalg.norm(np.cross(projection[0, :3], projection[2, :3]))
        np.maximum(max_distances, pixel_distances * depth / np.float32(focal_length), out=max_distances)
    return max_distances


def carve_visual_hull(views: Views) -> tuple[np.ndarray, GridBounds]:
    """Return the visual hull of `views` as 32 x 32 x 32 probabilities indexed by x, y and z, and the grid's bounds."""
    coordinates = (np.arange(GRID_RESOLUTION) + 0.5) / GRID_RESOLUTION - 0.5
    unit_centres = np.stack(np.meshgrid(coordinates, coordinates, coordinates, indexing="ij"), -1).reshape(-1, 3)
    bounds = estimate_initial_bounds(
        np.stack([crop_object(image).pixel_to_crop for image in views.images]) @ views.projections, views.camera_source
    )
    for margin in _SEARCH_MARGINS:
        points = unit_centres * margin * bounds.side + bounds.centre
        if not len(hull_points := points[compute_hull_distance(views, points) < 0.5 * bounds.side / GRID_RESOLUTION]):
            break
        low, high = hull_points.min(axis=0), hull_points.max(axis=0)
        extents = np.maximum(
            np.minimum(-low, high) * 2 if views.camera_source is CameraSource.CENTRED else high - low,
            bounds.side / GRID_RESOLUTION,
        )
        bounds = GridBounds((low + high) / 2, float(extents.max()))
        if views.camera_source is CameraSource.CENTRED:
            bounds = GridBounds(np.zeros(3), bounds.side / float(np.linalg.norm(extents)))
    voxel_distances = compute_hull_distance(views, unit_centres * bounds.side + bounds.centre) * (
        GRID_RESOLUTION / bounds.side
    )
    probabilities = np.clip(_SURFACE_PROBABILITY - _PROBABILITY_PER_VOXEL * voxel_distances, 0, 1)
    return probabilities.reshape((GRID_RESOLUTION,) * 3), bounds
