"""Metrics of a predicted voxel grid against a ground truth grid of the same resolution and bounds."""

import numpy as np

from scanmend.app.core.scores import Scores, compute_ratio

_MIN_LIKELIHOOD = 1e-6
_F_SCORE_DISTANCE = 1 / 32
"""The maximum distance of a matched surface voxel, as a fraction of the grid's edge length."""


def score_voxels(ground_truth: np.ndarray, probability: np.ndarray, threshold: float) -> Scores:
    """Score the occupancy `probability` against `ground_truth` (non-zero if occupied), voxel by voxel.

    IoU, precision, recall and accuracy use `threshold`; the RMS error and the cross entropy do not.
    """
    is_occupied, is_predicted = ground_truth > 0, probability > threshold
    true_positive_count = np.count_nonzero(is_occupied & is_predicted)
    occupied_count, predicted_count = np.count_nonzero(is_occupied), np.count_nonzero(is_predicted)
    errors = np.abs(probability - is_occupied)
    return {
        "iou": compute_ratio(true_positive_count, occupied_count + predicted_count - true_positive_count),
        "precision": compute_ratio(true_positive_count, predicted_count),
        "recall": compute_ratio(true_positive_count, occupied_count),
        "accuracy": float(np.mean(is_occupied == is_predicted)),
        "rms": float(np.sqrt(np.mean(errors**2))),
        "cross_entropy": float(-np.log(np.maximum(1 - errors, _MIN_LIKELIHOOD)).mean()),
    }


def score_surfaces(ground_truth: np.ndarray, prediction: np.ndarray) -> Scores:
    """Return the F-score and Chamfer distance between the surface voxels of boolean `ground_truth` and `prediction`.

    Distances are fractions of the grid's edge length. The Chamfer distance is the mean of the two directed means.
    """
    from scipy import ndimage

    true_surface, predicted_surface = (grid & ~ndimage.binary_erosion(grid) for grid in (ground_truth, prediction))
    if not (true_surface.any() and predicted_surface.any()):
        are_both_empty = true_surface.any() == predicted_surface.any()
        return {"f_score": float(are_both_empty), "chamfer": float(not are_both_empty)}
    true_distances = ndimage.distance_transform_edt(~predicted_surface)[true_surface] / len(ground_truth)
    predicted_distances = ndimage.distance_transform_edt(~true_surface)[predicted_surface] / len(ground_truth)
    recall = float(np.mean(true_distances <= _F_SCORE_DISTANCE))
    precision = float(np.mean(predicted_distances <= _F_SCORE_DISTANCE))
    return {
        "f_score": 2 * precision * recall / max(precision + recall, 1e-9),
        "chamfer": float(true_distances.mean() + predicted_distances.mean()) / 2,
    }
