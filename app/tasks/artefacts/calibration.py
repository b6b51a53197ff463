"""Choose a model's threshold by a budget of good points lost."""

from collections.abc import Iterable

import numpy as np

from scanmend.app.core.prediction import Prediction
from scanmend.app.core.scan import Scan
from scanmend.inference.label_values import ARTEFACT

GOOD_POINT_BUDGET = 0.0045
"""The largest fraction of good points that a calibrated model flags."""
MIN_THRESHOLD = 0.35
"""A model that meets the budget at this threshold does not spend the rest of it on improbable artefacts."""
_THRESHOLDS = np.arange(round(100 * MIN_THRESHOLD), 100) / 100


def calibrate_threshold(results: Iterable[tuple[Scan, np.ndarray, Prediction]]) -> float | None:
    """Return the lowest threshold, in hundredths, that flags at most `GOOD_POINT_BUDGET` of all good points.

    `results` are scans with their ground truth and prediction. Returns None if all points are artefacts. Unknown
    points count as good, because multi-view labels leave unknown the very points that a model flags by mistake.
    """
    good_count, flagged_counts = 0, np.zeros(len(_THRESHOLDS), np.int64)
    for scan, ground_truth, prediction in results:
        probabilities = prediction.probability[scan.valid & (ground_truth != ARTEFACT)]
        good_count += len(probabilities)
        flagged = np.sort(probabilities[probabilities > MIN_THRESHOLD])
        flagged_counts += len(flagged) - np.searchsorted(flagged, _THRESHOLDS.astype(np.float32), side="right")
    if not good_count:
        return None
    return float(min(_THRESHOLDS[flagged_counts <= GOOD_POINT_BUDGET * good_count], default=_THRESHOLDS[-1]))
