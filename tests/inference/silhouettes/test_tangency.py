import numpy as np
from figurine import INTRINSICS, create_figurine, create_poses, render_masks

from scanmend.inference.silhouettes.adjustment import CameraSet, apply_increments
from scanmend.inference.silhouettes.silhouettes import Silhouettes


def create_cameras():
    poses = create_poses(6, 0.1)
    return CameraSet(Silhouettes.from_masks(render_masks(create_figurine(), poses), [INTRINSICS] * 6), poses)


def test_residuals_vanish_only_for_true_cameras():
    cameras = create_cameras()
    assert cameras.error < 0.006
    assert CameraSet(cameras.silhouettes, cameras.poses[::-1]).error > 0.05


def test_jacobians_match_finite_differences():
    cameras = create_cameras()
    increments = np.random.default_rng(0).normal(0, 1e-6, (6, 7))
    increments[:, 6] = 1e-6
    poses = apply_increments(cameras.poses, increments[:, :6])
    poses[:, 2, 3] *= np.exp(1e-6)
    differences = (
        CameraSet(cameras.silhouettes, poses, np.exp(1e-6)).tangencies.residuals - cameras.tangencies.residuals
    )
    expected = np.einsum("ptck,pck->pt", cameras.tangencies.jacobians, increments[cameras.pairs])
    assert np.abs(differences - expected).max() < 0.03 * np.abs(expected).max()
