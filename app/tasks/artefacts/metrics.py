"""Metrics of an artefact mask."""

import numpy as np

from scanmend.app.core.scores import Scores, compute_ratio
from scanmend.inference.label_values import ARTEFACT, UNKNOWN


def score_artefacts(truth: np.ndarray, predicted: np.ndarray, valid: np.ndarray) -> Scores:
    """Return the IoU, precision and recall of `predicted`, over the `valid` pixels whose `truth` is known."""
    is_artefact, is_flagged = (truth == ARTEFACT) & valid, (predicted == ARTEFACT) & valid & (truth != UNKNOWN)
    hit_count, artefact_count, flagged_count = map(
        np.count_nonzero, (is_artefact & is_flagged, is_artefact, is_flagged)
    )
    return {
        "iou": compute_ratio(hit_count, artefact_count + flagged_count - hit_count),
        "precision": compute_ratio(hit_count, flagged_count),
        "recall": compute_ratio(hit_count, artefact_count),
    }
