"""Local planes through a scan's large surfaces, from which each point's offset is measured."""

import cv2
import numpy as np

from scanmend.inference.geometry.kernels import compiled, inlined

BLOCK_SIZE = 8
"""Pixels along the edge of a block. Each block has its own planes."""
WINDOW_SIZES = (3, 7, 17)
"""Blocks along the edge of the windows that the planes are fitted to: about a face of a part, a part and a wall."""
PLANE_DEPTH, PLANE_GRADIENT_X, PLANE_GRADIENT_Y, PLANE_RESIDUAL, PLANE_COVERAGE = range(5)
"""The fields of a plane: log depth at the block's corner, its gradient, the RMS residual and the covered fraction."""
SAMPLE_STRIDE = 2
RIDGE = 0.3
"""Added to the variances of x and y, so that collinear points still give a plane."""


def fit_local_planes(log_depth: np.ndarray, labels: np.ndarray, is_large: np.ndarray) -> np.ndarray:
    """Fit H/8 x W/8 x 3 x 5 planes to the components of H x W `log_depth` whose label `is_large` marks."""
    moments = _compute_moments(log_depth, labels, is_large)
    planes = np.zeros((*moments.shape[:2], len(WINDOW_SIZES), 5), np.float32)
    for window, size in enumerate(WINDOW_SIZES):
        _solve_planes(cv2.boxFilter(moments, -1, (size, size), borderType=cv2.BORDER_CONSTANT), planes, window)
    return planes


@inlined
def compute_plane_offset(planes: np.ndarray, window: int, y: int, x: int, log_depth: float) -> float:
    """Return how far `log_depth` at pixel (`y`, `x`) lies behind its block's plane in `window`, or 0 if none."""
    row, column = y // BLOCK_SIZE, x // BLOCK_SIZE
    if planes[row, column, window, PLANE_COVERAGE] == 0:
        return 0.0
    rise_x = planes[row, column, window, PLANE_GRADIENT_X] * (x % BLOCK_SIZE)
    rise_y = planes[row, column, window, PLANE_GRADIENT_Y] * (y % BLOCK_SIZE)
    return log_depth - planes[row, column, window, PLANE_DEPTH] - (rise_x + rise_y)


@compiled
def _compute_moments(log_depth: np.ndarray, labels: np.ndarray, is_large: np.ndarray) -> np.ndarray:
    """For each block, sum the ten terms of a least-squares plane."""
    height, width = log_depth.shape
    moments = np.zeros((-(-height // BLOCK_SIZE), -(-width // BLOCK_SIZE), 10))
    for row in range(0, height, SAMPLE_STRIDE):
        for column in range(0, width, SAMPLE_STRIDE):
            if is_large[labels[row, column]]:
                x, y, z = float(column), float(row), np.float64(log_depth[row, column])
                for index, term in enumerate((1.0, x, y, z, x * x, x * y, y * y, x * z, y * z, z * z)):
                    moments[row // BLOCK_SIZE, column // BLOCK_SIZE, index] += term
    return moments


@compiled
def _solve_planes(moments: np.ndarray, planes: np.ndarray, window: int) -> None:
    """Write the least-squares plane of each block's `moments` into `planes[:, :, window]`."""
    for row in range(moments.shape[0]):
        for column in range(moments.shape[1]):
            sums = moments[row, column]
            count = sums[0]
            if count < 1e-3:
                continue
            x, y, z = sums[1] / count, sums[2] / count, sums[3] / count
            xx, xy, yy = sums[4] / count - x * x + RIDGE, sums[5] / count - x * y, sums[6] / count - y * y + RIDGE
            xz, yz, zz = sums[7] / count - x * z, sums[8] / count - y * z, sums[9] / count - z * z
            gradient_x = (xz * yy - yz * xy) / (xx * yy - xy * xy)
            gradient_y = (yz * xx - xz * xy) / (xx * yy - xy * xy)
            corner_depth = z + gradient_x * (column * BLOCK_SIZE - x) + gradient_y * (row * BLOCK_SIZE - y)
            planes[row, column, window, PLANE_DEPTH] = corner_depth
            planes[row, column, window, PLANE_GRADIENT_X] = gradient_x
            planes[row, column, window, PLANE_GRADIENT_Y] = gradient_y
            planes[row, column, window, PLANE_RESIDUAL] = np.sqrt(max(zz - gradient_x * xz - gradient_y * yz, 0.0))
            planes[row, column, window, PLANE_COVERAGE] = count * SAMPLE_STRIDE**2 / BLOCK_SIZE**2
