"""Multi-start optimisation of one view's pose, on its tangency residuals with views whose cameras are known."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from scanmend.inference.silhouettes.adjustment import (
    POSE_PARAMETER_COUNT,
    CameraSet,
    aim_cameras,
    apply_increments,
    compute_losses,
    compute_robust_weights,
)
from scanmend.inference.silhouettes.tangency import Tangencies, compute_tangencies

type Schedule = Sequence[tuple[float, float]]
"""For each iteration, the minimum loss scale in object radii, and the fraction of the hypotheses that it refines."""

GLOBAL_SCHEDULE = ((0.15, 1), (0.1, 1), (0.06, 0.4), (0.04, 0.2), (0.02, 0.12), (0.01, 0.1), (0, 0.08), (0, 0.08))
LOCAL_SCHEDULE = ((0.03, 1), (0.02, 1), (0.02, 1), (0, 1), (0, 0.5), (0, 0.5))
_MIN_HYPOTHESIS_COUNT = 5
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))
_STEP_DEVIATION = 0.4
"""Damps each iteration, as a Gaussian prior on its step would."""


class PoseHypotheses(NamedTuple):
    """N locally optimal poses of one view, by increasing cost."""

    poses: np.ndarray
    """N x 3 x 4."""
    costs: np.ndarray
    """N: the mean Cauchy loss of the view's residuals."""


@cache
def sample_rotations(rotation_count: int) -> np.ndarray:
    """Return `rotation_count` x 3 x 3 evenly distributed rotations, on a super-Fibonacci spiral."""
    steps = np.arange(rotation_count) + 0.5
    phases = np.exp(2j * np.pi * steps[:, None] / (np.sqrt(2), 1.533751168755204))
    radii = np.sqrt(np.column_stack([steps / rotation_count, 1 - steps / rotation_count]))
    return Rotation.from_quat((radii * phases).view(float)).as_matrix()


def sample_similar_rotations(poses: np.ndarray, rotation_count: int) -> np.ndarray:
    """Return `rotation_count` x 3 x 3 rotations with the elevations and rolls of N x 3 x 4 `poses`, all around Y."""
    rotations = poses[np.arange(rotation_count) * len(poses) // rotation_count, :, :3]
    azimuths = np.arctan2(rotations[:, 2, 0], rotations[:, 2, 2])
    angles = azimuths - _GOLDEN_ANGLE * np.arange(rotation_count)
    return rotations @ Rotation.from_rotvec(np.outer(angles, (0, 1, 0))).as_matrix()


def find_pose_hypotheses(
    cameras: CameraSet,
    view_index: int,
    reference_indices: np.ndarray,
    rotations: np.ndarray,
    loss_scale: float,
    schedule: Schedule = GLOBAL_SCHEDULE,
) -> PoseHypotheses:
    """Fit view `view_index` to the cameras at `reference_indices`, from each of N x 3 x 3 initial `rotations`.

    The view's pose in `cameras` is a hypothesis too. `loss_scale` is the expected residual, in object radii.
    """

    def evaluate_poses(poses: np.ndarray) -> Tangencies:
        pairs = np.argwhere(np.ones((len(poses), len(reference_indices)), bool))
        pairs[:, 1] += len(poses)
        view_indices = np.append(np.full(len(poses), view_index), reference_indices)
        all_poses = np.concatenate([poses, cameras.poses[reference_indices]])
        tangencies = compute_tangencies(cameras.silhouettes, all_poses, view_indices, pairs, cameras.focal_scale)
        return Tangencies(
            tangencies.residuals.reshape(len(poses), -1),
            tangencies.weights.reshape(len(poses), -1),
            tangencies.jacobians[:, :, 0, :-1].reshape(len(poses), -1, POSE_PARAMETER_COUNT),
        )

    poses = aim_cameras(cameras.silhouettes, np.full(len(rotations), view_index), rotations, cameras.focal_scale)
    poses = np.concatenate([cameras.poses[view_index, None], poses])
    for min_scale, retained_fraction in schedule:
        scale, tangencies = max(min_scale, loss_scale), evaluate_poses(poses)
        hypothesis_count = max(round(retained_fraction * (len(rotations) + 1)), _MIN_HYPOTHESIS_COUNT)
        if hypothesis_count < len(poses):
            selected_indices = compute_losses(tangencies, scale).sum(axis=1).argsort()[:hypothesis_count]
            poses, tangencies = poses[selected_indices], Tangencies(*(field[selected_indices] for field in tangencies))
        weighted = (tangencies.jacobians * compute_robust_weights(tangencies, scale)[..., None]).mT
        hessians = weighted @ tangencies.jacobians + np.eye(POSE_PARAMETER_COUNT) / _STEP_DEVIATION**2
        poses = apply_increments(poses, -np.linalg.solve(hessians, weighted @ tangencies.residuals[..., None])[..., 0])
    poses = np.concatenate([cameras.poses[view_index, None], poses])
    costs = compute_losses(evaluate_poses(poses), loss_scale).mean(axis=1)
    return PoseHypotheses(poses[costs.argsort()], np.sort(costs))
