"""Classical filters, as baselines for the network.

Each filter maps its statistic to a score whose threshold is 0.5. Distances are in pixel footprints, or in a cloud's
point spacing, so one setting suits all sensors. `benchmarks/tune_baselines.py` searches the settings
of the two nearest-neighbour filters.
"""

import numpy as np

from scanmend.app.core.point_cloud import PointCloud, ScanOrCloud
from scanmend.app.core.prediction import MaskPrediction

_MAX_DISTANCE = 1e6
"""Replaces the infinite distance to a missing neighbour."""


def _create_prediction(scan: ScanOrCloud, ratios: np.ndarray) -> MaskPrediction:
    """`ratios` is each valid point's statistic divided by its limit."""
    probability = np.zeros(scan.shape, np.float32)
    probability[scan.valid] = 1 - 1 / (1 + ratios)
    return MaskPrediction(probability, 0.5)


def compute_neighbour_distances(scan: ScanOrCloud, neighbour_count: int) -> np.ndarray:
    """Return the N x `neighbour_count` distances from each valid point to its nearest neighbours."""
    from scipy.spatial import KDTree

    points = scan.points[scan.valid]
    distances = KDTree(points, balanced_tree=False).query(points, neighbour_count + 1, workers=-1)[0][:, 1:]
    scale = 1 / scan.point_spacing if isinstance(scan, PointCloud) else scan.camera.focal_length / points[:, 2:]
    return np.minimum(distances * scale, _MAX_DISTANCE)


def detect_statistical_outliers(scan: ScanOrCloud, neighbour_count: int = 20, std_ratio: float = 2.0) -> MaskPrediction:
    """Flag points whose mean neighbour distance exceeds the scan's by `std_ratio` standard deviations."""
    means = compute_neighbour_distances(scan, neighbour_count).mean(axis=1)
    return _create_prediction(scan, means / (means.mean() + std_ratio * means.std() + 1e-9) if len(means) else means)


def detect_radius_outliers(scan: ScanOrCloud, neighbour_count: int = 20, search_radius: float = 11.0) -> MaskPrediction:
    """Flag points with fewer than `neighbour_count` neighbours within `search_radius`."""
    return _create_prediction(scan, compute_neighbour_distances(scan, neighbour_count)[:, -1] / search_radius)


def detect_small_components(scan: ScanOrCloud, max_step: float = 6.0, min_point_count: float = 200) -> MaskPrediction:
    """Flag 8-connected components of fewer than `min_point_count` points. Noise is added to `max_step`."""
    from scanmend.inference.artefacts.components import compute_segment_sizes, estimate_noise, label_components
    from scanmend.inference.geometry.kernels import compute_log_depth

    if isinstance(scan, PointCloud):
        sizes = scan.neighbour_index.compute_component_sizes(max_step * scan.point_spacing)
        return _create_prediction(scan, min_point_count / sizes[scan.valid])
    log_depths = compute_log_depth(scan.depth, scan.camera.focal_length)
    max_step += 3 * estimate_noise(log_depths)
    labels, point_counts = label_components(log_depths, max_step)
    sizes = compute_segment_sizes(log_depths, labels, point_counts, max_step)
    return _create_prediction(scan, min_point_count / sizes[labels[scan.valid]])
