"""Verification of cameras that were fitted to silhouettes.

Small residuals alone prove nothing, because wrong local minima have them too. The cameras must also reproduce the
silhouettes' concavities, return when they are perturbed, and have no distant rival, as a set or one by one.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from scanmend.inference.silhouettes.adjustment import (
    POSE_PARAMETER_COUNT,
    CameraSet,
    MotionModel,
    compute_rotation_angles,
    compute_rotation_errors,
)
from scanmend.inference.silhouettes.local_search import anneal_cameras, reverse_depth
from scanmend.inference.silhouettes.placement import QUICK_CONFIG, Failure, Placement, ReferenceShape
from scanmend.inference.silhouettes.turntable import CircularMotion, anneal_turntable


@dataclass(frozen=True, kw_only=True)
class VerificationConfig:
    """Thresholds of the verification. Angles are in degrees, and residuals in object radii."""

    max_error: float = 0.005
    min_coverage: float = 0.86
    perturbation_angle: float = 7
    perturbation_focal_ratios: tuple[float, ...] = (0.7, 1, 1.4, 0.85, 1.2)
    """One trial for each."""
    rival_cost_ratio: float = 1.35
    """A trial that costs more than this multiple of the solution has merely not converged, unless it is the best."""
    max_deviation: float = 1.2
    max_rival_deviation: float = 2
    """The median rotation by which the median trial, and any trial, may end away from the solution."""
    max_view_deviation: float = 4
    symmetry_angle: float = 12
    """A view's rival at a larger angle indicates a symmetric object."""
    min_reversal_cost_ratio: float = 1.25
    """The cameras of the mirror image must cost at least this multiple."""
    max_rejected_fraction: float = 0.3
    """If more views are rejected, so is the set."""


_DEFAULT_CONFIG = VerificationConfig()


@dataclass(frozen=True, eq=False)
class Solution:
    """Cameras, with the result of their verification."""

    cameras: CameraSet
    failure: Failure | None
    view_failures: Mapping[int, Failure] = field(default_factory=dict)
    """The views that are rejected from a verified set, by index."""


def verify_cameras(cameras: CameraSet, *, is_turntable: bool, config: VerificationConfig = _DEFAULT_CONFIG) -> Solution:
    """Test `cameras`, which are in circular motion if `is_turntable`. Any better cameras that appear replace them."""
    if cameras.error > config.max_error:
        return Solution(cameras, Failure.INCONSISTENT)
    if cameras.is_planar:
        return Solution(cameras, Failure.IMPRECISE)
    anneal = anneal_turntable if is_turntable else anneal_cameras
    cameras, reversal = sorted((cameras, anneal(anneal(reverse_depth(cameras)))), key=_get_cost_unless_planar)
    for is_last_attempt in (is_turntable, True):
        trials = [anneal(anneal(trial)) for trial in _perturb_cameras(cameras, is_turntable, config)]
        cameras, *trials = sorted([cameras, *trials], key=_get_cost_unless_planar)
        cameras = cameras.centre_world()
        shape = ReferenceShape(cameras, np.arange(len(cameras)))
        if shape.coverage < config.min_coverage:
            return Solution(cameras, Failure.INCONSISTENT)
        rivals = [trial for trial in trials if trial.cost < config.rival_cost_ratio * cameras.cost] or trials[:1]
        rival_errors = np.array([compute_rotation_errors(rival.poses, cameras.poses) for rival in rivals])
        deviations = np.median(rival_errors, axis=0)
        largest_deviation = np.median(rival_errors, axis=1).max()
        if np.median(deviations) > config.max_deviation or largest_deviation > config.max_rival_deviation:
            return Solution(cameras, Failure.IMPRECISE)
        placements = [shape.place_view(index, QUICK_CONFIG) for index in range(len(cameras))]
        rival_angles = [compute_rotation_angles(poses[:1], poses).max(initial=0) for poses, _ in placements]
        if np.mean(np.greater(rival_angles, config.symmetry_angle)) > config.max_rejected_fraction:
            return Solution(cameras, Failure.AMBIGUOUS)
        placements = _resolve_placements(placements)
        poses = np.stack(
            [
                pose if placement.failure else placement.poses[0]
                for pose, placement in zip(cameras.poses, placements, strict=True)
            ]
        )
        is_moved = compute_rotation_angles(poses, cameras.poses).diagonal() > QUICK_CONFIG.rival_angle
        if is_last_attempt or not is_moved.any():
            break
        cameras = anneal(replace(cameras, poses=poses))

    view_failures = {}
    for index, placement in enumerate(placements):
        if not shape.is_pose_consistent(index, cameras.poses[index]):
            view_failures[index] = Failure.INCONSISTENT
        elif not is_turntable and (placement.failure or is_moved[index]):  # a turntable excludes the rivals
            view_failures[index] = Failure.AMBIGUOUS
        elif deviations[index] > config.max_view_deviation:
            view_failures[index] = Failure.IMPRECISE
    if len(view_failures) > config.max_rejected_fraction * len(cameras):
        return Solution(cameras, Failure.INCONSISTENT)
    if _get_cost_unless_planar(reversal) < config.min_reversal_cost_ratio * cameras.cost:
        return Solution(cameras, Failure.AMBIGUOUS)
    return Solution(cameras, None, view_failures)


def _resolve_placements(placements: list[Placement]) -> list[Placement]:
    """Resolve the ambiguous `placements` of all views by their unambiguous neighbours, where that is possible."""
    confirmed_poses = {index: placement.poses[0] for index, placement in enumerate(placements) if not placement.failure}
    return [placement.resolve_by_neighbours(index, confirmed_poses) for index, placement in enumerate(placements)]


def _get_cost_unless_planar(cameras: CameraSet) -> float:
    return np.inf if cameras.is_planar else cameras.cost


def _perturb_cameras(cameras: CameraSet, is_turntable: bool, config: VerificationConfig) -> list[CameraSet]:
    """Return copies of `cameras` with random rotations and other focal lengths."""
    rng, trials = np.random.default_rng(0), []
    for focal_ratio in config.perturbation_focal_ratios:
        angles = rng.normal(0, np.radians(config.perturbation_angle), (len(cameras), 3))
        if is_turntable:
            step = np.concatenate([angles[0], np.zeros(POSE_PARAMETER_COUNT - 3), angles[:, 1]])
            poses = CircularMotion().move_poses(cameras.poses, step)
        else:
            poses = MotionModel().move_poses(cameras.poses, np.pad(angles, ((0, 0), (0, POSE_PARAMETER_COUNT - 3))))
        poses[:, 2, 3] *= focal_ratio
        trials.append(CameraSet(cameras.silhouettes, poses, cameras.focal_scale * focal_ratio))
    return trials
