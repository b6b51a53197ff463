"""Find the artefacts of a point cloud: a neighbourhood filter for single points, and the network for clusters."""

from collections.abc import Callable

import numpy as np

from scanmend.app.core.point_cloud import PointCloud
from scanmend.app.core.prediction import MaskPrediction
from scanmend.app.core.scan import Scan
from scanmend.app.tasks.cloud_prediction import average_probabilities, predict_views
from scanmend.app.utils.parallel import parallel_map_strict

_CONNECTION_RADIUS_IN_SPACINGS = 3.0
_MIN_CLUSTER_SIZE = 5
"""Smaller components are left to the filter, which can tell them from a sparsely sampled surface."""
_MAX_CLUSTER_FRACTION = 0.02
_MAX_ODDS_FACTOR = 3.0
"""A cluster is known to be detached in 3D, which the network cannot see in an image."""
_TYPICAL_DETACHED_FRACTION = 0.03
"""If more points are detached, as in the far field of a laser scan, detachment is the sampling and not an artefact."""
_MAX_NETWORK_PROBABILITY = 0.98
_RATIO_EXPONENT = 10
"""The odds of an outlier are its ratio to this power."""
_MAX_RATIO = 10


def predict_cloud_artefacts(cloud: PointCloud, predict_scan: Callable[[Scan], MaskPrediction]) -> MaskPrediction:
    """Return the larger of two probabilities for each point: the filter's, and that of `predict_scan` on views.

    A virtual view shows true surface through holes and behind silhouettes, where it resembles artefacts. The network
    therefore classifies only detached clusters, unless the view is the sensor's own.
    """
    from scanmend.inference.artefacts.outliers import compute_outlier_ratios

    views, predictions = predict_views(cloud, predict_scan)
    if views[0].is_from_sensor:
        probability = average_probabilities(cloud, cloud.valid, views[:1], predictions[:1])
    else:
        is_in_cluster, odds_factor = _find_clusters(cloud)
        probability = average_probabilities(cloud, is_in_cluster, views, predictions)
        cluster_probability = probability[is_in_cluster].clip(max=_MAX_NETWORK_PROBABILITY)
        probability[is_in_cluster] = odds_factor * cluster_probability / (1 + (odds_factor - 1) * cluster_probability)
    ratios = compute_outlier_ratios(cloud.points, cloud.neighbour_index, parallel_map_strict)
    candidates = np.flatnonzero(ratios)
    odds = np.minimum(ratios[candidates], _MAX_RATIO) ** _RATIO_EXPONENT
    probability[candidates] = np.maximum(probability[candidates], odds / (1 + odds))
    return MaskPrediction(probability, predictions[0].threshold)


def _find_clusters(cloud: PointCloud) -> tuple[np.ndarray, float]:
    """Return the mask of the points in small connected components, and the factor for their odds of being artefacts."""
    sizes = cloud.neighbour_index.compute_component_sizes(_CONNECTION_RADIUS_IN_SPACINGS * cloud.point_spacing)
    point_count = np.count_nonzero(cloud.valid)
    is_detached = cloud.valid & (sizes <= _MAX_CLUSTER_FRACTION * point_count)
    odds_factor = (_TYPICAL_DETACHED_FRACTION * point_count / max(int(is_detached.sum()), 1)) ** 2
    return is_detached & (sizes >= _MIN_CLUSTER_SIZE), min(float(odds_factor), _MAX_ODDS_FACTOR)
