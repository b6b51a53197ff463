import numpy as np
import pytest

from scanmend.app.tasks.voxels.metrics import score_surfaces


def test_score_surfaces_with_parallel_planes():
    ground_truth, prediction = np.zeros((2, 32, 32, 32), bool)
    ground_truth[4], prediction[5], prediction[9] = True, True, True
    assert score_surfaces(ground_truth, prediction) == pytest.approx({"f_score": 2 / 3, "chamfer": (1 + 3) / 2 / 32})
