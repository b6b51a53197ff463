"""The classical baseline for parts. Its defaults are the best that `benchmarks/tune_baselines.py` found."""

import numpy as np

from scanmend.app.core.parts import DEFAULT_CLASS
from scanmend.app.core.prediction import InstancePrediction
from scanmend.app.core.rectification import rectify_scan, restore_labels
from scanmend.app.core.scan import Scan

_NOISE_FACTOR = 3
"""The depth step that separates clusters increases by this multiple of the estimated noise."""
_MIN_AREA_DIVISOR = 10
"""Clusters no larger than `half_score_area` divided by this are discarded."""
_MAX_CLUSTER_COUNT = 5000


def segment_by_clustering(
    scan: Scan, min_height: float = 1.5, max_step: float = 3.0, half_score_area: float = 150
) -> InstancePrediction:
    """Cluster the points more than `min_height` above the dominant plane, splitting at depth steps above `max_step`.

    Both lengths are in pixel footprints. A cluster of `half_score_area` pixels scores 0.5, which is the threshold.
    """
    from scanmend.inference.artefacts.components import estimate_noise, label_components
    from scanmend.inference.geometry.kernels import compute_log_depth
    from scanmend.inference.parts.features import compute_height_above_plane

    focal_length = scan.camera.focal_length
    rectified = rectify_scan(scan)  # the plane is fitted in pixel coordinates
    is_foreground = scan.valid
    if rectified.valid.any():
        heights = compute_height_above_plane(rectified.depth, rectified.valid, focal_length)
        is_foreground = restore_labels(scan, heights > min_height)
    log_depth = compute_log_depth(scan.depth * is_foreground, focal_length)
    component_ids, areas = label_components(log_depth, max_step + _NOISE_FACTOR * estimate_noise(log_depth))
    cluster_count = min(int(np.count_nonzero(areas > half_score_area / _MIN_AREA_DIVISOR)), _MAX_CLUSTER_COUNT)
    largest_components = np.argsort(-areas, kind="stable")[:cluster_count]
    part_ids = np.zeros(len(areas), np.uint16)
    part_ids[largest_components] = np.arange(1, cluster_count + 1)
    scores = dict(enumerate((areas / (areas + half_score_area))[largest_components].tolist(), 1))
    return InstancePrediction(part_ids[component_ids], 0.5, dict.fromkeys(scores, DEFAULT_CLASS), scores)
