from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scenes import CAMERA, SHAPE

from scanmend import Scan
from scanmend.app.core.camera import compute_look_at_pose
from scanmend.app.multiview.alignment import align_scans
from scanmend.app.simulation.part_library import SceneMesh
from scanmend.app.simulation.ray_casting import RayCaster
from scanmend.app.simulation.scenes import SimulatedScene
from scanmend.app.utils.progress import ignore_progress

TRUE_POSES = [
    compute_look_at_pose(0.7 * np.array([np.sin(angle), 0, -np.cos(angle)]), np.zeros(3), np.array([0, 1, 0]))
    for angle in (0, 0.4, 0.8)
]


@pytest.fixture(scope="module")
def scans():
    """Unposed views of an asymmetric ellipsoid."""
    sphere = trimesh.creation.icosphere(4)
    waves = np.sin(sphere.vertices @ np.random.default_rng(1).normal(0, 3, (3, 3))).sum(axis=1, keepdims=True)
    mesh = SceneMesh("ellipsoid", 0.1 * sphere.vertices * (1 + 0.12 * waves) * (1.4, 1, 0.8), np.array(sphere.faces))
    rays = CAMERA.unproject_depth(np.ones(SHAPE, np.float32))
    depths = (RayCaster(SimulatedScene([mesh], [], pose, 0.7)).cast_rays(np.zeros(3), rays)[0] for pose in TRUE_POSES)
    return [Scan.from_depth(depth, CAMERA) for depth in depths]


def test_align_estimates_poses_of_unposed_sequence(scans):
    np.testing.assert_allclose(TRUE_POSES[0] @ align_scans(scans, ignore_progress)[2], TRUE_POSES[2], atol=0.02)


def test_align_corrects_perturbed_pose(scans):
    poses = [pose.copy() for pose in TRUE_POSES]
    poses[1][:3, 3] += (0.002, -0.002, 0.003)
    refined = align_scans([replace(scan, pose=pose) for scan, pose in zip(scans, poses, strict=True)], ignore_progress)[
        1
    ]
    object_centre = refined @ np.linalg.inv(TRUE_POSES[1]) @ (0, 0, 0, 1)
    assert np.linalg.norm(object_centre[:3]) < 0.001
