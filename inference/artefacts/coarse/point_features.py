"""Features of single points for the coarse stage. The scales in this module are fixed by the released weights."""

import numpy as np

from scanmend.inference.artefacts.analysis import CELL_SIZE, ScanAnalysis
from scanmend.inference.artefacts.coarse.cell_features import (
    SUMMARY_LABEL,
    SUMMARY_LOG_SIZE,
    SUMMARY_MAX_DEPTH,
    SUMMARY_MIN_DEPTH,
)
from scanmend.inference.artefacts.planes import BLOCK_SIZE, PLANE_COVERAGE, PLANE_RESIDUAL, compute_plane_offset
from scanmend.inference.geometry.kernels import NO_POINT, apply_softsign, compiled, inlined

POINT_FEATURE_COUNT = 88
DIRECTIONS = ((0, 1), (1, 1), (1, 0), (1, -1))
"""(y, x) steps. With their opposites, they lead to a point's eight neighbours."""
RING_RADII = (1, 2, 4, 9, 20)
"""Pixels from a point to each ring of eight that it is compared with."""
NEIGHBOURHOODS = ((1, 1), (3, 1), (9, 3))
"""The radius and stride, in cells, of the windows in which other components are described."""
_RING_START, _PLANE_START, _NEIGHBOURHOOD_START = 16, 41, 64
"""The first channel of each group of features."""


@compiled
def compute_point_features(scan: ScanAnalysis, summaries: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Describe the points at N flat pixel `indices` by N x 88 numbers.

    They cover each point's neighbours, its support on rings around it, its offsets from large surfaces, and the other
    components near it.
    """
    log_depth, max_step = scan.log_depth, scan.max_step
    features = np.zeros((len(indices), POINT_FEATURE_COUNT), np.float32)
    for point, index in enumerate(indices):
        y, x = divmod(index, log_depth.shape[1])
        depth, label = log_depth[y, x], scan.labels[y, x]
        output = features[point]
        for direction, (step_y, step_x) in enumerate(DIRECTIONS):
            for sign_index in range(2):
                sign = 2 * sign_index - 1
                step = _get_depth_step(log_depth, y + step_y * sign, x + step_x * sign, depth)
                if step < NO_POINT / 2:
                    output[4 * direction + sign_index] = 2 * apply_softsign(step, 2 * max_step)
                    output[4 * direction + sign_index + 2] = 0.5
        for ring, radius in enumerate(RING_RADII):
            # A point on a surface, however sparse or steep, is collinear with two opposite neighbours.
            min_curvature = min_step = NO_POINT
            level_count = front_count = behind_count = 0
            tolerance = max_step + 0.8 * (radius - 1)
            for step_y, step_x in DIRECTIONS:
                forward = _get_depth_step(log_depth, y + step_y * radius, x + step_x * radius, depth)
                backward = _get_depth_step(log_depth, y - step_y * radius, x - step_x * radius, depth)
                min_curvature = min(min_curvature, abs(forward + backward))
                min_step = min(min_step, abs(forward), abs(backward))
                for step in (forward, backward):
                    level_count += abs(step) <= tolerance
                    front_count += step < -tolerance
                    behind_count += (step > tolerance) & (step < NO_POINT / 2)
            channel = _RING_START + 5 * ring
            output[channel] = 1 - apply_softsign(min_curvature, tolerance)
            output[channel + 1] = 1 - apply_softsign(min_step, 2 * tolerance)
            output[channel + 2] = level_count / 6
            output[channel + 3] = front_count / 4
            output[channel + 4] = behind_count / 4
        for window in range(3):
            channel = _PLANE_START + 5 * window
            offset = compute_plane_offset(scan.planes, window, y, x, depth)
            residual = scan.planes[y // BLOCK_SIZE, x // BLOCK_SIZE, window, PLANE_RESIDUAL]
            output[channel] = 2 * apply_softsign(offset, 40)
            output[channel + 1] = apply_softsign(abs(offset), 2 * max_step)
            output[channel + 2] = apply_softsign(abs(offset), 3 * residual + max_step)
            output[channel + 3] = apply_softsign(residual, 2 * max_step)
            output[channel + 4] = apply_softsign(
                scan.planes[y // BLOCK_SIZE, x // BLOCK_SIZE, window, PLANE_COVERAGE], 0.2
            )
        output[56] = 2.2 - 2 * scan.log_sizes[label, 0]
        output[57] = 2.2 - 2 * scan.log_sizes[label, 1]
        output[58] = apply_softsign(depth - scan.far_depth, 30)
        output[59] = apply_softsign(depth - scan.near_depth, 30)
        output[60] = apply_softsign(max_step - 3, 2)
        output[61] = apply_softsign(max(depth - scan.far_depth, 0), 2 * max_step)
        if scan.inverse_mean_intensity:
            output[62] = 0.5
            output[63] = apply_softsign(scan.intensity[y, x] * scan.inverse_mean_intensity - 1, 1)
        previous_index = indices[point - 1]
        if point and previous_index // CELL_SIZE == index // CELL_SIZE and scan.labels.flat[previous_index] == label:
            output[_NEIGHBOURHOOD_START:] = features[point - 1, _NEIGHBOURHOOD_START:]
        else:
            _describe_other_components(
                summaries, y // CELL_SIZE, x // CELL_SIZE, depth, label, max_step, output[_NEIGHBOURHOOD_START:]
            )
    return features


@inlined
def _get_depth_step(log_depth: np.ndarray, y: int, x: int, reference_depth: float) -> float:
    """Return `log_depth[y, x] - reference_depth`, which is about `NO_POINT` in a hole or outside the scan."""
    is_inside = 0 <= y < log_depth.shape[0] and 0 <= x < log_depth.shape[1]
    return log_depth[y, x] - reference_depth if is_inside else NO_POINT


@compiled
def _describe_other_components(
    summaries: np.ndarray, row: int, column: int, depth: float, label: int, max_step: float, output: np.ndarray
) -> None:
    """Write 8 numbers for each neighbourhood of a cell: how many other components are level, in front and behind."""
    for neighbourhood, (radius, stride) in enumerate(NEIGHBOURHOODS):
        count = level_count = sloped_count = front_count = behind_count = 0
        max_level_size, min_step, step_sum = 0.0, 1e6, 0.0
        for v in range(max(row - radius, row % stride), min(row + radius + 1, summaries.shape[0]), stride):
            for u in range(max(column - radius, column % stride), min(column + radius + 1, summaries.shape[1]), stride):
                if summaries[v, u, SUMMARY_MIN_DEPTH] >= NO_POINT or summaries[v, u, SUMMARY_LABEL] == label:
                    continue
                near_step = summaries[v, u, SUMMARY_MIN_DEPTH] - depth
                far_step = summaries[v, u, SUMMARY_MAX_DEPTH] - depth
                step = near_step if abs(near_step) < abs(far_step) else far_step
                slope = abs(step) / (max_step + CELL_SIZE * max(abs(v - row), abs(u - column)))
                count = count + 1
                level_count = level_count + (slope < 0.5)
                sloped_count = sloped_count + (slope < 2)
                front_count = front_count + (slope >= 1 and step < 0)
                behind_count = behind_count + (slope >= 1 and step > 0)
                max_level_size = max(max_level_size, summaries[v, u, SUMMARY_LOG_SIZE]) if slope < 1 else max_level_size
                min_step = min(min_step, abs(step))
                step_sum = step_sum + apply_softsign(step, 25)
        if count:
            channel = 8 * neighbourhood
            output[channel] = 2 * apply_softsign(count, 8)
            output[channel + 1] = 2 * level_count / count
            output[channel + 2] = sloped_count / count
            output[channel + 3] = front_count / count
            output[channel + 4] = behind_count / count
            output[channel + 5] = 1.5 * max_level_size
            output[channel + 6] = 2 * apply_softsign(min_step, 2 * max_step)
            output[channel + 7] = 2 * step_sum / count
