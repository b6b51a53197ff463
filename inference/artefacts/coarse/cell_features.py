"""Features of a scan's cells. The scales in this module are fixed by the released weights."""

import numpy as np

from scanmend.inference.artefacts.analysis import CELL_SIZE, ScanAnalysis
from scanmend.inference.artefacts.planes import BLOCK_SIZE, PLANE_RESIDUAL, compute_plane_offset
from scanmend.inference.geometry.kernels import NO_POINT, apply_softsign, compiled

CELL_FEATURE_COUNT = 20
COVERAGE_CHANNEL, NORMAL_X_CHANNEL, NORMAL_Y_CHANNEL, EDGE_CHANNEL = 2, 3, 4, 6
SUMMARY_MIN_DEPTH, SUMMARY_MAX_DEPTH, SUMMARY_LOG_SIZE, SUMMARY_LABEL = range(4)
"""The fields of a cell summary. The last two describe the cell's largest component."""
_COUNT, _GRADIENT_X, _GRADIENT_Y, _ROUGHNESS, _EDGE_COUNT, _MIN_DEPTH, _MAX_DEPTH = range(7)
"""The rows of the per-column sums."""


@compiled
def compute_cell_features(scan: ScanAnalysis) -> tuple[np.ndarray, np.ndarray]:
    """Describe the cells of `scan`.

    Returns:
        H/4 x W/4 x 20 features: intensity, coverage, normal, roughness, component sizes, plane offsets and depth; and
        H/4 x W/4 x 4 summaries, from which point features are computed.
    """
    log_depth, labels, log_sizes, max_step = scan.log_depth, scan.labels, scan.log_sizes, scan.max_step
    height, width = log_depth.shape
    cells = np.zeros((-(-height // CELL_SIZE), -(-width // CELL_SIZE), CELL_FEATURE_COUNT), np.float32)
    mid_depths = np.full(cells.shape[:2], NO_POINT, np.float32)
    summaries = np.full((cells.shape[0], cells.shape[1], 4), NO_POINT, np.float32)
    # Columns are summed first, because those loops have no branches and are vectorised.
    sums = np.empty((7, width), np.float32)
    for row in range(cells.shape[0]):
        sums[:_MIN_DEPTH] = 0
        sums[_MIN_DEPTH] = NO_POINT
        sums[_MAX_DEPTH] = -NO_POINT
        top, bottom = row * CELL_SIZE, min(row * CELL_SIZE + CELL_SIZE, height)
        for y in range(top, bottom):
            _accumulate_row(log_depth[y], log_depth[min(y + 1, height - 1)], np.float32(max_step), sums)
        for column in range(cells.shape[1]):
            left, right = column * CELL_SIZE, min(column * CELL_SIZE + CELL_SIZE, width)
            count = gradient_x = gradient_y = roughness = edge_count = 0.0
            min_depth, max_depth = NO_POINT, -NO_POINT
            for x in range(left, right):
                count = count + sums[_COUNT, x]
                gradient_x = gradient_x + sums[_GRADIENT_X, x]
                gradient_y = gradient_y + sums[_GRADIENT_Y, x]
                roughness = roughness + sums[_ROUGHNESS, x]
                edge_count = edge_count + sums[_EDGE_COUNT, x]
                min_depth, max_depth = min(min_depth, sums[_MIN_DEPTH, x]), max(max_depth, sums[_MAX_DEPTH, x])
            if scan.inverse_mean_intensity:
                cells[row, column, 0] = 0.5
                cells[row, column, 1] = apply_softsign(scan.intensity[top, left] * scan.inverse_mean_intensity - 1, 1)
            if count == 0:
                continue
            largest_label = labels[top, left]
            if count == CELL_SIZE * CELL_SIZE and not edge_count:
                min_size = max_size = float(log_sizes[largest_label, 0])
                min_cluster_size = float(log_sizes[largest_label, 1])
            else:
                min_size, max_size, min_cluster_size = 2.0, -1.0, 2.0
                for y in range(top, bottom):
                    for x in range(left, right):
                        label = labels[y, x]
                        if label:
                            largest_label = label if log_sizes[label, 0] > max_size else largest_label
                            min_size, max_size = min(min_size, log_sizes[label, 0]), max(max_size, log_sizes[label, 0])
                            min_cluster_size = min(min_cluster_size, log_sizes[label, 1])
            mid_depths[row, column] = mid_depth = (min_depth + max_depth) / 2
            summaries[row, column, SUMMARY_MIN_DEPTH] = min_depth
            summaries[row, column, SUMMARY_MAX_DEPTH] = max_depth
            summaries[row, column, SUMMARY_LOG_SIZE] = max_size
            summaries[row, column, SUMMARY_LABEL] = largest_label
            inverse_norm = 1 / np.sqrt(count * count + gradient_x * gradient_x + gradient_y * gradient_y)
            values = (
                count / (CELL_SIZE * CELL_SIZE),
                gradient_x * inverse_norm,
                gradient_y * inverse_norm,
                apply_softsign(roughness / count, 0.5 * max_step),
                apply_softsign(edge_count, 3),
                apply_softsign(max_depth - min_depth, 8 * max_step),
                2.2 - 2.0 * min_size,
                2.2 - 2.0 * max_size,
                2.2 - 2.0 * min_cluster_size,
                apply_softsign(compute_plane_offset(scan.planes, 1, top + 2, left + 2, min_depth), 4 * max_step),
                apply_softsign(compute_plane_offset(scan.planes, 1, top + 2, left + 2, max_depth), 4 * max_step),
                apply_softsign(compute_plane_offset(scan.planes, 2, top + 2, left + 2, mid_depth), 60),
                apply_softsign(scan.planes[top // BLOCK_SIZE, left // BLOCK_SIZE, 1, PLANE_RESIDUAL], 2 * max_step),
                apply_softsign(max_depth - scan.far_depth, 30),
                apply_softsign(min_depth - scan.near_depth, 30),
                apply_softsign(max_step - 3.0, 2),
            )
            for index, value in enumerate(values):
                cells[row, column, COVERAGE_CHANNEL + index] = value
            if column and mid_depths[row, column - 1] < NO_POINT:
                cells[row, column, 18] = apply_softsign(mid_depth - mid_depths[row, column - 1], 20)
            if row and mid_depths[row - 1, column] < NO_POINT:
                cells[row, column, 19] = apply_softsign(mid_depth - mid_depths[row - 1, column], 20)
    return cells, summaries


@compiled
def _accumulate_row(row: np.ndarray, next_row: np.ndarray, max_step: np.float32, sums: np.ndarray) -> None:
    """Add one `row` of log depth to the 7 x W per-column `sums`."""
    zero, one = np.float32(0), np.float32(1)
    count, gradient_x, gradient_y = sums[_COUNT], sums[_GRADIENT_X], sums[_GRADIENT_Y]
    roughness, edge_count = sums[_ROUGHNESS], sums[_EDGE_COUNT]
    min_depth, max_depth = sums[_MIN_DEPTH], sums[_MAX_DEPTH]
    for x in range(len(row)):
        valid = row[x] < NO_POINT
        count[x] += one if valid else zero
        min_depth[x] = min(min_depth[x], row[x])
        max_depth[x] = max(max_depth[x], row[x] if valid else -NO_POINT)
    for x in range(len(row)):
        step = next_row[x] - row[x]
        gradient_y[x] += step if abs(step) < max_step else zero
        edge_count[x] += one if (abs(step) >= max_step) & (abs(step) < NO_POINT / 2) else zero
    shifted_once, shifted_twice = row[1:], row[2:]
    for x in range(len(shifted_once)):
        step = shifted_once[x] - row[x]
        gradient_x[x] += step if abs(step) < max_step else zero
        edge_count[x] += one if (abs(step) >= max_step) & (abs(step) < NO_POINT / 2) else zero
    for x in range(len(shifted_twice)):
        curvature = abs(row[x] + shifted_twice[x] - shifted_once[x] - shifted_once[x])
        roughness[x] += curvature if curvature < max_step + max_step else zero
