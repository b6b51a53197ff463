"""Generate poses of one mesh near a rough pose or within a small region, for interactive fitting."""

from itertools import product

import cv2
import numpy as np

from scanmend.inference.poses.coarse_score import compute_coarse_scores
from scanmend.inference.poses.config import DEFAULT_CONFIG
from scanmend.inference.poses.contour_matching import get_match_frames, make_roll_rotations
from scanmend.inference.poses.contour_refinement import refine_against_contours
from scanmend.inference.poses.hypotheses import (
    COARSE_ICP,
    FINE_CONTOUR_SEARCH,
    FINE_ICP,
    generate_from_contours,
    generate_from_points,
)
from scanmend.inference.poses.icp import refine_against_points
from scanmend.inference.poses.occupancy import Occupancy
from scanmend.inference.poses.template import Template
from scanmend.inference.poses.transforms import make_rotation_about, transform_points
from scanmend.inference.poses.verification import PoseVerifier

_ROLL_ANGLES = (0, -0.3, 0.3)
_SHIFT_RATIOS = ((0, 0), (-0.15, 0), (0.15, 0), (0, -0.1), (0, 0.1))
"""Along and across the longest principal axis in the image, in diameters."""
_WIDE_CONTOUR_SEARCH = (0.1, 5, 2)
_REFINED_COUNT = 10
_ICP_COUNT = 3
_DROPPED_ROLL_COUNT = 12
_REGION_BUDGET_FRACTION = 0.15
_VOTING_BUDGET_FRACTION = 0.05


def generate_near_pose(
    template: Template, verifier: PoseVerifier, pose: np.ndarray, occupancy: Occupancy
) -> np.ndarray:
    """Return P x 4 x 4 refined poses that start at or near the rough 4 x 4 `pose`, whose depth may be far off."""
    scene, maps = verifier.scene, verifier.get_maps(template)
    starts = []
    for base in (pose, _move_to_surface(template, verifier, pose)):
        centre = transform_points(base, template.centre[None])[0]
        ray = centre / np.linalg.norm(centre)
        across = np.cross(ray, base[:3, :3] @ template.axes[:, 0] + (1e-6, 0, 0))
        across /= np.linalg.norm(across)
        for angle, ratios in product(_ROLL_ANGLES, _SHIFT_RATIOS):
            transform = make_rotation_about(centre, cv2.Rodrigues(ray * angle)[0])
            transform[:3, 3] += template.diameter * np.array(ratios) @ [np.cross(across, ray), across]
            starts.append(transform @ base)
    by_contours, by_points = np.array(starts), np.array(starts)
    refine_against_contours(template, scene, maps, occupancy, by_contours, *_WIDE_CONTOUR_SEARCH)
    scores = refine_against_contours(template, scene, maps, occupancy, by_contours, *FINE_CONTOUR_SEARCH)
    refine_against_points(template, scene, by_points, *COARSE_ICP)
    by_points = by_points[np.argsort(-compute_coarse_scores(template, by_points, scene))]
    by_points = np.concatenate([pose[None], by_points[:_ICP_COUNT], by_contours[[scores.argmax()]]])
    refine_against_points(template, scene, by_points, *FINE_ICP)
    return np.concatenate([by_points, by_contours[np.argsort(-scores)[:_REFINED_COUNT]]])


def generate_in_region(
    template: Template, verifier: PoseVerifier, region: np.ndarray, occupancy: Occupancy, effort: float
) -> np.ndarray:
    """Return P x 4 x 4 poses that overlap the H x W mask `region`. `effort` scales the time spent."""
    scene = verifier.scene
    # The user marks a part, which overrides the floor plane if that hides all of the region.
    usable = region & scene.usable
    local_scene = scene._replace(usable=usable if usable.any() else region & (scene.depth > 0))
    by_points = generate_from_points(
        template, local_scene, 1, effort * _VOTING_BUDGET_FRACTION, config=DEFAULT_CONFIG.proposal
    )
    by_contours = generate_from_contours(
        template, verifier, region, occupancy, effort * _REGION_BUDGET_FRACTION, config=DEFAULT_CONFIG.contour
    )
    return np.concatenate([by_points, by_contours])


def generate_at_pixel(template: Template, verifier: PoseVerifier, row: int, column: int) -> np.ndarray:
    """Return P x 4 x 4 unrefined poses that put the broadest side of the mesh on the surface at a pixel."""
    fx, fy, cx, cy = verifier.scene.intrinsics
    depth = verifier.get_maps(template).filled_depth[row, column] or verifier.typical_depth
    poses = np.tile(np.eye(4), (_DROPPED_ROLL_COUNT, 1, 1))
    poses[:, :3, :3] = make_roll_rotations(_DROPPED_ROLL_COUNT)
    poses[:, :3, 3] = np.array([(column - cx) / fx, (row - cy) / fy, 1]) * depth
    return poses @ get_match_frames(template)[0]


def _move_to_surface(template: Template, verifier: PoseVerifier, pose: np.ndarray) -> np.ndarray:
    """Return `pose` moved along its viewing ray by the median distance between the mesh and the scan."""
    [hypothesis] = verifier.score_poses(0, template, [pose])
    centre = transform_points(pose, template.centre[None])[0]
    depths = verifier.get_maps(template).filled_depth
    if len(hypothesis.visible_pixels):
        measured, expected = depths.ravel()[hypothesis.visible_pixels], hypothesis.visible_depths
    else:  # the mesh is behind the scan
        pixel = centre[:2] / max(centre[2], 1e-9) * verifier.scene.intrinsics[:2] + verifier.scene.intrinsics[2:]
        column, row = pixel.clip(0, np.array(depths.shape[::-1]) - 1).astype(int)
        measured, expected = depths[[row], [column]], centre[2:] - template.area / template.diameter / 2
    moved = pose.copy()
    if measured.any() and centre[2] > 0:
        moved[:3, 3] += centre / centre[2] * np.median((measured - expected)[measured > 0])
    return moved
