"""Optimisation of all cameras from rough rotations, in a world with Y up."""

from dataclasses import replace

import numpy as np

from scanmend.inference.silhouettes.adjustment import CameraSet, adjust_cameras, aim_cameras
from scanmend.inference.silhouettes.resection import find_pose_hypotheses, sample_similar_rotations
from scanmend.inference.silhouettes.silhouettes import Silhouettes

_INITIAL_DEVIATIONS = (0.2, 0.4, 0.1, np.inf, np.inf, 0.2, 0.1)
_ANNEALING_DEVIATIONS = (0.5, 1, 0.5, np.inf, np.inf, 0.5, 0.5)
"""Priors on each parameter's change. Without them the cameras collapse into one plane, where any silhouettes fit."""
_REPLACED_FRACTION = 1 / 3
_MAX_ROUND_COUNT = 14
_MAX_STALLED_ROUND_COUNT = 2
_MIN_COST_RATIO = 0.97
"""A round has stalled unless it reduces the cost to this fraction."""
_REPLACEMENT_START_COUNT = 24


def initialise_cameras(silhouettes: Silhouettes, rotations: np.ndarray, focal_scale: float) -> CameraSet:
    """Return cameras near V x 3 x 3 `rotations`, roughly fitted to `silhouettes`."""
    poses = aim_cameras(silhouettes, np.arange(len(silhouettes)), rotations, focal_scale)
    cameras = CameraSet(silhouettes.smooth_corners(0.3), poses, focal_scale)
    cameras = _adjust_with_prior(cameras, [0.06] * 2 + [0.03] * 4, _INITIAL_DEVIATIONS)
    return replace(cameras, silhouettes=silhouettes)


def _adjust_with_prior(cameras: CameraSet, loss_scales: list[float], deviations: tuple[float, ...]) -> CameraSet:
    """Adjust `cameras` with the same `PARAMETER_COUNT` prior `deviations` for each."""
    all_deviations = np.append(np.tile(deviations[:-1], len(cameras)), deviations[-1])
    return adjust_cameras(cameras, loss_scales, all_deviations).centre_world()


def anneal_cameras(cameras: CameraSet) -> CameraSet:
    """Adjust `cameras` to smoothed silhouettes, and then to sharper ones with a narrower loss."""
    silhouettes = cameras.silhouettes
    cameras = replace(cameras, silhouettes=silhouettes.smooth_corners(0.2))
    cameras = _adjust_with_prior(cameras, [0.03, 0.03, 0.02, 0.02, 0.02], _ANNEALING_DEVIATIONS)
    cameras = adjust_cameras(replace(cameras, silhouettes=silhouettes.smooth_corners(0.08)), [0.015] * 3)
    return adjust_cameras(replace(cameras, silhouettes=silhouettes), [0.01] * 4).centre_world()


def _replace_worst_poses(cameras: CameraSet) -> CameraSet:
    """Search again for the poses of the views with the largest errors, which may be in a local minimum."""
    smoothed = replace(cameras, silhouettes=cameras.silhouettes.smooth_corners(0.1), poses=cameras.poses.copy())
    rotations = sample_similar_rotations(cameras.poses, _REPLACEMENT_START_COUNT)
    loss_scale = float(np.clip(2 * smoothed.error, 0.01, 0.1))
    for view_index in np.argsort(-smoothed.view_errors)[: int(_REPLACED_FRACTION * len(cameras))]:
        hypotheses = find_pose_hypotheses(smoothed, view_index, np.arange(len(cameras)), rotations, loss_scale)
        smoothed.poses[view_index] = hypotheses.poses[0]
    return replace(cameras, poses=smoothed.poses)


def optimise_cameras(cameras: CameraSet) -> CameraSet:
    """Alternate annealing with new poses for the worst views, and return the cameras of the lowest cost."""
    best = cameras = anneal_cameras(cameras)
    stalled_count = 0
    for _ in range(_MAX_ROUND_COUNT):
        cameras = anneal_cameras(_replace_worst_poses(cameras))
        if cameras.is_planar:
            break
        stalled_count = 0 if cameras.cost < _MIN_COST_RATIO * best.cost else stalled_count + 1
        best = min(best, cameras, key=lambda candidate: candidate.cost)
        if stalled_count == _MAX_STALLED_ROUND_COUNT:
            break
    return best


def reverse_depth(cameras: CameraSet) -> CameraSet:
    """Return the cameras of the object's mirror image. Only perspective makes their silhouettes differ."""
    translations = cameras.poses[:, :, 3:]
    reflections = np.eye(3) - 2 * translations @ translations.mT / (translations.mT @ translations)
    rotations = reflections @ cameras.poses[:, :, :3] * (1, 1, -1)
    return replace(cameras, poses=np.concatenate([rotations, translations], axis=2))
