"""Fuse silhouettes and depth maps into a truncated signed distance field (TSDF), in voxels and negative inside."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy import ndimage

from scanmend.inference.geometry.kernels import compiled, inlined
from scanmend.inference.voxels.views import GridBounds

TRUNCATION_VOXELS = 3.0
"""Truncation distance of the field, in voxels."""
_BLUR_SIGMA_VOXELS = 1.3
_PRIOR_WEIGHT = 0.15
"""Weight of the prior field, relative to the measurement of one view."""
_MIN_CONSISTENT_VIEWS = 2
"""Number of other views that must confirm a depth."""
_MIN_CONSISTENT_NEIGHBOURS = 4
"""Consistent pixels that a 3 x 3 window must contain for its centre to be retained."""


def make_voxel_projection(projection: np.ndarray, bounds: GridBounds, resolution: int) -> np.ndarray:
    """Convert a 3 x 4 `projection` of world points into one of the voxel indices of a grid, with depth in voxels."""
    voxel_size = bounds.side / resolution
    first_centre = bounds.centre - bounds.side / 2 + voxel_size / 2
    return np.column_stack([projection[:, :3], projection @ np.append(first_centre, 1) / voxel_size])


def compute_hull_field(
    masks: Sequence[np.ndarray], projections: Sequence[np.ndarray], resolution: int, tolerance: float = 0
) -> np.ndarray:
    """Return the visual hull of H x W uint8 `masks`, as a TSDF with `resolution` voxels along each edge.

    `projections` map voxel indices to pixels. Voxels that only one mask excludes are restored up to a distance of
    `tolerance` voxels, because a small hole in one mask would otherwise carve a tunnel.
    """
    largest, second_largest = np.full((2, resolution, resolution, resolution), -TRUNCATION_VOXELS, np.float32)
    for mask, projection in zip(masks, projections, strict=True):
        inside = (mask > 127).view(np.uint8)
        outside_distance, inside_distance = (
            cv2.distanceTransform(region, cv2.DIST_L2, 5).clip(0.5, 1e4) for region in (1 - inside, inside)
        )
        focal_length = np.linalg.norm(np.cross(projection[0, :3], projection[2, :3]))
        is_truncated = bool(inside[[0, -1]].any() or inside[:, [0, -1]].any())
        _carve_view(
            largest,
            second_largest,
            cv2.blur(outside_distance - inside_distance, (3, 3)) / np.float32(focal_length),
            projection,
            is_truncated,
        )
    return np.maximum(second_largest, largest - np.float32(tolerance)).clip(-TRUNCATION_VOXELS, TRUNCATION_VOXELS)


@compiled
def _carve_view(
    largest: np.ndarray, second_largest: np.ndarray, angles: np.ndarray, projection: np.ndarray, is_truncated: bool
) -> None:
    """Update the two largest signed silhouette distances of each voxel with one view.

    `angles` is the H x W signed distance to the contour in radians. Voxels that project outside the image are carved
    unless the object `is_truncated`.
    """
    height, width = angles.shape
    for x, y, z in np.ndindex(largest.shape):
        if second_largest[x, y, z] >= TRUNCATION_VOXELS:
            continue
        u, v, depth = project_voxel(projection, x, y, z)
        distance = -TRUNCATION_VOXELS if is_truncated else 2 * TRUNCATION_VOXELS
        if depth > 0 and 0 <= u < width - 1 and 0 <= v < height - 1:
            column, row = int(u), int(v)
            upper = angles[row, column] + (u - column) * (angles[row, column + 1] - angles[row, column])
            lower = angles[row + 1, column] + (u - column) * (angles[row + 1, column + 1] - angles[row + 1, column])
            distance = (upper + (v - row) * (lower - upper)) * depth
        second_largest[x, y, z] = max(second_largest[x, y, z], min(largest[x, y, z], distance))
        largest[x, y, z] = max(largest[x, y, z], distance)


@inlined
def project_voxel(projection: np.ndarray, x: int, y: int, z: int) -> tuple[float, float, float]:
    """Return the pixel column, pixel row and depth of the voxel at index (x, y, z)."""
    depth = projection[2, 0] * x + projection[2, 1] * y + projection[2, 2] * z + projection[2, 3]
    u = projection[0, 0] * x + projection[0, 1] * y + projection[0, 2] * z + projection[0, 3]
    v = projection[1, 0] * x + projection[1, 1] * y + projection[1, 2] * z + projection[1, 3]
    return u / depth, v / depth, depth


def filter_consistent_depth(
    depths: Sequence[np.ndarray], projections: Sequence[np.ndarray], view_index: int
) -> np.ndarray:
    """Return the S x S depth map `depths[view_index]`, with 0 where too few other views agree to within one voxel.

    Depths are in voxels, and `projections` map voxel indices to the pixels of the depth maps.
    """
    depth = depths[view_index]
    rows, columns = np.nonzero(depth)
    rays = np.stack([columns, rows, np.ones(len(rows))]) * depth[rows, columns]
    points = np.linalg.solve(projections[view_index][:, :3], rays - projections[view_index][:, 3:])
    consistent_counts = np.zeros(len(rows), int)
    for other_depth, projection in zip(depths, projections, strict=True):
        if other_depth is not depth:
            u, v, z = projection[:, :3] @ points + projection[:, 3:]
            measured_depth = other_depth[
                *np.rint(np.stack([v, u]) / z.clip(1e-9)).clip(0, len(other_depth) - 1).astype(int)
            ]
            consistent_counts += np.abs(measured_depth - z) < 1
    is_consistent = np.zeros(depth.shape, np.uint8)
    is_consistent[rows, columns] = consistent_counts >= _MIN_CONSISTENT_VIEWS
    # Chance matches are isolated pixels.
    neighbour_counts = cv2.boxFilter(is_consistent, -1, (3, 3), normalize=False)
    return depth * (is_consistent & (neighbour_counts >= _MIN_CONSISTENT_NEIGHBOURS))


def fuse_depth_maps(
    hull: np.ndarray, prior: np.ndarray, depths: Sequence[np.ndarray], projections: Sequence[np.ndarray]
) -> np.ndarray:
    """Fuse S x S `depths` in voxels into a TSDF that lies inside the TSDF `hull`. Unobserved voxels take `prior`."""
    sums, weights = np.zeros(hull.shape, np.float32), np.zeros(hull.shape, np.float32)
    for depth, projection in zip(depths, projections, strict=True):
        _integrate_depth(sums, weights, hull, depth, projection)
    # Blurring the sums and the weights interpolates across small gaps between measurements.
    for values in (sums, weights):
        ndimage.gaussian_filter(values, _BLUR_SIGMA_VOXELS, output=values, truncate=2)
    sums += np.float32(_PRIOR_WEIGHT) * prior
    sums /= weights + np.float32(_PRIOR_WEIGHT)
    return np.maximum(sums, hull, out=sums)


@compiled
def _integrate_depth(
    sums: np.ndarray, weights: np.ndarray, hull: np.ndarray, depths: np.ndarray, projection: np.ndarray
) -> None:
    """Add one depth map's weighted signed distances to `sums` and `weights`, for the voxels in or near `hull`."""
    for x, y, z in np.ndindex(hull.shape):
        if hull[x, y, z] < TRUNCATION_VOXELS:
            u, v, depth = project_voxel(projection, x, y, z)
            if 0 <= u < len(depths) - 1 and 0 <= v < len(depths) - 1:
                surface_depth = depths[int(v + 0.5), int(u + 0.5)]
                signed_distance = surface_depth - depth
                if surface_depth > 0 and signed_distance > -TRUNCATION_VOXELS:
                    # The weight falls with depth behind the surface, because the object may be thin.
                    weight = min(1 + signed_distance / TRUNCATION_VOXELS, 1)
                    sums[x, y, z] += weight * min(signed_distance, TRUNCATION_VOXELS)
                    weights[x, y, z] += weight
