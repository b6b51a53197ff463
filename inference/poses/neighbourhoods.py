"""A uniform grid over the x and y of points, for fixed-radius searches that keep the points' order."""

import numpy as np

from scanmend.inference.poses.inlining import kernel_helper

_MAX_CELLS_PER_AXIS = 256
"""Bounds the memory if a few points lie far from the rest."""


@kernel_helper
def index_neighbourhoods(points: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the cell of each of N x 3 `points`, and each cell's start in the third result, an array of point indices.

    A cell's indices ascend, and include all points that are within `radius` of any point in the cell.
    """
    left = right = points[0, 0]
    top = bottom = points[0, 1]
    for index in range(len(points)):
        left, right = min(left, points[index, 0]), max(right, points[index, 0])
        top, bottom = min(top, points[index, 1]), max(bottom, points[index, 1])
    cell_size = max(radius, (right - left) / _MAX_CELLS_PER_AXIS, (bottom - top) / _MAX_CELLS_PER_AXIS)
    width, height = int((right - left) / cell_size) + 4, int((bottom - top) / cell_size) + 4
    cells, starts = np.empty(len(points), np.int64), np.zeros(width * height + 2, np.int64)
    for index in range(len(points)):
        row, column = int((points[index, 1] - top) / cell_size), int((points[index, 0] - left) / cell_size)
        cells[index] = (row + 1) * width + column + 1
        for step in range(9):
            starts[cells[index] + (step // 3 - 1) * width + step % 3 + 1] += 1
    for cell in range(1, len(starts)):
        starts[cell] += starts[cell - 1]
    # The counts were stored two entries late, so each cell's write cursor ends as the start of the next cell.
    point_indices = np.empty(9 * len(points), np.int32)
    for index in range(len(points)):
        for step in range(9):
            cursor = cells[index] + (step // 3 - 1) * width + step % 3
            point_indices[starts[cursor]] = index
            starts[cursor] += 1
    return cells, starts, point_indices
