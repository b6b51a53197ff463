import numpy as np
import pytest
from scan_files import POINTS
from scenes import CAMERA, SHAPE, create_blocks_depth
from scipy.spatial.transform import Rotation

from scanmend import Camera, Scan

ROWS, COLUMNS = np.indices(SHAPE)
DEPTH = create_blocks_depth().astype(np.float32) / 1000


def test_from_points_recovers_distortion():
    camera = Camera(200, 203, 78, 62, (-0.127, 0.148, 0.0006, 0.002, 0.009))
    scan = Scan.from_points(camera.unproject_pixels(COLUMNS, ROWS, DEPTH))
    assert scan.camera.parameters == pytest.approx(camera.parameters, abs=1e-3)
    assert np.array_equal(scan.source_transform, np.eye(4))


@pytest.mark.parametrize("noise", [0, 0.001])
def test_from_points_adds_no_distortion_to_pinhole(noise):
    points = CAMERA.unproject_depth(np.ones(SHAPE, np.float32)) + np.random.default_rng(0).normal(0, noise, (*SHAPE, 3))
    assert Scan.from_points(points).camera.distortion == ()


def test_from_points_recovers_camera_pose_in_robot_frame():
    rotation = Rotation.from_euler("xyz", (2.5, 0.3, 1)).as_matrix()
    points_robot = np.where(POINTS.any(axis=1, keepdims=True), POINTS @ rotation.T + (0.4, -2, 1), np.nan)
    scan = Scan.from_points(points_robot.reshape(*SHAPE, 3))
    np.testing.assert_allclose(scan.depth, DEPTH, atol=1e-3)
    np.testing.assert_allclose(scan.source_transform[:3, 3], (0.4, -2, 1), atol=1e-3)


@pytest.mark.parametrize(
    "transform",
    [
        lambda points: points * (1, -1, 1),
        lambda points: points[::-1],
        lambda points: points + (400_000, 6_000_000, 50) * (points[..., 2:] > 0),
    ],
    ids=["y up", "rows reversed", "map coordinates"],
)
def test_from_points_preserves_depth_of_transformed_grid(transform):
    scan = Scan.from_points(transform(POINTS.reshape(*SHAPE, 3).astype(float)))
    assert np.sort(scan.depth, axis=None) == pytest.approx(np.sort(DEPTH, axis=None), abs=1e-3)
