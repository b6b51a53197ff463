from dataclasses import replace

import numpy as np
import pytest

from scanmend import Camera, Scan
from scanmend.app.core.camera import compute_look_at_pose
from scanmend.app.core.point_cloud import PointCloud
from scanmend.app.editing.up_direction import estimate_up_direction

CAMERA = Camera.from_focal_length((60, 80), 100)


def test_estimate_up_direction_full_bin_faces_sensor():
    depth = 1 + np.random.default_rng(0).uniform(0, 0.1, (60, 80))
    assert estimate_up_direction(Scan.from_depth(depth, CAMERA))[2] < -0.95


@pytest.mark.parametrize("world_up", [(0, 1, 0), (0, 0, 1)])
def test_estimate_up_direction_posed_object_uses_world_axis(world_up):
    depth = np.zeros((60, 80))
    depth[20:40, 30:50] = 1 + np.random.default_rng(0).uniform(0, 0.2, (20, 20))
    up = np.array(world_up, float)
    pose = compute_look_at_pose(np.array([1, 0, 0]) + 0.6 * up, np.zeros(3), -up)
    assert pose[:3, :3] @ estimate_up_direction(replace(Scan.from_depth(depth, CAMERA), pose=pose)) == pytest.approx(up)


@pytest.mark.parametrize("axis", [1, 2])
def test_estimate_up_direction_cloud_stands_on_base(axis):
    rng = np.random.default_rng(0)
    heights, angles = 1 - np.sqrt(rng.uniform(size=5000)), rng.uniform(0, 2 * np.pi, 5000)
    heights[:1500] = 0
    cone = np.insert((1 - heights)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]), axis, 3 * heights, 1)
    assert estimate_up_direction(PointCloud.from_points(cone, depth_scale=1)) == pytest.approx(
        np.eye(3)[axis], abs=0.05
    )
