"""Cameras in circular motion about the world's Y axis, with any angles between the views."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from scanmend.inference.silhouettes.adjustment import (
    POSE_PARAMETER_COUNT,
    CameraSet,
    MotionModel,
    adjust_cameras,
    aim_cameras,
    apply_increments,
)
from scanmend.inference.silhouettes.silhouettes import Silhouettes

_ANGLE_DEVIATIONS = 0.005, 0.3
"""Priors on the change in the table's angles, in radians. The tight one lets the shared parameters converge first."""
_SHARED_DEVIATION = 0.5


class CircularMotion(MotionModel):
    """One pose increment that all cameras share, and then the table's angle in each view."""

    def reduce_equations(
        self, cameras: CameraSet, hessian: np.ndarray, gradient: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        view_count = len(cameras)
        basis = np.zeros((len(gradient), POSE_PARAMETER_COUNT + view_count + 1))
        basis[:-1, :POSE_PARAMETER_COUNT] = np.tile(np.eye(POSE_PARAMETER_COUNT), (view_count, 1))
        table_axis = np.append(cameras.poses[0, :, 1], np.zeros(3))
        basis[:-1, POSE_PARAMETER_COUNT:-1] = np.kron(np.eye(view_count), table_axis[:, None])
        basis[-1, -1] = 1
        return basis.T @ hessian @ basis, basis.T @ gradient

    def move_poses(self, poses: np.ndarray, step: np.ndarray) -> np.ndarray:
        poses = apply_increments(poses, step[None, :POSE_PARAMETER_COUNT])
        poses[:, :, :3] @= Rotation.from_rotvec(np.outer(step[POSE_PARAMETER_COUNT:], (0, 1, 0))).as_matrix()
        return poses


def initialise_turntable(silhouettes: Silhouettes, rotations: np.ndarray, focal_scale: float) -> CameraSet:
    """Fit the shared parameters to `silhouettes`, from V x 3 x 3 `rotations` that differ only about Y."""
    poses = aim_cameras(silhouettes, np.arange(len(silhouettes)), rotations, focal_scale)
    poses[:, :, 3] = poses[:, :, 3].mean(axis=0)
    cameras = CameraSet(silhouettes.smooth_corners(0.2), poses, focal_scale)
    return replace(_adjust_turntable(cameras, [0.1, 0.05, 0.03, 0.02], _ANGLE_DEVIATIONS[0]), silhouettes=silhouettes)


def anneal_turntable(cameras: CameraSet) -> CameraSet:
    """Adjust `cameras` in circular motion, to smoothed silhouettes and then to the exact ones."""
    smoothed = replace(cameras, silhouettes=cameras.silhouettes.smooth_corners(0.1))
    smoothed = _adjust_turntable(smoothed, [0.03, 0.02, 0.02, 0.015], _ANGLE_DEVIATIONS[1])
    return _adjust_turntable(replace(smoothed, silhouettes=cameras.silhouettes), [0.01] * 6, _ANGLE_DEVIATIONS[1])


def _adjust_turntable(cameras: CameraSet, loss_scales: list[float], angle_deviation: float) -> CameraSet:
    deviations = np.full(POSE_PARAMETER_COUNT + len(cameras) + 1, _SHARED_DEVIATION)
    deviations[POSE_PARAMETER_COUNT:-1] = angle_deviation
    return adjust_cameras(cameras, loss_scales, deviations, CircularMotion())
