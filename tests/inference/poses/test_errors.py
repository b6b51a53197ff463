import numpy as np
import pytest

from scanmend.inference.poses import errors

SQUARE = np.array([[0.1, 0, 0], [0, 0.1, 0], [-0.1, 0, 0], [0, -0.1, 0]])
IDENTITY = np.eye(4)[None]
FLIP = np.diag([-1.0, -1, 1, 1])


def make_pose(x):
    pose = np.eye(4)
    pose[:3, 3] = x, 0, 2
    return pose


def test_errors_of_translation_equal_its_length():
    assert errors.compute_adds(make_pose(0.01), make_pose(0), SQUARE) == pytest.approx(0.01)
    assert errors.compute_mssd(make_pose(0.01), make_pose(0), SQUARE, IDENTITY) == pytest.approx(0.01)
    assert errors.compute_mspd(make_pose(0.01), make_pose(0), SQUARE, IDENTITY, np.array([600, 400])) == pytest.approx(
        3
    )


def test_mssd_ignores_declared_symmetry():
    pose = make_pose(0)

    assert errors.compute_mssd(pose @ FLIP, pose, SQUARE, IDENTITY) == pytest.approx(0.2)
    assert errors.compute_mssd(pose @ FLIP, pose, SQUARE, np.stack([np.eye(4), FLIP])) == 0


def test_vsd_ignores_occluded_pixels():
    estimate, ground_truth, measured = np.array([[1, 0.97, 1.5], [1, 1, 1], [1, 1, 0.5]])

    assert errors.compute_vsd(estimate, ground_truth, measured, np.array([0.01, 0.05])).tolist() == [0.5, 0]
