"""Find scans whose depth images are nearly equal, such as consecutive frames of a recording."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

_GRID_SHAPE = (48, 64)
_SAMPLES_PER_CELL_EDGE = 3
_DEPTH_TOLERANCE = 0.005
"""Depth difference that counts as sensor noise, as a fraction of the depth."""
_MIN_CHANGED_CELLS = 6
"""Two thumbnails that differ in no more cells than this are near-duplicates, whatever they show."""
_MAX_CHANGED_FOREGROUND_FRACTION = 0.15
_MAX_OBJECT_CELLS = 21
"""Edge length of the largest object that is separated from its background."""
_CANDIDATE_COUNT = 8
_BLOCK_SIZE = 256


def compute_thumbnail(depth: np.ndarray) -> np.ndarray:
    """Reduce an H x W `depth` image in metres to 48 x 64 cell medians. A cell that is mostly invalid is 0."""
    rows, columns = _GRID_SHAPE
    edge = _SAMPLES_PER_CELL_EDGE
    samples = cv2.resize(depth, (columns * edge, rows * edge), interpolation=cv2.INTER_NEAREST)
    return np.ascontiguousarray(cv2.medianBlur(samples, edge)[edge // 2 :: edge, edge // 2 :: edge])


def find_near_duplicates(thumbnails: Sequence[np.ndarray]) -> Iterator[tuple[int, int]]:
    """Yield enough index pairs of near-duplicate `thumbnails` to connect each group of them.

    Changes are counted relative to the foreground, so a fixed floor or bin does not make unrelated scans similar.
    """
    stack = np.stack(thumbnails)
    background = _estimate_background(stack)
    lower_bounds, upper_bounds = (np.stack(bounds) for bounds in zip(*map(_compute_bounds, stack), strict=True))
    foreground_counts = np.array([_count_foreground_cells(thumbnail, background) for thumbnail in stack])
    for index, candidates in _find_candidates(stack, background):
        thumbnail, others = stack[index], stack[candidates]
        changed = (thumbnail < lower_bounds[candidates]) | (thumbnail > upper_bounds[candidates])
        changed |= (others < lower_bounds[index]) | (others > upper_bounds[index])
        foreground_count = np.maximum(foreground_counts[index], foreground_counts[candidates])
        limits = np.maximum(_MAX_CHANGED_FOREGROUND_FRACTION * foreground_count, _MIN_CHANGED_CELLS)
        for other in candidates[changed.sum(axis=(1, 2)) <= limits]:
            yield index, int(other)


def _estimate_background(stack: np.ndarray) -> np.ndarray:
    """Return the depth behind the objects in each cell, or 0 if the cell is usually invalid."""
    return np.quantile(stack[:: len(stack) // 200 + 1], 0.75, axis=0, method="higher")


def _compute_bounds(thumbnail: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the depth range of each 3 x 3 neighbourhood, so that a shift of up to one cell is not a change."""
    kernel = np.ones((3, 3), np.uint8)
    lower_bound = cv2.erode(thumbnail, kernel) * np.float32(1 - _DEPTH_TOLERANCE)
    return lower_bound, cv2.dilate(thumbnail, kernel) * np.float32(1 + _DEPTH_TOLERANCE)


def _count_foreground_cells(thumbnail: np.ndarray, background: np.ndarray) -> int:
    """Count the cells that are in front of their surroundings and are not part of the common `background`."""
    surroundings = cv2.morphologyEx(thumbnail, cv2.MORPH_CLOSE, np.ones((_MAX_OBJECT_CELLS,) * 2, np.uint8))
    tolerance = _DEPTH_TOLERANCE * thumbnail
    is_foreground = (surroundings - thumbnail > tolerance) & (np.abs(background - thumbnail) > tolerance)
    return int(np.count_nonzero(is_foreground & (thumbnail > 0)))


def _find_candidates(stack: np.ndarray, background: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each index with the earlier indices that are nearest to it at a coarse resolution."""
    coarse_size = _GRID_SHAPE[1] // 4, _GRID_SHAPE[0] // 4
    # Invalid cells flicker between frames, and would dominate the distance.
    residuals = (np.where(thumbnail > 0, thumbnail - background, 0) for thumbnail in stack)
    vectors = np.stack([cv2.resize(image, coarse_size, interpolation=cv2.INTER_AREA).ravel() for image in residuals])
    squared_norms = np.square(vectors).sum(axis=1)
    for start in range(0, len(vectors), _BLOCK_SIZE):
        stop = start + _BLOCK_SIZE
        distances = squared_norms[:stop] - 2 * vectors[start:stop] @ vectors[:stop].T
        for index, row in enumerate(distances, start):
            if index:
                count = min(_CANDIDATE_COUNT, index)
                yield index, np.argpartition(row[:index], count - 1)[:count]
