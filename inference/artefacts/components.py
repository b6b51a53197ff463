"""Connected components of a scan's surface, on its pixel grid."""

import numpy as np

from scanmend.inference.geometry.kernels import NO_POINT, compiled, find_root, merge_sets

MAX_CLUSTER_GAP = 6
"""Pixels. A sparsely measured wall has holes up to about this width, and is still one surface."""
NOISE_ROW_COUNT = 48
NOISE_QUANTILE = 0.6
"""This quantile of the absolute second difference of Gaussian noise is twice its standard deviation."""


def estimate_noise(log_depth: np.ndarray) -> float:
    """Estimate the standard deviation of the noise in H x W `log_depth`.

    It compares points that are 4 pixels apart, because the noise of nearer neighbours is correlated.
    """
    rows = log_depth[:: max(len(log_depth) // NOISE_ROW_COUNT, 1)]
    left, middle, right = rows[:, :-8:3], rows[:, 4:-4:3], rows[:, 8::3]
    differences = np.abs(left + right - 2 * middle)[np.maximum(np.maximum(left, right), middle) < NO_POINT]
    return float(np.quantile(differences, NOISE_QUANTILE)) / 2 if len(differences) else 0.0


@compiled
def label_components(log_depth: np.ndarray, max_step: float) -> tuple[np.ndarray, np.ndarray]:
    """Label the 4-connected components of H x W `log_depth`, in which neighbours differ by less than `max_step`.

    Returns:
        H x W int32 labels, from 1 and with 0 for no point, and the point count of each label.
    """
    height, width = log_depth.shape
    labels = np.empty((height, width), np.int32)
    parents = np.empty(height * width + 1, np.int32)
    run_lengths = np.empty(height * width + 1, np.int32)
    run_count = 0
    for y in range(height):
        previous_depth = NO_POINT
        merged_run = 0
        for x in range(width):
            depth = log_depth[y, x]
            if depth >= NO_POINT:
                labels[y, x] = 0
            else:
                if abs(depth - previous_depth) >= max_step:
                    run_count += 1
                    parents[run_count] = run_count
                    run_lengths[run_count] = 0
                    merged_run = 0
                labels[y, x] = run_count
                run_lengths[run_count] += 1
                if y and labels[y - 1, x] != merged_run and abs(depth - log_depth[y - 1, x]) < max_step:
                    merged_run = labels[y - 1, x]
                    merge_sets(parents, run_count, merged_run)
            previous_depth = depth
    # A root is the lowest run of its set, so one ascending pass relabels all runs.
    point_counts = np.zeros(run_count + 1, np.int32)
    parents[0] = 0
    component_count = 0
    for run in range(1, run_count + 1):
        if parents[run] == run:
            component_count += 1
            parents[run] = component_count
        else:
            parents[run] = parents[parents[run]]
        point_counts[parents[run]] += run_lengths[run]
    for y in range(height):
        for x in range(width):
            labels[y, x] = parents[np.uint32(labels[y, x])]
    return labels, point_counts[: component_count + 1]


@compiled
def compute_cluster_sizes(
    log_depth: np.ndarray, labels: np.ndarray, point_counts: np.ndarray, max_step: float
) -> np.ndarray:
    """For each component, count the points of its cluster: the components at its depth across small holes."""
    height, width = log_depth.shape
    parents = np.arange(len(point_counts), dtype=np.int32)
    previous_rows = np.full(width, -MAX_CLUSTER_GAP - 1, np.int32)
    for y in range(height):
        previous_column = -MAX_CLUSTER_GAP - 1
        for x in range(width):
            label = labels[y, x]
            if label:
                gap = x - previous_column
                if 1 < gap <= MAX_CLUSTER_GAP and abs(log_depth[y, x] - log_depth[y, previous_column]) < max_step + gap:
                    merge_sets(parents, label, labels[y, previous_column])
                gap = y - previous_rows[x]
                if (
                    1 < gap <= MAX_CLUSTER_GAP
                    and abs(log_depth[y, x] - log_depth[previous_rows[x], x]) < max_step + gap
                ):
                    merge_sets(parents, label, labels[previous_rows[x], x])
                previous_column = x
                previous_rows[x] = y
    return _sum_set_sizes(parents, point_counts)


@compiled
def compute_segment_sizes(
    log_depth: np.ndarray, labels: np.ndarray, point_counts: np.ndarray, max_step: float
) -> np.ndarray:
    """For each component, count the points of its segment: the components that are 8-connected within `max_step`."""
    height, width = log_depth.shape
    parents = np.arange(len(point_counts), dtype=np.int32)
    touches_other = np.empty(max(width - 1, 0), np.bool_)
    for y in range(height):
        below = min(y + 1, height - 1)
        # A vectorised pass finds the few 2 x 2 blocks that contain two labels. Subtracting 1 makes label 0 the largest.
        for x in range(width - 1):
            block = (labels[y, x], labels[y, x + 1], labels[below, x], labels[below, x + 1])
            lowest = min(
                np.uint32(block[0] - 1), np.uint32(block[1] - 1), np.uint32(block[2] - 1), np.uint32(block[3] - 1)
            )
            touches_other[x] = lowest < max(block[0], block[1], block[2], block[3]) - 1
        for x in range(width - 1):
            if touches_other[x]:
                corners = ((y, x), (y, x + 1), (below, x), (below, x + 1))
                for first in range(3):
                    for second in range(first + 1, 4):
                        if abs(log_depth[corners[first]] - log_depth[corners[second]]) < max_step:
                            merge_sets(parents, labels[corners[first]], labels[corners[second]])
    return _sum_set_sizes(parents, point_counts)


@compiled
def _sum_set_sizes(parents: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each node of the union-find forest `parents`, add up the `sizes` of its set."""
    totals = np.zeros(len(sizes), np.int32)
    for label in range(len(sizes)):
        totals[find_root(parents, label)] += sizes[label]
    for label in range(len(sizes)):
        totals[label] = totals[find_root(parents, label)]
    return totals
