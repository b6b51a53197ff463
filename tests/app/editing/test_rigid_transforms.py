import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from scanmend.app.editing.rigid_transforms import align_point_pairs, compose_pose, compute_euler_angles

POINTS = np.array([[0, 0, 0.5], [0.03, 0, 0.5], [0, 0.01, 0.5]])


@pytest.mark.parametrize("angles", [(10, -40, 170), (30, 90, 0), (-120, -90, 0)])
def test_compose_pose_round_trip(angles):
    pose = compose_pose(np.array([1, 2, 3]), np.array(angles))
    assert pose[:3, :3] == pytest.approx(Rotation.from_euler("xyz", angles, degrees=True).as_matrix())
    assert compute_euler_angles(pose) == pytest.approx(angles, abs=1e-5)


@pytest.mark.parametrize(
    ("pair_count", "angles", "expected_angles"),
    [
        (1, (0, 0, 70), (0, 0, 0)),
        (2, (50, 0, 70), (0, 0, 70)),
        (2, (0, 0, 175), (0, 0, 175)),
        (3, (50, 20, 70), (50, 20, 70)),
    ],
)
def test_align_point_pairs_uses_smallest_rotation(pair_count, angles, expected_angles):
    targets = Rotation.from_euler("xyz", angles, degrees=True).apply(POINTS[:pair_count]) + 0.1
    transform = align_point_pairs(POINTS[:pair_count], targets)
    assert POINTS[:pair_count] @ transform[:3, :3].T + transform[:3, 3] == pytest.approx(targets, abs=5e-5)
    assert compute_euler_angles(transform) == pytest.approx(expected_angles, abs=0.2)
