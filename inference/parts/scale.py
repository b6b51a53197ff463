"""Select the working resolution, at which a typical part is a few tens of pixels wide, and resample to and from it."""

import cv2
import numpy as np

from scanmend.inference.geometry.kernels import compiled, inlined

_TARGET_PART_SIZE = 36
"""Square root of a typical part's area at the working resolution, in pixels."""
_MAX_PIXELS = 850_000
"""Reached only with very small parts. The image is not tiled, because the network needs the bin as context."""
_COARSE_PASS_PIXELS = 120_000
_MIN_PIXELS = 45_000


def _compute_stride_range(pixel_count: int) -> tuple[int, int]:
    """Return the minimum and maximum stride for a scan of `pixel_count` pixels."""
    min_stride = int(np.ceil(np.sqrt(pixel_count / _MAX_PIXELS)))
    return min_stride, max(int(np.sqrt(pixel_count / _MIN_PIXELS)), min_stride)


def select_coarse_stride(pixel_count: int) -> int:
    """Return the stride of the coarse pass. At a lower resolution, a bin of small parts resembles one large part."""
    min_stride, max_stride = _compute_stride_range(pixel_count)
    return min(max(int(np.sqrt(pixel_count / _COARSE_PASS_PIXELS)), min_stride, 2), max_stride)


def select_stride(areas: np.ndarray, pixel_count: int, stride_factor: float = 1) -> int:
    """Return the stride for a scan of `pixel_count` pixels whose parts have these `areas`, both at full resolution.

    `stride_factor` multiplies the stride before it is rounded and clamped.
    """
    min_stride, max_stride = _compute_stride_range(pixel_count)
    if not areas.any():
        return max_stride
    sizes = np.sqrt(areas)
    return int(np.clip(round(stride_factor * areas.sum() / sizes.sum() / _TARGET_PART_SIZE), min_stride, max_stride))


def make_part_neighbourhood_mask(
    ids: np.ndarray, shape: tuple[int, ...], coarse_stride: int, fine_stride: int
) -> np.ndarray:
    """Return a mask at `fine_stride` of the pixels on or adjacent to the instance `ids`, which are at `coarse_stride`.

    `shape` is the scan's (height, width) at full resolution.
    """
    dilated = cv2.dilate((ids > 0).view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    rows, columns = (np.arange(0, length, fine_stride) // coarse_stride for length in shape)
    return dilated[rows][:, columns]


@compiled
def downsample_depth(depth: np.ndarray, stride: int) -> np.ndarray:
    """Return every `stride`-th row and column of H x W `depth`.

    One-pixel holes, which reprojecting a point cloud leaves, are filled with the median of their neighbours.
    """
    downsampled = depth[::stride, ::stride].copy()
    neighbour_depths = np.empty(8, depth.dtype)
    for row, column in np.ndindex(downsampled.shape):
        y, x = row * stride, column * stride
        if downsampled[row, column] > 0 or not (0 < y < depth.shape[0] - 1 and 0 < x < depth.shape[1] - 1):
            continue
        is_enclosed = False
        neighbour_count = 0
        for step_y, step_x in ((0, 1), (1, 0), (1, 1), (1, -1)):
            forward, backward = depth[y + step_y, x + step_x], depth[y - step_y, x - step_x]
            is_enclosed |= forward > 0 and backward > 0
            for value in (forward, backward):
                neighbour_depths[neighbour_count] = value
                neighbour_count += value > 0
        if is_enclosed:
            downsampled[row, column] = _select_median(neighbour_depths, neighbour_count)
    return downsampled


@inlined
def _select_median(values: np.ndarray, count: int) -> float:
    """Return the upper median of the first `count` of a few `values`. Sorting them would allocate an array."""
    median = values[0]
    for index in range(count):
        smaller_count = equal_count = 0
        for other in range(count):
            smaller_count += values[other] < values[index]
            equal_count += values[other] == values[index]
        if smaller_count <= count // 2 < smaller_count + equal_count:
            median = values[index]
    return median


@compiled
def upsample_ids(ids: np.ndarray, downsampled: np.ndarray, depth: np.ndarray, stride: int) -> np.ndarray:
    """Upsample h x w instance `ids` to the H x W `depth`. Each point takes the id of the nearest in 3D of four samples.

    `downsampled` is the h x w depth at `stride`, with holes filled. Using depth keeps the boundaries sharp.
    """
    full_ids = np.zeros(depth.shape, np.uint16)
    for y in range(depth.shape[0]):
        top = y // stride
        bottom = min(top + 1, ids.shape[0] - 1)
        for left in range(ids.shape[1]):
            right = min(left + 1, ids.shape[1] - 1)
            is_uniform = ids[top, left] == ids[top, right] == ids[bottom, left] == ids[bottom, right]
            for x in range(left * stride, min(left * stride + stride, depth.shape[1])):
                if depth[y, x] <= 0:
                    continue
                full_ids[y, x] = ids[top, left]
                if not is_uniform:
                    min_distance = 1e30
                    for row in (top, bottom):
                        for column in (left, right):
                            depth_difference = (downsampled[row, column] / depth[y, x] - 1) * depth.shape[1]
                            distance = depth_difference**2 + (row * stride - y) ** 2 + (column * stride - x) ** 2
                            if distance < min_distance:
                                min_distance, full_ids[y, x] = distance, ids[row, column]
    return full_ids
