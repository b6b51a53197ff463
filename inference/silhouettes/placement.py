"""Placement of one view against the shape that other views reconstruct, with a test that its pose is unique."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from scanmend.inference.silhouettes.adjustment import CameraSet, compute_rotation_angles
from scanmend.inference.silhouettes.resection import (
    LOCAL_SCHEDULE,
    find_pose_hypotheses,
    sample_rotations,
    sample_similar_rotations,
)
from scanmend.inference.silhouettes.visual_hull import VisualHull

_MAX_PATH_STEP = 40
"""The rotation in degrees between consecutive views of an ordered set."""
_NEIGHBOUR_START_COUNT = 5


class Failure(Enum):
    """The reason why silhouettes do not confirm a camera, or a set of cameras."""

    INCONSISTENT = auto()
    """No camera was found that fits."""
    AMBIGUOUS = auto()
    """Distant cameras fit equally well, as for a symmetric object."""
    IMPRECISE = auto()
    """The cameras can move by several degrees and still fit."""


@dataclass(frozen=True, kw_only=True)
class PlacementConfig:
    """Parameters of a view's placement. Angles are in degrees, and residuals in object radii."""

    start_count: int = 900
    similar_start_count: int = 60
    """Further starts, with the elevations and rolls of the reference views."""
    refined_count: int = 4
    """The best hypotheses around which the search is repeated, because errors in the masks bias its wide loss."""
    perturbation_count: int = 24
    perturbation_angle: float = 8
    min_loss_scale: float = 0.005
    cost_weight: float = 0.1
    """A hypothesis scores its IoU with the visual hull, minus this multiple of its tangency cost."""
    duplicate_angle: float = 3
    rival_angle: float = 12
    """A hypothesis at a larger angle from the best one makes the view ambiguous, unless a margin separates them."""
    iou_margin: float = 0.04
    cost_margin: float = 0.2
    max_error_ratio: float = 3
    """A view's maximum tangency error, relative to the median of the reference views."""
    tolerated_error: float = 0.008
    max_coverage_deficit: float = 0.08
    """The fraction of a silhouette that the hull may leave uncovered, beyond the median of the reference views."""
    max_iou_deficit: float = 0.15
    """Likewise for the IoU of a pose that is searched for. Among so many poses, any silhouette is covered in some."""


THOROUGH_CONFIG = PlacementConfig()
QUICK_CONFIG = PlacementConfig(start_count=250, refined_count=0, max_iou_deficit=1, rival_angle=7)
"""For views that already have a pose, in which only a rival is sought."""


class Placement(NamedTuple):
    """The result of the search for a view's pose."""

    poses: np.ndarray
    """N x 3 x 4: the best pose and then its rivals. N is 0 if no pose is consistent."""
    is_off_path: bool = False
    """Whether the poses are far from two neighbours that are near each other, so that a rival was probably missed."""

    @property
    def failure(self) -> Failure | None:
        """The reason to reject the view, unless it has exactly one pose."""
        if not len(self.poses):
            return Failure.INCONSISTENT
        return Failure.AMBIGUOUS if len(self.poses) > 1 or self.is_off_path else None

    def resolve_by_neighbours(self, view_index: int, confirmed_poses: Mapping[int, np.ndarray]) -> Placement:
        """Retain the one pose that continues the path of `confirmed_poses`, by view index, if the views are ordered."""
        steps = [
            compute_rotation_angles(pose[None], confirmed_poses[index + 1][None]).item()
            for index, pose in confirmed_poses.items()
            if index + 1 in confirmed_poses
        ]
        neighbours = [confirmed_poses[index] for index in (view_index - 1, view_index + 1) if index in confirmed_poses]
        if not len(self.poses) or not neighbours or not steps or np.median(steps) > _MAX_PATH_STEP:
            return self
        neighbour_poses = np.stack(neighbours)
        angles = compute_rotation_angles(self.poses, neighbour_poses).max(axis=1)
        is_path_continuous = compute_rotation_angles(neighbour_poses, neighbour_poses).max() < 2 * _MAX_PATH_STEP
        if len(neighbours) == 2 and is_path_continuous and angles.min() > 3 * _MAX_PATH_STEP:
            return Placement(self.poses, is_off_path=True)
        nearest_angle, second_angle = np.sort(np.append(angles, np.inf))[:2]
        is_resolved = nearest_angle < _MAX_PATH_STEP and second_angle > nearest_angle + _MAX_PATH_STEP
        return Placement(self.poses[[angles.argmin()]]) if is_resolved else self


class ReferenceShape:
    """The convex silhouettes and the visual hull of the reference views, against which any view can be tested."""

    def __init__(self, cameras: CameraSet, reference_indices: np.ndarray) -> None:
        """Use the views at `reference_indices`. The world must be centred, with Y up."""
        self._cameras, self._reference_indices = cameras, reference_indices
        self.hull = VisualHull(cameras, reference_indices)
        self.error = cameras.select_views(reference_indices).error
        overlaps = [self.hull.compute_overlaps(index, cameras.poses[[index]])[0] for index in reference_indices]
        self.coverage, self._iou = np.median(overlaps, axis=0).tolist()
        """The medians of `VisualHull.compute_overlaps` over the reference views."""

    def is_pose_consistent(self, view_index: int, pose: np.ndarray, config: PlacementConfig = THOROUGH_CONFIG) -> bool:
        """Return whether view `view_index` with the 3 x 4 `pose` fits about as well as the reference views."""
        cameras = self._cameras.select_views(
            [view_index, *self._reference_indices[self._reference_indices != view_index]]
        )
        cameras.poses[0] = pose
        coverage = self.hull.compute_overlaps(view_index, pose[None])[0, 0]
        return bool(
            cameras.view_errors[0] < max(config.max_error_ratio * self.error, config.tolerated_error)
            and coverage > self.coverage - config.max_coverage_deficit
        )

    def place_view(self, view_index: int, config: PlacementConfig = THOROUGH_CONFIG) -> Placement:
        """Search all rotations for the pose of view `view_index`."""
        loss_scale = max(2 * self.error, config.min_loss_scale)
        similar_rotations = sample_similar_rotations(
            self._cameras.poses[self._reference_indices], config.similar_start_count
        )
        rotations = np.concatenate([sample_rotations(config.start_count), similar_rotations])
        poses, costs = find_pose_hypotheses(self._cameras, view_index, self._reference_indices, rotations, loss_scale)
        # The global search prunes early, and can lose the pose next to the neighbours in the sequence.
        neighbour_indices = self._reference_indices[np.abs(self._reference_indices - view_index).argsort()]
        rotations = self._cameras.poses[neighbour_indices[:_NEIGHBOUR_START_COUNT], :, :3]
        nearby = find_pose_hypotheses(
            self._cameras, view_index, self._reference_indices, rotations, loss_scale, LOCAL_SCHEDULE
        )
        poses, costs, ious = self._rank_hypotheses(
            view_index, np.concatenate([poses, nearby.poses]), np.append(costs, nearby.costs), config
        )
        if config.refined_count:
            rng = np.random.default_rng(0)
            for _ in range(2):
                centres = poses[: config.refined_count, :, :3].repeat(config.perturbation_count, axis=0)
                offsets = rng.normal(0, config.perturbation_angle, (len(centres), 3))
                rotations = Rotation.from_rotvec(offsets, degrees=True).as_matrix() @ centres
                refined = find_pose_hypotheses(
                    self._cameras, view_index, self._reference_indices, rotations, loss_scale, LOCAL_SCHEDULE
                )
                poses, costs, ious = self._rank_hypotheses(
                    view_index, np.concatenate([poses, refined.poses]), np.append(costs, refined.costs), config
                )
        if ious[0] < self._iou - config.max_iou_deficit or not self.is_pose_consistent(view_index, poses[0], config):
            return Placement(poses[:0])
        is_rival = compute_rotation_angles(poses[:1], poses)[0] > config.rival_angle
        is_rival &= (ious > ious[0] - config.iou_margin) & (costs < costs[0] + config.cost_margin)
        return Placement(np.concatenate([poses[:1], poses[is_rival]]))

    def _rank_hypotheses(
        self, view_index: int, poses: np.ndarray, costs: np.ndarray, config: PlacementConfig
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the distinct `poses`, their `costs` and their IoUs with the hull, by decreasing score."""
        is_duplicate, indices = compute_rotation_angles(poses, poses) < config.duplicate_angle, list[int]()
        for index in costs.argsort():
            if not is_duplicate[index, indices].any():
                indices.append(index)
        poses, costs = poses[indices], costs[indices]
        ious = self.hull.compute_overlaps(view_index, poses)[:, 1]
        order = np.argsort(config.cost_weight * costs - ious)
        return poses[order], costs[order], ious[order]
