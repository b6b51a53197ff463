"""What both stages of the artefact model compute once for a scan. Lengths are in log depth, so units do not matter."""

from typing import NamedTuple

import numpy as np

from scanmend.inference.artefacts.components import compute_cluster_sizes, estimate_noise, label_components
from scanmend.inference.artefacts.planes import fit_local_planes
from scanmend.inference.geometry import kernels

CELL_SIZE = 4
"""Pixels along the edge of a cell."""
MIN_LARGE_CLUSTER_SIZE = 1200
"""Points from which a cluster counts as true surface."""
MIN_STEP = 2.2
"""The `max_step` of a scan without noise."""
LOG_SIZE_DIVISOR = 10
MAX_SIZE = 60_000
STEP_NOISE_FACTOR = 3
DEPTH_RANGE_PERCENTILES = (0.2, 99.8)


class ScanAnalysis(NamedTuple):
    """The connected components, local planes and statistics of an H x W scan."""

    log_depth: np.ndarray
    focal_length: float
    labels: np.ndarray
    """H x W component labels, with 0 for no point."""
    point_counts: np.ndarray
    """For each component."""
    log_sizes: np.ndarray
    """For each component: the logarithms of its size and its cluster's, scaled to about 0 to 1."""
    planes: np.ndarray
    intensity: np.ndarray
    """H x W uint8, or empty."""
    inverse_mean_intensity: float
    """0 if the scan has no intensity."""
    max_step: float
    """The step in log depth from which neighbours belong to different components."""
    near_depth: float
    far_depth: float
    """The range of log depth of the large clusters."""


def analyse_scan(depth: np.ndarray, focal_length: float, intensity: np.ndarray | None) -> ScanAnalysis:
    """Analyse H x W float32 `depth`. `focal_length` is in pixels, and `intensity` is H x W uint8."""
    log_depth = kernels.compute_log_depth(depth, focal_length)
    max_step = MIN_STEP + STEP_NOISE_FACTOR * estimate_noise(log_depth)
    labels, point_counts = label_components(log_depth, max_step)
    cluster_sizes = compute_cluster_sizes(log_depth, labels, point_counts, max_step)
    is_large = cluster_sizes >= MIN_LARGE_CLUSTER_SIZE
    large_depths = log_depth[::8, ::8][is_large[labels[::8, ::8]]]
    near_depth, far_depth = (
        np.percentile(large_depths, DEPTH_RANGE_PERCENTILES).tolist()
        if len(large_depths)
        else (float(log_depth.min()),) * 2
    )
    log_sizes = np.log(np.column_stack([point_counts, cluster_sizes]).clip(1, MAX_SIZE)) / LOG_SIZE_DIVISOR
    return ScanAnalysis(
        log_depth=log_depth,
        focal_length=float(focal_length),
        labels=labels,
        point_counts=point_counts,
        log_sizes=log_sizes.astype(np.float32),
        planes=fit_local_planes(log_depth, labels, is_large),
        intensity=np.zeros((0, 0), np.uint8) if intensity is None else intensity,
        inverse_mean_intensity=0.0 if intensity is None else 1 / (float(intensity[::8, ::8].mean()) + 1),
        max_step=max_step,
        near_depth=near_depth,
        far_depth=far_depth,
    )
