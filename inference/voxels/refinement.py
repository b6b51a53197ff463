"""Refine a predicted occupancy grid against silhouettes that are finer than the network's input.

A voxel is occupied if the object intersects it at all. It is therefore empty if no part of it is in the visual hull,
and occupied if it contains the only point at which a contour ray can touch the object. Lengths are in voxels.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage
from scipy.special import expit, logit

from scanmend.inference.voxels.bounding_box import (
    DEFAULT_BOX_CONFIG,
    BoxConfig,
    BoxPosterior,
    compute_profiles,
    estimate_box,
)
from scanmend.inference.voxels.silhouettes import Rays, Silhouettes
from scanmend.inference.voxels.views import GRID_RESOLUTION, CameraSource, GridBounds, Views

_HALF_RESOLUTION = GRID_RESOLUTION // 2
_SUBDIVISIONS = 2
"""The hull is sampled on a lattice with this many intervals along each edge of a voxel."""
_BOX_STEP_LENGTH = 0.1
_CONTACT_STEP_LENGTH = 0.3
_MAX_CONTACT_RAY_COUNT = 3000


@dataclass(frozen=True, kw_only=True)
class RefinementConfig:
    """Parameters of the refinement. Distances are in voxels."""

    min_probability: float = 0.02
    """Voxels with a lower probability are not refined."""
    confident_probability: float = 0.7
    contradiction_distance: float = 1.3
    max_contradicted_fraction: float = 0.002
    """A mask is ignored if more of the confident voxels are over `contradiction_distance` outside it."""
    min_tolerance: float = 0.2
    """With exact masks and cameras, every contour ray passes within this distance of the visual hull."""
    max_tolerance: float = 1.0
    """If the masks and cameras disagree by more, the grid is not refined."""
    tolerance_quantile: float = 0.9
    tolerance_factor: float = 1.1
    """The tolerance is this multiple of the `tolerance_quantile` of the contour rays' distances from the hull."""
    carving_softness: float = 0.08
    """The width of the transition from occupied to carved, as a fraction of `min_tolerance`."""
    contact_tolerance_ratio: float = 0.7
    """A contact point is within this fraction of the tolerance of the hull, and of the bounding box."""
    contact_sigma: float = 0.8
    """A contact also supports the adjacent voxels, with a Gaussian weight of this standard deviation."""
    network_exponent: float = 1.3
    """Contacts only raise probabilities, so the network's are first lowered by raising them to this power."""
    symmetry_iou_range: tuple[float, float] = (0.7, 0.85)
    """As the soft IoU of a grid with its mirror image rises through this range, the two are increasingly averaged."""
    max_symmetry_view_count: int = 5
    max_layer_gain: float = 1.2
    """The probabilities in a voxel layer that the bounding box includes are multiplied by at most this."""
    box: BoxConfig = DEFAULT_BOX_CONFIG


DEFAULT_REFINEMENT_CONFIG = RefinementConfig()


def refine_grid(
    probability: np.ndarray, bounds: GridBounds, views: Views, config: RefinementConfig = DEFAULT_REFINEMENT_CONFIG
) -> tuple[np.ndarray, GridBounds]:
    """Return the 32 x 32 x 32 `probability` and its `bounds`, refined against the silhouettes of `views`.

    Both are returned unchanged if the cameras are estimated, or if the silhouettes contradict each other.
    """
    if views.camera_source is CameraSource.ESTIMATED or probability.max() <= config.min_probability:
        return probability, bounds
    silhouettes = Silhouettes.from_views(views, bounds)
    if not (view_indices := _list_usable_views(silhouettes, probability, config)):
        return probability, bounds
    silhouettes = silhouettes.select_views(view_indices)
    convex_contours = [cv2.convexHull(contour.astype(np.float32))[:, 0] for contour in silhouettes.contours]
    rays = silhouettes.cast_rays(convex_contours, _compute_radius(probability, config), _BOX_STEP_LENGTH)
    distances = silhouettes.compute_hull_distance(rays, config.max_tolerance)
    residual = float(np.quantile(distances.min(axis=1), config.tolerance_quantile))
    tolerance = max(config.tolerance_factor * residual, config.min_tolerance)
    if tolerance > config.max_tolerance:
        return probability, bounds

    half_extents = np.full(3, _HALF_RESOLUTION)
    if views.camera_source is CameraSource.CENTRED:
        if len(view_indices) <= config.max_symmetry_view_count:
            probability = _symmetrise_grid(probability, config)
        half_diagonal = _HALF_RESOLUTION / bounds.side
        if box := estimate_box(probability, half_diagonal, rays, distances < tolerance, len(view_indices), config.box):
            probability, half_extents = _fit_grid_to_box(probability, box, config), box.mean_half_extents
            bounds, silhouettes = bounds._replace(side=bounds.side * box.scale), silhouettes.scale_grid(box.scale)
    contacts = _locate_contacts(
        silhouettes, probability, half_extents, config.contact_tolerance_ratio * tolerance, config
    )
    nearby_contacts = ndimage.gaussian_filter(contacts, config.contact_sigma)
    vacancy = (1 - probability**config.network_exponent) * (1 - contacts) * (1 - nearby_contacts)
    # A structure that is thinner than a pixel can fall outside the hull, but it still has contacts.
    hull_occupancy = np.maximum(_compute_hull_occupancy(silhouettes, probability, tolerance, config), contacts)
    return ((1 - vacancy) * hull_occupancy).astype(np.float32), bounds


def _list_usable_views(silhouettes: Silhouettes, probability: np.ndarray, config: RefinementConfig) -> list[int]:
    """Return the indices of the views that have a contour, except where the network has overruled the mask."""
    centres = np.argwhere(probability > config.confident_probability) + (0.5 - _HALF_RESOLUTION)
    points, limit = Rays(centres, np.zeros_like(centres), 1), 2 * config.contradiction_distance
    indices = [index for index, contour in enumerate(silhouettes.contours) if len(contour)]
    # A voxel that is inside the hull contradicts no view.
    centres = centres[silhouettes.compute_hull_distance(points, limit)[:, 0] >= config.contradiction_distance]
    outside_points = Rays(centres, np.zeros_like(centres), 1)
    return [
        index
        for index in indices
        if np.count_nonzero(
            silhouettes.select_views([index]).compute_hull_distance(outside_points, limit)
            >= config.contradiction_distance
        )
        <= config.max_contradicted_fraction * len(points.origins)
    ]


def _compute_radius(probability: np.ndarray, config: RefinementConfig) -> float:
    """Return the radius of a sphere at the grid's centre that contains every voxel that may be occupied."""
    centres = np.argwhere(probability > config.min_probability) + (0.5 - _HALF_RESOLUTION)
    return float(np.sqrt((centres**2).sum(axis=1).max(initial=0))) + 2


def _symmetrise_grid(probability: np.ndarray, config: RefinementConfig) -> np.ndarray:
    """Average `probability` with its mirror images along x and z, where it is nearly symmetric already."""
    for axis in (0, 2):
        mirrored = np.flip(probability, axis)
        soft_iou = np.minimum(probability, mirrored).sum() / np.maximum(probability, mirrored).sum()
        weight = np.float32(np.interp(soft_iou, config.symmetry_iou_range, (0, 0.5)))
        probability = probability + weight * (mirrored - probability)
    return probability


def _fit_grid_to_box(probability: np.ndarray, box: BoxPosterior, config: RefinementConfig) -> np.ndarray:
    """Rescale `probability` to the longest side of `box`, and weight each layer by whether the box includes it."""
    offset = (_HALF_RESOLUTION - 0.5) * (1 - box.scale)
    logits = logit(probability.clip(1e-6, 1 - 1e-6))
    probability = expit(ndimage.affine_transform(logits, np.full(3, box.scale), offset, order=1, mode="nearest"))
    # The object touches each face of its box, so every layer that the box includes probably has an occupied voxel.
    for axis, inclusion in enumerate(box.compute_layer_probabilities()):
        gains = inclusion * np.minimum(1 / compute_profiles(probability)[axis].clip(1e-3), config.max_layer_gain)
        probability = probability * np.expand_dims(gains, tuple({0, 1, 2} - {axis}))
    return probability


def _locate_contacts(
    silhouettes: Silhouettes,
    probability: np.ndarray,
    half_extents: np.ndarray,
    tolerance: float,
    config: RefinementConfig,
) -> np.ndarray:
    """Return, for each voxel, the highest probability that a contour ray touches the object in it.

    A ray's contact point is distributed over its samples within `tolerance` of both the hull and the box of
    `half_extents`, in proportion to `probability`.
    """
    stride = 1 + sum(map(len, silhouettes.contours)) // _MAX_CONTACT_RAY_COUNT
    positions = [contour[::stride] for contour in silhouettes.contours]
    rays = silhouettes.cast_rays(positions, _compute_radius(probability, config), _CONTACT_STEP_LENGTH)
    distances = silhouettes.compute_hull_distance(rays, tolerance)
    ray_indices, sample_indices = np.nonzero(distances < 0.99 * tolerance)
    points = rays.compute_points(ray_indices, sample_indices)
    distances = np.maximum(distances[ray_indices, sample_indices], (np.abs(points) - half_extents).max(axis=1))
    voxels = np.floor(points).astype(np.intp) + _HALF_RESOLUTION
    # The clipped index of a sample outside the grid selects the padding, whose probability is 0.
    padded = np.pad(probability, 1)
    voxel_indices = np.ravel_multi_index(tuple(voxels.T + 1), padded.shape, mode="clip")
    weights = padded.ravel()[voxel_indices] * (2 - 2 * distances / tolerance).clip(0, 1)
    weights = weights / (np.bincount(ray_indices, weights)[ray_indices] + config.min_probability / 2)
    run_starts = np.flatnonzero(np.diff(ray_indices * padded.size + voxel_indices, prepend=-1))
    contacts = np.zeros(padded.size)
    np.maximum.at(contacts, voxel_indices[run_starts], np.add.reduceat(weights, run_starts))
    return contacts.reshape(padded.shape)[1:-1, 1:-1, 1:-1]


def _compute_hull_occupancy(
    silhouettes: Silhouettes, probability: np.ndarray, tolerance: float, config: RefinementConfig
) -> np.ndarray:
    """Return the probability that any part of each voxel is in the visual hull."""
    columns = np.argwhere(probability.max(axis=2) > config.min_probability)
    offsets = np.argwhere(np.ones((_SUBDIVISIONS + 1, _SUBDIVISIONS + 1)))
    lattice_size = _SUBDIVISIONS * GRID_RESOLUTION + 1
    # Adjacent columns of voxels share the rays on their common face.
    keys, ray_indices = np.unique((_SUBDIVISIONS * columns[:, None] + offsets) @ (lattice_size, 1), return_inverse=True)
    origins = np.column_stack([*np.divmod(keys, lattice_size), 0 * keys]) / _SUBDIVISIONS - _HALF_RESOLUTION
    rays = Rays(origins, np.broadcast_to((0, 0, 1 / _SUBDIVISIONS), origins.shape), lattice_size)
    distances = silhouettes.compute_hull_distance(rays, tolerance)[ray_indices].min(axis=1)
    min_distances = np.min(
        [distances[:, index::_SUBDIVISIONS][:, :GRID_RESOLUTION] for index in range(_SUBDIVISIONS + 1)], axis=0
    )
    occupancy = np.ones(probability.shape, np.float32)
    margin = tolerance - config.min_tolerance
    occupancy[*columns.T] = expit((margin - min_distances) / (config.carving_softness * config.min_tolerance))
    return occupancy
