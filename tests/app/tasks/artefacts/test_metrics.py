import numpy as np
import pytest

from scanmend.app.tasks.artefacts.metrics import score_artefacts


def test_score_artefacts_excludes_unknown_and_invalid_pixels():
    ground_truth, prediction = np.array([[255, 255, 0, 0, 128, 255]]), np.array([[255, 0, 255, 255, 255, 255]])
    scores = score_artefacts(ground_truth, prediction, np.array([[True] * 5 + [False]]))
    assert scores == pytest.approx({"iou": 1 / 4, "precision": 1 / 3, "recall": 1 / 2})
