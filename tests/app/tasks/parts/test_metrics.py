import numpy as np
import pytest

from scanmend.app.tasks.parts.metrics import compute_overlap_by_class, score_parts
from scanmend.app.visualization.overlays import ERROR_COLOURS, compute_error_map

TRUE_IDS = np.array([[1, 1, 1, 2, 2, 3, 3, 3, 0, 4, 65535]], np.uint16)
PREDICTED_IDS = np.array([[7, 7, 7, 7, 7, 5, 5, 6, 8, 0, 8]], np.uint16)
VALID = np.ones(TRUE_IDS.shape, bool)


def test_score_parts_matches_one_to_one():
    assert score_parts(TRUE_IDS, PREDICTED_IDS, VALID) == pytest.approx(
        {"overlap_f": 5 / 9, "overlap_precision": 5 / 9, "overlap_recall": 5 / 9, "foreground_iou": 8 / 10}
    )


def test_compute_overlap_by_class_counts_unmatched_predictions():
    assert compute_overlap_by_class(TRUE_IDS, {}, PREDICTED_IDS, VALID) == pytest.approx({"part": 5 / 9})
    # Prediction 6 lies on a nut. The one pixel of prediction 8 lies on no part, and is divided 5 to 4.
    assert compute_overlap_by_class(TRUE_IDS, {3: "nut", 4: "nut"}, PREDICTED_IDS, VALID) == pytest.approx(
        {"part": 2 * 3 / (5 + 5 + 5 / 9), "nut": 2 * 2 / (4 + 3 + 4 / 9)}
    )


def test_compute_error_map_distinguishes_merged_from_split():
    names = [["", *ERROR_COLOURS][code] for code in compute_error_map(TRUE_IDS, PREDICTED_IDS, VALID)[0]]
    assert names == ["right"] * 3 + ["merged"] * 2 + ["right"] * 2 + ["split", "false", "missed", ""]
