import numpy as np
import pytest

from scanmend import Scan
from scanmend.app.core.prediction import MaskPrediction
from scanmend.app.tasks.artefacts.calibration import GOOD_POINT_BUDGET, MIN_THRESHOLD, calibrate_threshold

POINT_COUNT = 10_000
ALLOWED_COUNT = round(GOOD_POINT_BUDGET * POINT_COUNT)


def create_result(probabilities, label=0):
    probability = np.zeros((1, POINT_COUNT), np.float32)
    probability[0, : len(probabilities)] = probabilities
    return (
        Scan.from_depth(np.ones(probability.shape)),
        np.full(probability.shape, label),
        MaskPrediction(probability, 0.5),
    )


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [
        ([0.9] * ALLOWED_COUNT + [0.605], 0.61),
        ([0.9] * ALLOWED_COUNT, MIN_THRESHOLD),
        ([1.0] * (ALLOWED_COUNT + 1), 0.99),
    ],
)
def test_calibrate_threshold_meets_budget(probabilities, expected):
    assert calibrate_threshold([create_result(probabilities)]) == expected


def test_calibrate_threshold_pools_good_points_only():
    results = [create_result([0.9] * 2 * ALLOWED_COUNT), create_result([]), create_result([0.9] * 5000, label=255)]
    assert calibrate_threshold(results) == MIN_THRESHOLD


def test_calibrate_threshold_counts_unknown_points_as_good():
    assert calibrate_threshold([create_result([]), create_result([0.695] * 3 * ALLOWED_COUNT, label=128)]) == 0.7


def test_calibrate_threshold_without_good_points():
    assert calibrate_threshold([create_result([0.9], label=255)]) is None
