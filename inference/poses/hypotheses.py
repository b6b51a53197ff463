"""Generate refined poses of one mesh: from the points, from the image's contours, and from an existing pose."""

import cv2
import numpy as np

from scanmend.inference.poses.chunks import map_chunks
from scanmend.inference.poses.coarse_score import compute_coarse_scores
from scanmend.inference.poses.config import AlternativeConfig, ContourConfig, ProposalConfig
from scanmend.inference.poses.contour_matching import match_contours
from scanmend.inference.poses.contour_refinement import refine_against_contours
from scanmend.inference.poses.icp import refine_against_points
from scanmend.inference.poses.occupancy import Occupancy
from scanmend.inference.poses.proposals import propose_poses
from scanmend.inference.poses.scene import ObservedScene
from scanmend.inference.poses.template import Template
from scanmend.inference.poses.transforms import transform_points
from scanmend.inference.poses.verification import PoseVerifier

# The initial search distance in diameters, the iteration count, and the point count or stride.
COARSE_ICP = (0.1, 6, 70)
_MEDIUM_ICP = (0.05, 8, 160)
_ALTERNATIVE_ICP = (0.04, 10, 450)
FINE_ICP = (0.04, 12, 600)
COARSE_CONTOUR_SEARCH = (0.06, 4, 2)
FINE_CONTOUR_SEARCH = (0.06, 8, 1)
_DUPLICATE_DISTANCE_RATIO = 0.05
_RANKED_PER_SELECTED = 4
_MIN_RANKED_COUNT = 10


def generate_from_points(
    template: Template, scene: ObservedScene, effort: float, budget_fraction: float, *, config: ProposalConfig
) -> np.ndarray:
    """Return P x 4 x 4 poses from the usable points of `scene`. The other arguments are as in `propose_poses`."""
    poses = propose_poses(template, scene, effort, budget_fraction, config=config)
    map_chunks(lambda chunk: refine_against_points(template, scene, chunk, *_MEDIUM_ICP), poses, 40)
    return poses


def generate_from_contours(
    template: Template,
    verifier: PoseVerifier,
    region: np.ndarray,
    occupancy: Occupancy,
    budget_fraction: float,
    *,
    config: ContourConfig,
) -> np.ndarray:
    """Return P x 4 x 4 poses that cover a pixel of the H x W mask `region`, for `budget_fraction` of the budgets."""
    scene, maps = verifier.scene, verifier.get_maps(template)
    match_count = int(budget_fraction * config.match_budget)
    poses, match_scores = match_contours(
        template, scene, maps, region, match_count, budget_fraction * config.position_budget
    )

    def refine_poses(poses: np.ndarray, search: tuple[float, int, int]) -> np.ndarray:
        scores = map_chunks(
            lambda chunk: refine_against_contours(template, scene, maps, occupancy, chunk, *search), poses, 60
        )
        return np.concatenate(scores)

    def select_poses(poses: np.ndarray, weights: np.ndarray, budget: int) -> tuple[np.ndarray, np.ndarray]:
        if verifier.reflectance:
            poses = verifier.reflectance.align_poses(template, scene, poses)
            scores = verifier.reflectance.compute_relative_correlations(template, scene, poses) * weights
        else:
            scores = refine_poses(poses, COARSE_CONTOUR_SEARCH) * weights
        indices = _select_distinct_poses(template, poses, scores, budget_fraction * budget, config.min_relative_score)
        return poses[indices], weights[indices]

    # Refinement fits a slender mesh to any straight edge, such as a bin's rim, so the match score counts too.
    poses, weights = select_poses(poses, match_scores**config.match_score_exponent, config.flipped_budget)
    flips = np.array([np.eye(4), *make_flips(template, (np.pi,))])
    poses, _ = select_poses(
        (poses[:, None] @ flips).reshape(-1, 4, 4), weights.repeat(len(flips)), config.proposal_budget
    )
    refine_poses(poses, FINE_CONTOUR_SEARCH)
    return verifier.align_shading(template, poses)


def generate_alternatives(
    template: Template, verifier: PoseVerifier, pose: np.ndarray, occupancy: Occupancy, *, config: AlternativeConfig
) -> np.ndarray:
    """Return P x 4 x 4 refined versions of `pose`: as it is, flipped, or shifted along the longest principal axis.

    Many parts are nearly symmetric, and no refinement leaves the local minimum of a flipped pose.
    """
    scene = verifier.scene
    shifts = np.tile(np.eye(4), (len(config.shift_ratios), 1, 1))
    shifts[:, :3, 3] = np.outer(config.shift_ratios, template.diameter * template.axes[:, 0])
    starts = pose @ np.concatenate([shifts, make_flips(template, (np.pi, np.pi / 2, -np.pi / 2))])
    maps, selection = verifier.get_maps(template), (config.refined_count, config.min_relative_score)
    by_points = starts.copy()
    refine_against_points(template, scene, by_points, *COARSE_ICP)
    scores = compute_coarse_scores(template, by_points, scene)
    by_points = np.concatenate([pose[None], by_points[_select_distinct_poses(template, by_points, scores, *selection)]])
    refine_against_points(template, scene, by_points, *_ALTERNATIVE_ICP)
    scores = refine_against_contours(template, scene, maps, occupancy, starts, *COARSE_CONTOUR_SEARCH)
    by_contours = starts[_select_distinct_poses(template, starts, scores, *selection)]
    refine_against_contours(template, scene, maps, occupancy, by_contours, *FINE_CONTOUR_SEARCH)
    if verifier.reflectance:
        by_contours = np.concatenate([by_contours, verifier.align_shading(template, by_contours)])
    return np.concatenate([by_points, by_contours])


def make_flips(template: Template, angles: tuple[float, ...]) -> np.ndarray:
    """Return the N x 4 x 4 mesh-frame rotations by each of `angles` about each principal axis."""
    flips = np.tile(np.eye(4), (3 * len(angles), 1, 1))
    flips[:, :3, :3] = [cv2.Rodrigues(axis * angle)[0] for axis in template.axes.T for angle in angles]
    flips[:, :3, 3] = template.centre - flips[:, :3, :3] @ template.centre
    return flips


def _select_distinct_poses(
    template: Template, poses: np.ndarray, scores: np.ndarray, max_count: float, min_relative_score: float
) -> np.ndarray:
    """Return the indices of the best `max_count` of P x 4 x 4 `poses` whose principal axes differ in the image."""
    is_plausible = scores > min_relative_score * scores.max(initial=0)
    ranking = np.argsort(-scores)[: min(int(_RANKED_PER_SELECTED * max_count) + _MIN_RANKED_COUNT, is_plausible.sum())]
    if not len(ranking):
        return ranking
    extents = np.ptp(template.sparse_points @ template.axes, axis=0)
    landmarks = transform_points(
        poses[ranking], template.centre + (template.axes * extents / 2).T[[0, 0, 1]] * [[1], [-1], [0.3]]
    )
    keys = (landmarks[..., :2] / landmarks[..., 2:] * np.median(landmarks[..., 2])).reshape(len(ranking), -1)
    squared_norms = np.square(keys).sum(axis=1)
    is_duplicate = (
        squared_norms[:, None] + squared_norms - 2 * keys @ keys.T
        < 2 * (_DUPLICATE_DISTANCE_RATIO * template.diameter) ** 2
    )
    return ranking[~np.tril(is_duplicate, -1).any(axis=1)][: max(int(max_count), 1)]
