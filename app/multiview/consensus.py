"""Artefact labels from the consistency of aligned scans.

A point is kept if other views measured it too. It is an artefact if views that could have measured it found no
matching position and normal, if it lies in their free space, or if it lies behind a surface that they agree on.
Otherwise it is unknown.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.scan import Scan
from scanmend.app.multiview import view_comparison
from scanmend.app.multiview.view_comparison import FAR_DEPTH
from scanmend.app.multiview.views import find_nearest_views, get_relative_pose
from scanmend.app.utils.parallel import parallel_map_strict
from scanmend.inference.label_values import ARTEFACT, KEEP, UNKNOWN


@dataclass(frozen=True)
class ConsensusConfig:
    """Parameters of `label_views`. Lengths are in pixel footprints or measured residuals, so they fit any sensor."""

    neighbour_count: int = 16
    """Views that each view is compared with. A constant keeps the time linear in the view count."""
    occluder_view_count: int = 5
    """Nearest views whose well-supported points are rendered into a view, to find points behind a surface."""
    sufficient_support: int = 3
    """Supporting views that outweigh any number of free-space violations."""
    tolerance_medians: float = 4.5
    """For Gaussian noise, 4.5 median absolute differences are three standard deviations."""
    max_noise_footprints: float = 30
    """A larger difference between two views is an occlusion, and is excluded from the noise estimate."""
    distance_tolerance_factor: float = 1.3
    """The tolerance for the distance between corresponding points, over that for depth."""
    min_distance_footprints: float = 4
    """Lower bound of the distance tolerance: two views never sample a surface at the same positions."""
    min_normal_tolerance: float = 0.7
    """As a difference of unit normals; about 40 degrees."""
    max_normal_gain: float = 10
    """Normals are unreliable at creases, so they multiply the position residual by at most this factor."""
    sufficient_residual: float = 0.45
    """The correspondence search stops below this normalised residual."""
    max_residual: float = 2.0
    """The normalised residual of a point with no correspondence."""
    boundary_weight: float = 1.0
    """Residuals grow by this factor times the fraction of missing neighbours, as errors concentrate at boundaries."""
    matched_residual: float = 0.8
    """Between this normalised residual and 1, a point is an artefact if it violates visibility, else unknown."""
    matched_violation_excess: int = 4
    """A matched point is an artefact only if its violations exceed its support by this many views."""
    matched_erosion_factor: int = 3
    """A matched point is behind a surface only if that surface survives this many times the usual erosion."""
    min_incidence_cosine: float = 0.25
    """A view cannot measure a surface at a more grazing angle (75 degrees)."""
    min_empty_observations: int = 3
    """Views with no depth on a point's ray that refute it. Fewer may be specular dropouts or projector shadows."""
    max_fragment_pixels: int = 400
    """Empty observations refute only regions up to this size. A larger one may be out of the other views' range."""
    occlusion_tolerances: float = 3
    """Noise and misalignment put no point this many tolerances behind a surface."""
    max_artefact_fraction: float = 0.5
    """A view with more artefacts among its classified points has a wrong pose, or shows another arrangement."""


@dataclass(frozen=True)
class _Tolerances:
    """Maximum differences between two measurements of one surface, at the scene's median depth."""

    depth: float
    """In metres, along a ray."""
    distance: float
    """In metres, between corresponding points."""
    normal: float
    """Between unit normals."""


def label_views(scans: Sequence[Scan], config: ConsensusConfig | None = None) -> Iterator[np.ndarray]:
    """Yield an H x W uint8 layer of `KEEP`, `ARTEFACT` and `UNKNOWN` for each of `scans`, which all need poses.

    All points of a view that is inconsistent with the others are `UNKNOWN`.
    """
    yield from parallel_map_strict(_Consensus(scans, config or ConsensusConfig()).label_view, range(len(scans)))


class _Consensus:
    """The views of one scene, with their tolerances and per-point support counts."""

    def __init__(self, scans: Sequence[Scan], config: ConsensusConfig) -> None:
        self._scans, self._config = scans, config
        self._views = list(parallel_map_strict(view_comparison.create_pinhole_view, scans))
        self._neighbours = find_nearest_views(scans, config.neighbour_count)
        self._median_depth = float(np.median([scan.median_depth for scan in scans]))
        self._tolerances = self._estimate_tolerances()
        self._support_counts, self._confirmed = zip(
            *parallel_map_strict(self._count_support, range(len(scans))), strict=True
        )

    def label_view(self, index: int) -> np.ndarray:
        """Classify every point of the view at `index`, as an H x W uint8 layer."""
        config, support_counts = self._config, self._support_counts[index]
        depth_scales = self._compute_depth_scales(index)
        depth_tolerances = self._tolerances[index].depth * depth_scales
        distance_tolerances = self._tolerances[index].distance * depth_scales
        residuals = self._compute_residuals(index, distance_tolerances)
        is_matched = residuals <= config.matched_residual
        occlusion_margins = config.occlusion_tolerances * depth_tolerances
        is_behind = self._find_points_behind_surface(index, occlusion_margins, is_matched)

        point_labels = np.full(len(residuals), KEEP, np.uint8)
        candidates = np.flatnonzero(is_behind | ~is_matched | (support_counts < config.sufficient_support))
        is_observable = self._find_observable_points(index, candidates, distance_tolerances)
        # Ghosts in several views can match each other, so a match raises the evidence required but does not exempt.
        violation_margins = np.where(is_matched, occlusion_margins, depth_tolerances)
        violation_excess = self._count_violations(index, candidates, violation_margins) - support_counts[candidates]
        min_excess = np.where(is_matched[candidates], config.matched_violation_excess, 1)
        rules: list[tuple[Any, int]] = [
            (is_behind[candidates], ARTEFACT),
            ((residuals[candidates] > 1) & is_observable, ARTEFACT),
            ((violation_excess >= min_excess) & (support_counts[candidates] < config.sufficient_support), ARTEFACT),
            ((violation_excess < 0) & is_matched[candidates], KEEP),
        ]
        point_labels[candidates] = np.select([rule[0] for rule in rules], [rule[1] for rule in rules], UNKNOWN)
        classified_count = np.count_nonzero(point_labels != UNKNOWN)
        if np.count_nonzero(point_labels == ARTEFACT) > config.max_artefact_fraction * classified_count:
            point_labels[:] = UNKNOWN
        layer = np.zeros(self._scans[index].shape, np.uint8)
        layer[self._scans[index].valid] = point_labels
        return layer

    def _get_transform(self, source_index: int, target_index: int) -> np.ndarray:
        return get_relative_pose(self._scans[source_index], self._scans[target_index]).astype(np.float32)

    def _iterate_targets(
        self, index: int, max_count: int | None = None
    ) -> Iterator[tuple[np.ndarray, view_comparison.PinholeView]]:
        """Yield the transform to each neighbour of the view at `index`, with that neighbour, nearest first."""
        for neighbour in self._neighbours[index][:max_count]:
            yield self._get_transform(index, neighbour), self._views[neighbour]

    def _compute_depth_scales(self, index: int) -> np.ndarray:
        """Return each point's tolerance factor. Triangulation noise grows with the square of the depth."""
        return np.maximum(self._views[index].points[:, 2] / np.float32(self._median_depth), 1) ** 2

    def _estimate_tolerances(self) -> list[_Tolerances]:
        """Derive each view's tolerances from its differences to its neighbours, which include noise and pose error."""
        config = self._config
        footprint = self._median_depth / float(np.median([min(view.intrinsics[:2]) for view in self._views]))
        pair_medians = []
        for index, view in enumerate(self._views):
            sample = np.arange(0, len(view.points), len(view.points) // 3000 | 1)
            pairs = (
                view_comparison.measure_differences(view, sample, *pair) for pair in self._iterate_targets(index, 3)
            )
            inliers = (pair[pair[:, 0] < config.max_noise_footprints * footprint] for pair in pairs)
            pair_medians.append([np.median(pair, axis=0) for pair in inliers if len(pair) >= 20])
        if not any(pair_medians):
            raise ScanmendError(
                f"The {len(self._views)} scans do not overlap. Check that their poses are camera-to-world, and check "
                "the depth unit."
            )
        scene_median = np.median([median for medians in pair_medians for median in medians], axis=0)
        tolerances = []
        for medians in pair_medians:
            # The minimum exceeds the scene's median only for a view that is itself noisy or misaligned.
            depth_median, normal_median = np.maximum(scene_median, np.min(medians or [scene_median], axis=0)).tolist()
            depth = max(config.tolerance_medians * depth_median, footprint)
            distance = max(config.distance_tolerance_factor * depth, config.min_distance_footprints * footprint)
            normal = max(config.tolerance_medians * normal_median, config.min_normal_tolerance)
            tolerances.append(_Tolerances(depth, distance, normal))
        return tolerances

    def _count_support(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each point's count of supporting views, and an image of the pixels that two views support."""
        view = self._views[index]
        counts = np.zeros(len(view.points), np.uint8)
        depth_tolerances = self._tolerances[index].depth * self._compute_depth_scales(index)
        for pair in self._iterate_targets(index):
            view_comparison.count_support(view, *pair, depth_tolerances, counts, self._config.sufficient_support)
        confirmed = np.zeros(view.depth.shape, np.uint8)
        confirmed.ravel()[view.pixel_indices] = counts >= min(2, len(self._views) - 1)
        return counts, confirmed

    def _compute_residuals(self, index: int, distance_tolerances: np.ndarray) -> np.ndarray:
        """Return each point's smoothed residual to its best correspondence in any neighbour; 1 is the tolerance."""
        config, view, valid = self._config, self._views[index], self._scans[index].valid
        residuals = np.full(len(view.points), config.max_residual, np.float32)
        pending = np.arange(len(residuals))
        limits = self._tolerances[index].normal, float(config.max_normal_gain), config.sufficient_residual
        for pair in self._iterate_targets(index):
            view_comparison.match_surface(view, pending, *pair, distance_tolerances, *limits, residuals)
            pending = pending[residuals[pending] >= config.sufficient_residual]
        image, weights = np.zeros(valid.shape, np.float32), valid.astype(np.float32)
        image[valid] = residuals
        smoothed = cv2.blur(image, (3, 3))[valid] / cv2.blur(weights, (3, 3))[valid]
        missing_fractions = 1 - cv2.blur(weights, (5, 5))[valid]
        # The minimum keeps a well-matched point from inheriting the residual of an adjacent ghost.
        return np.minimum(smoothed, 2 * residuals) * (1 + config.boundary_weight * missing_fractions)

    def _find_observable_points(self, index: int, indices: np.ndarray, distance_tolerances: np.ndarray) -> np.ndarray:
        """Return, for the points at `indices`, whether other views would have measured a real surface there."""
        config, view = self._config, self._views[index]
        counts = np.zeros((len(view.points), 2), np.uint8)
        margins = config.occlusion_tolerances * distance_tolerances
        for pair in self._iterate_targets(index):
            view_comparison.count_observations(view, indices, *pair, margins, config.min_incidence_cosine, counts)
        measured_counts, empty_counts = counts[indices].T
        is_unmeasured = (measured_counts == 0) & (self._support_counts[index][indices] == 0)
        mask = np.zeros(view.depth.shape, np.uint8)
        mask.ravel()[view.pixel_indices[indices[is_unmeasured]]] = 1
        _, components, statistics, _ = cv2.connectedComponentsWithStats(mask)
        areas = statistics[components.take(view.pixel_indices[indices]), cv2.CC_STAT_AREA]
        is_fragment = ~is_unmeasured | (areas <= config.max_fragment_pixels)
        return np.asarray((measured_counts > 0) | (is_fragment & (empty_counts >= config.min_empty_observations)))

    def _count_violations(self, index: int, indices: np.ndarray, depth_tolerances: np.ndarray) -> np.ndarray:
        """Return, for the points at `indices`, the number of views in whose free space they lie."""
        view = self._views[index]
        counts = np.zeros(len(view.points), np.uint8)
        for neighbour, pair in zip(self._neighbours[index], self._iterate_targets(index), strict=True):
            view_comparison.count_free_space_violations(
                view, indices, *pair, self._confirmed[neighbour], depth_tolerances, counts
            )
        return counts[indices].astype(np.int16)

    def _find_points_behind_surface(self, index: int, margins: np.ndarray, is_matched: np.ndarray) -> np.ndarray:
        """Return whether each point is over `margins` metres behind a surface that other views agree on."""
        config, view = self._config, self._views[index]
        z_buffer = np.full(view.depth.shape, FAR_DEPTH)
        min_support = min(config.sufficient_support, len(self._views) - 1)
        for neighbour in self._neighbours[index][: config.occluder_view_count]:
            supported = np.flatnonzero(self._support_counts[neighbour] >= min_support)
            transform = self._get_transform(neighbour, index)
            view_comparison.render_depth(self._views[neighbour], supported, transform, view, z_buffer)
        tolerance_px = self._tolerances[index].depth * view.intrinsics[0] / self._median_depth
        kernel_size = 2 * int(np.ceil(tolerance_px / 2)) + 3

        def is_behind(surface_depth: np.ndarray, erosion_size: int) -> np.ndarray:
            # Dilating depth erodes the occluder, whose boundary a small misalignment moves over the background.
            eroded = cv2.dilate(surface_depth, np.ones((erosion_size, erosion_size), np.uint8))
            return np.asarray(view.points[:, 2] - eroded.take(view.pixel_indices) > margins)

        # A mirror is measured only sparsely, so its holes are filled for the points that no view supports.
        filled = cv2.morphologyEx(z_buffer, cv2.MORPH_OPEN, np.ones((4 * kernel_size - 11,) * 2, np.uint8))
        is_unsupported = self._support_counts[index] == 0
        return np.where(
            is_matched,
            is_behind(z_buffer, config.matched_erosion_factor * kernel_size),
            is_behind(z_buffer, kernel_size) | (is_behind(filled, kernel_size) & is_unsupported),
        )
