"""Propagate part labels from some views of a scene to the others."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.parts import DEFAULT_CLASS, is_part
from scanmend.app.core.scan import Scan
from scanmend.app.multiview.change_detection import ViewPair
from scanmend.app.multiview.views import get_pose
from scanmend.inference.label_values import BACKGROUND, UNKNOWN_PART
from scanmend.inference.parts.features import find_nearest_valid_pixels

type Layer = tuple[np.ndarray, LayerMetadata]

_UNOBSERVED = -1
"""In a projected id image, a point that no labelled view measured."""


@dataclass(frozen=True)
class PropagationConfig:
    """Parameters of part propagation."""

    source_count: int = 3
    """Nearest labelled views that each view is labelled from."""
    max_depth_difference_footprints: float = 7
    """Two views measure the same surface within this depth difference, which allows for pose error."""
    majority_fraction: float = 0.75
    """A segment takes an id if this fraction of its observed points has it."""
    boundary_radius_px: int = 3
    """Within this distance of a projected boundary, the view's own segmentation decides."""
    max_hole_distance_px: int = 2
    """A pixel with no depth takes the id of a point within this distance."""


def propagate_parts(
    scans: Sequence[Scan],
    source_layers: Mapping[int, Layer],
    segment_scan: Callable[[Scan], np.ndarray],
    config: PropagationConfig | None = None,
) -> list[Layer | None]:
    """Return a layer for each of the posed `scans`, or None at the indices of `source_layers`.

    `segment_scan` returns H x W segment ids, over which a part extends to faces that no labelled view measured. Views
    are labelled nearest first, so that a part can be followed around the scene.

    A part that has moved is not propagated, and whatever has changed is `UNKNOWN_PART`. A layer's status is the highest
    that it may be given: "draft" if its view shows a change, and "approved" otherwise.
    """
    propagator = _PartPropagator(scans, config or PropagationConfig())
    for index, layer in source_layers.items():
        propagator.add_source(index, *layer)
    layers: list[Layer | None] = [None] * len(scans)
    while (target_index := propagator.find_next_view()) is not None:
        layers[target_index] = propagator.label_view(target_index, segment_scan(scans[target_index]), source_layers)
    return layers


class _PartPropagator:
    """The id images of a scene's labelled views, in one shared numbering."""

    def __init__(self, scans: Sequence[Scan], config: PropagationConfig) -> None:
        self._scans, self._config = scans, config
        self._id_images: dict[int, np.ndarray] = {}
        self._metadata = LayerMetadata("multi-view")

    def add_source(self, index: int, ids: np.ndarray, metadata: LayerMetadata) -> None:
        """Add a labelled view. Its parts take the ids of the same parts in earlier sources, one to one."""
        part_ids = ids * is_part(ids)
        projected_ids = self._project_ids(index, part_ids, self._id_images)[0]
        classes, attributes = dict(self._metadata.classes), dict(self._metadata.attributes)
        shared_ids, assigned_ids = ids.copy(), set[int]()
        for part_id in np.unique(part_ids[part_ids > 0]).tolist():
            class_name = metadata.classes.get(part_id, DEFAULT_CLASS)
            votes = np.bincount(projected_ids[(ids == part_id) & (projected_ids != _UNOBSERVED)], minlength=1)
            shared_id = int(votes.argmax())
            is_same_part = 2 * votes.max() > votes.sum() and self._metadata.classes.get(shared_id) == class_name
            if not is_same_part or shared_id in assigned_ids:
                shared_id = part_id if part_id not in classes else max(int(part_ids.max()), *classes) + 1
                classes[shared_id] = class_name
                if part_id in metadata.attributes:
                    attributes[shared_id] = metadata.attributes[part_id]
            assigned_ids.add(shared_id)
            shared_ids[ids == part_id] = shared_id
        self._id_images[index] = shared_ids
        self._metadata = replace(self._metadata, classes=classes, attributes=attributes)

    def find_next_view(self) -> int | None:
        """Return the index of the unlabelled view that is nearest to a labelled one, if any remains."""
        return min(
            (index for index in range(len(self._scans)) if index not in self._id_images),
            key=lambda index: min(self._estimate_view_angle(index, other) for other in self._id_images),
            default=None,
        )

    def label_view(self, index: int, segments: np.ndarray, preferred_indices: Collection[int]) -> Layer:
        """Label the view at `index`, given its H x W `segments`. The views at `preferred_indices` take precedence."""
        projected_ids, has_changed = self._project_ids(index, segments, preferred_indices)
        ids = self._id_images[index] = self._extend_over_segments(self._scans[index], projected_ids, segments)
        absent_ids = self._metadata.classes.keys() - np.flatnonzero(np.bincount(ids.ravel())).tolist()
        return ids, replace(self._metadata.remove_instances(absent_ids), status="draft" if has_changed else "approved")

    def _estimate_view_angle(self, index: int, other_index: int) -> float:
        """Return the camera baseline over the depth, which approximates the angle between two views in radians."""
        scan, other_scan = self._scans[index], self._scans[other_index]
        return float(np.linalg.norm(get_pose(scan)[:3, 3] - get_pose(other_scan)[:3, 3]) / scan.median_depth)

    def _project_ids(
        self, index: int, segments: np.ndarray, preferred_indices: Collection[int]
    ) -> tuple[np.ndarray, bool]:
        """Return the H x W ids that labelled views give the view at `index`, and whether a change left any unknown."""
        config, scan = self._config, self._scans[index]
        nearest = sorted(self._id_images, key=lambda other: self._estimate_view_angle(index, other))
        preferred = [other for other in nearest if other in preferred_indices][: config.source_count]
        pixel_indices = np.flatnonzero(scan.valid)
        points, segment_ids = scan.get_points_at(pixel_indices), segments.take(pixel_indices)
        point_ids, is_changed = np.full(len(points), _UNOBSERVED, np.int32), np.zeros(len(points), bool)
        has_moved_part = False
        for source_index in dict.fromkeys(preferred + nearest[: config.source_count]):
            source, source_ids = self._scans[source_index], self._id_images[source_index]
            pair = ViewPair(source, scan)
            part_pixels = np.flatnonzero(is_part(source_ids) & source.valid)
            part_comparison = pair.compare_with_target(source.get_points_at(part_pixels))
            moved_ids = pair.find_moved_instances(source_ids.take(part_pixels), part_comparison)
            comparison = pair.compare_with_source(points)
            candidate_ids = source_ids.take(comparison.pixel_indices)
            is_observed = np.abs(comparison.differences) < config.max_depth_difference_footprints * source.point_spacing
            is_stale = np.isin(segment_ids, pair.find_moved_instances(segment_ids, comparison))
            # A moved part's id goes neither to the surface that it uncovered nor to the part that replaced it.
            is_stale |= is_observed & np.isin(candidate_ids, moved_ids)
            # A propagated view cannot verify a change, because its own labels do not cover what changed.
            if source_index in preferred:
                is_changed |= is_stale
                has_moved_part |= len(moved_ids) > 0
            is_assigned = is_observed & ~is_stale & (point_ids == _UNOBSERVED)
            if source_index not in preferred:
                is_assigned &= ~is_changed
            point_ids[is_assigned] = candidate_ids[is_assigned]
        is_changed &= point_ids == _UNOBSERVED
        point_ids[is_changed] = UNKNOWN_PART
        ids = np.full(scan.shape, _UNOBSERVED, np.int32)
        ids.ravel()[pixel_indices] = point_ids
        return ids, has_moved_part or bool(is_changed.any())

    def _extend_over_segments(self, scan: Scan, projected_ids: np.ndarray, segments: np.ndarray) -> np.ndarray:
        """Give each segment's unobserved and boundary points its majority id. Return H x W uint16 ids."""
        config = self._config
        is_observed = projected_ids != _UNOBSERVED
        ids = projected_ids.clip(BACKGROUND).astype(np.uint16)
        kernel = np.ones((2 * config.boundary_radius_px + 1,) * 2, np.uint8)
        is_boundary = cv2.erode(np.where(is_observed, ids, UNKNOWN_PART), kernel) < cv2.dilate(ids, kernel)
        ids[is_boundary & (segments == 0) & np.isin(ids, ids[(segments > 0) & ~is_boundary])] = BACKGROUND
        for segment_id in np.unique(segments[segments > 0]):
            mask = segments == segment_id
            votes = np.bincount(projected_ids[mask & is_observed], minlength=1)
            if votes.max() > config.majority_fraction * votes.sum():
                ids[mask & (is_boundary | ~is_observed)] = votes.argmax()
            elif votes.any():  # The segment spans several parts.
                nearest_observed = find_nearest_valid_pixels((mask & is_observed).view(np.uint8))[0]
                ids[mask & ~is_observed] = ids.take(nearest_observed[mask & ~is_observed])
        nearest_valid, distances = find_nearest_valid_pixels(scan.depth)
        return np.asarray(ids.take(nearest_valid) * (distances <= config.max_hole_distance_px))
