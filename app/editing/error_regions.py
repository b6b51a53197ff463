"""Connected regions to review: flagged points, or those at which a prediction differs from the labels."""

import cv2
import numpy as np

from scanmend.app.core.point_cloud import PointCloud, ScanOrCloud, sample_indices

_MAX_REGION_COUNT = 200
_MAX_SAMPLE_SIZE = 300_000
_MAX_RESOLUTION = 128
_MIN_VOXEL_SIZE_IN_SPACINGS = 3


def find_error_regions(error_map: np.ndarray) -> list[tuple[int, ...]]:
    """Return the bounding boxes of the connected errors (values above 1) in `error_map`, largest first.

    A box is (x, y, width, height) for an H x W map, and the lowest corner followed by the size for a voxel grid.
    """
    from scipy import ndimage

    is_image = error_map.ndim == 2
    is_error = error_map > 1
    region_ids, region_count = _label_regions(is_error)
    region_slices = ndimage.find_objects(region_ids)
    sizes = np.bincount(region_ids[is_error], minlength=region_count + 1)[1:]
    largest_indices = np.argsort(-sizes, kind="stable")[:_MAX_REGION_COUNT]
    boxes = (region_slices[index][:: -1 if is_image else 1] for index in largest_indices)
    return [(*(span.start for span in box), *(span.stop - span.start for span in box)) for box in boxes]


def find_cloud_error_regions(cloud: PointCloud, error_map: np.ndarray) -> list[tuple[float, ...]]:
    """Return the boxes of `find_error_regions` for the N `error_map` of `cloud`, in metres."""
    points = cloud.get_points_at(sample_indices(error_map > 1, _MAX_SAMPLE_SIZE))
    if not len(points):
        return []
    grid, _, voxel_size = _voxelise_points(points, cloud.point_spacing)
    origin = points.min(axis=0)
    return [
        (*(origin + np.multiply(box[:3], voxel_size)).tolist(), *np.multiply(box[3:], voxel_size).tolist())
        for box in find_error_regions(grid * error_map.max())
    ]


def list_connected_regions(sample: ScanOrCloud, mask: np.ndarray) -> list[np.ndarray]:
    """Return the flat indices of the largest connected regions of valid points in `mask`, largest first."""
    mask = mask & sample.valid
    if not len(indices := np.flatnonzero(mask)):
        return []
    if isinstance(sample, PointCloud):
        grid, voxels, _ = _voxelise_points(sample.get_points_at(indices), sample.point_spacing)
        region_ids = _label_regions(grid)[0][*voxels.T]
    else:
        region_ids = _label_regions(mask)[0].ravel()[indices]
    sizes = np.bincount(region_ids)
    ends, sorted_indices = np.cumsum(sizes), indices[np.argsort(region_ids, kind="stable")]
    largest_ids = np.argsort(-sizes[1:], kind="stable")[:_MAX_REGION_COUNT] + 1
    return [sorted_indices[ends[region_id - 1] : ends[region_id]] for region_id in largest_ids]


def _label_regions(mask: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the region ids of a boolean image or voxel grid, and their count. In an image, small gaps are bridged."""
    from scipy import ndimage

    if mask.ndim == 2:
        count, region_ids = cv2.connectedComponents(cv2.dilate(mask.view(np.uint8), np.ones((3, 3), np.uint8)))
        return region_ids, count - 1
    return ndimage.label(mask, np.ones((3, 3, 3)))


def _voxelise_points(points: np.ndarray, point_spacing: float) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the occupancy grid of N x 3 `points` from their minimum corner, their N x 3 voxels, and the voxel size."""
    voxel_size = max(np.ptp(points, axis=0).max() / _MAX_RESOLUTION, _MIN_VOXEL_SIZE_IN_SPACINGS * point_spacing)
    voxels = ((points - points.min(axis=0)) / voxel_size).astype(int)
    grid = np.zeros(voxels.max(axis=0) + 1, bool)
    grid[*voxels.T] = True
    return grid, voxels, voxel_size
