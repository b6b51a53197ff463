"""Measure whether two fragments are one continuous surface behind an occluder.

A bridge is a segment of a horizontal, vertical or diagonal scan line that connects two fragments.
"""

import numpy as np

from scanmend.inference.geometry.kernels import compiled

_MAX_BRIDGE_LENGTH = 90
"""Maximum length of a bridge, in pixels."""
_MAX_PRECEDING_RUNS = 6
"""Each run on a scan line is paired with this many preceding runs."""
_MIN_RUN_SPAN = 3
_SLOPE_SPAN = 6
_NORMAL_WEIGHT = 0.15
_RESIDUAL_FALLOFF = 3


@compiled
def measure_bridges(labels: np.ndarray, fragment_count: int, log_depth: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Return K x K x 3 sums over the bridges between each pair of K fragments, with the lower index first.

    The sums are the bridge count, the continuity of the two surfaces, and the continuity of only the occluded bridges.
    `labels` is H x W fragment indices with -1 for background, `log_depth` is H x W, and `normals` is H x W x 3 or more.
    """
    height, width = labels.shape
    sums = np.zeros((fragment_count, fragment_count, 3), np.float32)
    runs = np.empty((max(height, width), 3), np.int32)
    line = np.empty((max(height, width), 4), np.float32)
    for step_y, step_x in ((0, 1), (1, 0), (1, 1), (1, -1)):
        for start in range(0, height + width, 2):
            y, x = (0, start) if start < width else (start - width, 0 if step_x > 0 else width - 1)
            if (start < width and not step_y) or (start >= width and not step_x):
                continue
            position, run_count, previous_label = 0, 0, -1
            while y < height and 0 <= x < width:
                if labels[y, x] >= 0:
                    if labels[y, x] != previous_label:
                        runs[run_count, 0], runs[run_count, 1] = labels[y, x], position
                        run_count += 1
                    runs[run_count - 1, 2] = position
                    line[position, 1] = normals[y, x, 0]
                    line[position, 2] = normals[y, x, 1]
                    line[position, 3] = normals[y, x, 2]
                line[position, 0], previous_label = log_depth[y, x], labels[y, x]
                y, x, position = y + step_y, x + step_x, position + 1
            for later in range(1, run_count):
                for earlier in range(max(later - _MAX_PRECEDING_RUNS, 0), later):
                    _add_bridge(line, runs[earlier], runs[later], sums)
    return sums


@compiled
def _add_bridge(line: np.ndarray, first_run: np.ndarray, second_run: np.ndarray, sums: np.ndarray) -> None:
    """Add the bridge between two runs to `sums`.

    `line` has the log depth and normal of each pixel. A run is (fragment index, first position, last position).
    """
    shortest_span = min(first_run[2] - first_run[1], second_run[2] - second_run[1])
    if (
        first_run[0] == second_run[0]
        or shortest_span < _MIN_RUN_SPAN
        or second_run[1] - first_run[2] > _MAX_BRIDGE_LENGTH
    ):
        return
    # Start one pixel inside each run, because depth is unreliable at a boundary.
    end, start = first_run[2] - 1, second_run[1] + 1
    before, after = max(end - _SLOPE_SPAN, first_run[1]), min(start + _SLOPE_SPAN, second_run[2])
    chord_slope = (line[start, 0] - line[end, 0]) / (start - end)
    residual = abs((line[end, 0] - line[before, 0]) / (end - before) - chord_slope)
    residual += abs((line[after, 0] - line[start, 0]) / (after - start) - chord_slope)
    residual /= np.sqrt(1 + chord_slope * chord_slope)
    for axis in (1, 2, 3):
        residual += _NORMAL_WEIGHT * abs(
            line[end, axis] + line[end - 1, axis] - line[start, axis] - line[start + 1, axis]
        )
    continuity, is_occluded = np.exp(-_RESIDUAL_FALLOFF * residual), second_run[1] - first_run[2] > 1
    for position in range(first_run[2] + 2, second_run[1] - 1):
        is_occluded &= line[position, 0] < line[end, 0] + chord_slope * (position - end) + 1
    low, high = min(first_run[0], second_run[0]), max(first_run[0], second_run[0])
    sums[low, high, 0] += 1
    sums[low, high, 1] += continuity
    sums[low, high, 2] += continuity * is_occluded
