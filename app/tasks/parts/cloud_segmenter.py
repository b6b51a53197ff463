"""Click segmentation in a point cloud, from the part model's candidates or else from geometry."""

import numpy as np

from scanmend.app.core.parts import is_part
from scanmend.app.editing.regions import RegionSelector

_MIN_BOX_IOU = 0.15
"""The overlap with a box's points below which a candidate is not the part that the box surrounds."""


def segment_at_point(regions: RegionSelector, candidate_ids: np.ndarray | None, seed: int) -> np.ndarray:
    """Return the indices of the part at the point `seed`: its candidate in the N `candidate_ids`, or its segment."""
    if candidate_ids is not None and is_part(candidate_ids[seed]):
        return np.flatnonzero(candidate_ids == candidate_ids[seed])
    return regions.select_convex_segment(seed)


def segment_in_box(
    regions: RegionSelector, candidate_ids: np.ndarray | None, box_indices: np.ndarray, centre: int | None
) -> np.ndarray:
    """Return the indices of the part among the points `box_indices`, which include occluded ones.

    It is the candidate that overlaps them most, or else the segment of the point `centre` within them.
    """
    if candidate_ids is not None and is_part(box_ids := candidate_ids[box_indices]).any():
        candidate_id = np.bincount(box_ids[is_part(box_ids)]).argmax()
        candidate = np.flatnonzero(candidate_ids == candidate_id)
        overlap_count = np.count_nonzero(box_ids == candidate_id)
        if overlap_count >= _MIN_BOX_IOU * (len(candidate) + len(box_indices) - overlap_count):
            return candidate
    return box_indices[:0] if centre is None else np.intersect1d(regions.select_convex_segment(centre), box_indices)
