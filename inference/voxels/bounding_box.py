"""Estimate the bounding box of an object that is centred on the origin and whose box has a diagonal of 1.

Every contour ray touches the object, somewhere inside the visual hull. Together the rays bound each half extent from
below, and with three or more views they do so to a fraction of a voxel. Lengths are in voxels of the predicted grid.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scanmend.inference.voxels.silhouettes import Rays
from scanmend.inference.voxels.views import GRID_RESOLUTION

_HALF_RESOLUTION = GRID_RESOLUTION / 2
_CANDIDATES_PER_AXIS = 41
_DIRECTION_BINS_PER_RADIAN = 50


@dataclass(frozen=True, kw_only=True)
class BoxConfig:
    """Parameters of the posterior, in voxels. A pair (a, b) stands for a + b / view count."""

    search_radius: tuple[float, float] = (0.8, 5)
    """Candidates differ from the network's half extents by at most this."""
    extent_deviation: tuple[float, float] = (0.6, 1.0)
    """Scale of the network's error in a half extent."""
    edge_length_deviation: tuple[float, float] = (0.8, 1.0)
    slack_deviation: tuple[float, float] = (0.035, 0.2)
    """Scale of the difference between a half extent and its lower bound."""
    contour_error: float = 0.05
    violation_scale: float = 0.04
    """The likelihood decays exponentially at this scale as a contour ray misses the box by over `contour_error`."""
    max_violation: float = 1.0
    max_edge_length_deviations: float = 4
    """If the most likely box exceeds either limit, the object is not centred and normalised as its cameras state."""


DEFAULT_BOX_CONFIG = BoxConfig()


class BoxPosterior(NamedTuple):
    """K candidate boxes, with their probabilities."""

    half_extents: np.ndarray
    """K x 3."""
    weights: np.ndarray

    @property
    def scale(self) -> float:
        """The expected longest side of the box, divided by the edge length of the predicted grid."""
        return float(self.weights @ self.half_extents.max(axis=1)) / _HALF_RESOLUTION

    @property
    def mean_half_extents(self) -> np.ndarray:
        """The three expected half extents, in voxels of the grid that is fitted to the box."""
        return self.weights @ _fit_grid(self.half_extents)

    def compute_layer_probabilities(self) -> np.ndarray:
        """Return the 3 x 32 probabilities that the box intersects each voxel layer of the grid that is fitted to it."""
        inner_faces = np.abs(np.arange(GRID_RESOLUTION) + 0.5 - _HALF_RESOLUTION) - 0.5
        return np.tensordot(self.weights, _fit_grid(self.half_extents)[..., None] > inner_faces, 1)


def compute_profiles(probability: np.ndarray) -> np.ndarray:
    """Return the 3 x 32 maximum `probability` of each voxel layer along x, y and z."""
    return np.stack([probability.max(axis=axes) for axes in ((1, 2), (0, 2), (0, 1))])


def estimate_box(
    probability: np.ndarray,
    half_diagonal: float,
    rays: Rays,
    is_hit: np.ndarray,
    view_count: int,
    config: BoxConfig = DEFAULT_BOX_CONFIG,
) -> BoxPosterior | None:
    """Return the posterior of the box given the network's `probability`, or None if no candidate fits the contours.

    `rays` are N contour rays, and the N x `sample_count` flags `is_hit` mark their samples in the visual hull.
    """

    def evaluate_pair(pair: tuple[float, float]) -> float:
        return pair[0] + pair[1] / view_count

    # A soft threshold at a probability of 1/3 counts the occupied layers on one side of the centre.
    profiles = compute_profiles(probability)
    layer_counts = (4 * profiles**2 / (4 * profiles**2 + (1 - profiles) ** 2)).sum(axis=1) / 2
    candidates = _list_candidates(layer_counts - 0.5, half_diagonal, evaluate_pair(config.search_radius))
    if not len(candidates):
        return None
    slack = candidates - _compute_lower_bounds(rays, is_hit)
    normals, offsets = _list_separating_axes(rays)
    violations = np.column_stack([(offsets - candidates @ normals.T).max(axis=1), -slack])
    count_errors = np.minimum(_fit_grid(candidates) + 0.5, _HALF_RESOLUTION) - layer_counts
    edge_length_errors = (2 * candidates.max(axis=1) - GRID_RESOLUTION) / evaluate_pair(config.edge_length_deviation)
    # The errors are heavy-tailed, so their likelihoods are Student's t densities.
    costs = (
        (violations - config.contour_error).clip(0).sum(axis=1) / config.violation_scale
        + 2 * np.log1p((count_errors / evaluate_pair(config.extent_deviation)) ** 2).sum(axis=1)
        + 2 * np.log1p(edge_length_errors**2)
    )
    if view_count > 1:  # a single view does not locate a contact point along its ray
        costs += np.log1p((slack / evaluate_pair(config.slack_deviation)) ** 2).sum(axis=1)
    best = costs.argmin()
    if (
        violations[best].max() > config.max_violation
        or abs(edge_length_errors[best]) > config.max_edge_length_deviations
    ):
        return None
    weights = np.exp(costs.min() - costs)
    return BoxPosterior(candidates, weights / weights.sum())


def _fit_grid(half_extents: np.ndarray) -> np.ndarray:
    """Convert K x 3 `half_extents` to voxels of the grid whose edge length is each box's longest side."""
    return half_extents * (_HALF_RESOLUTION / half_extents.max(axis=1, keepdims=True))


def _list_candidates(half_extents: np.ndarray, half_diagonal: float, radius: float) -> np.ndarray:
    """Return K x 3 half extents with a norm of `half_diagonal`. The two shorter ones vary by up to `radius`."""
    longest_axis = int(half_extents.argmax())
    offsets = np.linspace(-radius, radius, _CANDIDATES_PER_AXIS)
    shorter = np.delete(half_extents, longest_axis) + np.stack(np.meshgrid(offsets, offsets), -1).reshape(-1, 2)
    longest = np.sqrt((half_diagonal**2 - (shorter**2).sum(axis=1)).clip(0))
    candidates = np.insert(shorter, longest_axis, longest, axis=1)
    return candidates[(candidates > 0).all(axis=1)]


def _compute_lower_bounds(rays: Rays, is_hit: np.ndarray) -> np.ndarray:
    """Return, for each axis, the smallest half extent that includes some hull sample of every ray."""
    ray_indices = np.flatnonzero(is_hit.any(axis=1))
    entry_points = rays.compute_points(ray_indices, is_hit[ray_indices].argmax(axis=1))
    exit_points = rays.compute_points(ray_indices, rays.sample_count - 1 - is_hit[ray_indices, ::-1].argmax(axis=1))
    return np.maximum(np.minimum(entry_points, exit_points), -np.maximum(entry_points, exit_points)).max(axis=0)


def _list_separating_axes(rays: Rays) -> tuple[np.ndarray, np.ndarray]:
    """Return M x 3 normals and M offsets. All `rays` intersect a box if `normals @ half_extents >= offsets`.

    These are the separating axis tests of a line against a box. Of similar normals, only the strictest is retained.
    """
    all_normals, all_offsets = [], []
    for axis in np.eye(3):
        normals = np.cross(rays.steps, axis)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
        offsets = np.abs((normals * rays.origins).sum(axis=1))
        order = np.argsort(-offsets)
        angles = np.arctan2(*np.abs(normals[order][:, axis == 0]).T)
        indices = order[np.unique((angles * _DIRECTION_BINS_PER_RADIAN).astype(int), return_index=True)[1]]
        all_normals.append(np.abs(normals[indices]))
        all_offsets.append(offsets[indices])
    return np.concatenate(all_normals), np.concatenate(all_offsets)
