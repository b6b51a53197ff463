"""Combine the boundaries of the selected masks of SAM with those of their parts, at the scan's resolution."""

import cv2
import numpy as np

from scanmend.app.core.prediction import InstancePrediction
from scanmend.app.tasks.parts.colour.config import ColourConfig
from scanmend.app.tasks.parts.colour.geometry import GRID_SHAPE, Geometry, compute_distances, dilate_mask, find_edges
from scanmend.app.tasks.parts.colour.selection import Hypothesis

_WINDOW_MARGIN = 3
"""In pixels of the comparison grid."""


def fuse_boundaries(geometry: Geometry, hypotheses: list[Hypothesis], config: ColourConfig) -> InstancePrediction:
    """Rasterise `hypotheses`, and add the parts that they leave mostly uncovered.

    A pixel goes to the instance with the highest positive sum of SAM's logit and a vote by the instance's member parts.
    Colour and depth are registered only to a few pixels, so the vote prevails where the parts end at a depth edge.
    """
    owners, uncovered_fractions = _assign_parts(geometry, hypotheses, config)
    owner_ids = owners[geometry.part_ids]
    is_boundary = find_edges(owner_ids.ravel()[geometry.nearest_valid_pixels])
    edge_distances = compute_distances(is_boundary & geometry.is_edge)
    follows_edge = edge_distances <= compute_distances(is_boundary & ~geometry.is_edge) + 1
    # A region that the part model missed is not evidence against SAM, unless it is a misregistered rim.
    max_offset = config.registration_error * max(owner_ids.shape) / max(GRID_SHAPE)
    follows_edge &= (owner_ids > 0) | (edge_distances < max_offset)
    has_vote = geometry.valid & ((geometry.part_ids == 0) | (owner_ids > 0))
    instance_ids, best_logits = np.zeros(owner_ids.shape, np.uint16), np.zeros(owner_ids.shape, np.float32)
    scores, classes = {}, {}
    for instance_id, hypothesis in enumerate(hypotheses, 1):
        is_member = owners == instance_id
        window = _compute_window(hypothesis.pixels | is_member[geometry.grid_ids], owner_ids.shape)
        is_owned = owner_ids[window] == instance_id
        if hypothesis.sam_mask is None:
            is_confident = geometry.confidences[hypothesis.part_id] >= config.min_confidence
            logits = np.where(follows_edge[window] | is_confident, np.float32(config.edge_logit), 1) * is_owned
        else:
            logits = _upsample_window(hypothesis.sam_mask.candidate.logits, window, owner_ids.shape)
            if is_member.any():
                part_score = np.average(
                    (geometry.scores * geometry.sharpnesses)[is_member], weights=geometry.grid_areas[is_member]
                )
                smooth_logit = np.float32(config.smooth_logit * part_score * (1 - hypothesis.sam_mask.quality))
                votes = np.where(follows_edge[window], np.float32(config.edge_logit), smooth_logit) * has_vote[window]
                logits += np.where(is_owned, votes, -votes)
        instance_ids[window][logits > best_logits[window]] = instance_id
        np.maximum(best_logits[window], logits, out=best_logits[window])
        main_id = hypothesis.part_id or 1 + int(geometry.count_overlaps(hypothesis.pixels)[1:].argmax())
        scores[instance_id] = float(geometry.scores[main_id]) if hypothesis.part_id else hypothesis.priority
        classes[instance_id] = geometry.classes[main_id]
    remainder_ids = np.zeros_like(owners)
    for part_id in np.flatnonzero((owners == 0) & (uncovered_fractions > config.min_remainder_fraction)).tolist():
        remainder_ids[part_id] = instance_id = len(scores) + 1
        scores[instance_id] = float(geometry.scores[part_id] * uncovered_fractions[part_id])
        classes[instance_id] = geometry.classes[part_id]
    instance_ids = np.where(instance_ids > 0, instance_ids, remainder_ids[geometry.part_ids])
    return InstancePrediction.from_instance_ids(instance_ids, geometry.threshold, classes, scores)


def _assign_parts(geometry: Geometry, hypotheses: list[Hypothesis], config: ColourConfig) -> tuple[np.ndarray, ...]:
    """Return, by part id, the 1-based index of its hypothesis or 0, and the fraction that no hypothesis covers."""
    owners = np.zeros(len(geometry.scores), np.uint16)
    is_free = np.ones(GRID_SHAPE, bool)
    for instance_id, hypothesis in enumerate(hypotheses, 1):
        overlaps = geometry.count_overlaps(hypothesis.pixels & is_free)
        owners[overlaps > config.min_member_fraction * geometry.grid_areas] = instance_id
        owners[hypothesis.part_id] = instance_id
        is_free &= ~hypothesis.pixels
    uncovered_fractions = 1 - geometry.count_overlaps(~is_free) / geometry.grid_areas.clip(1)
    owners[0] = uncovered_fractions[0] = 0
    return owners, uncovered_fractions


def _compute_window(grid_mask: np.ndarray, shape: tuple[int, ...]) -> tuple[slice, slice]:
    """Return the rows and columns of an image of `shape` that contain `grid_mask`, with a margin."""
    x, y, width, height = cv2.boundingRect(dilate_mask(grid_mask, _WINDOW_MARGIN).view(np.uint8))
    corners = np.array([(y, x), (y + height, x + width)]) * shape / GRID_SHAPE
    (top, left), (bottom, right) = np.floor(corners[0]).astype(int), np.ceil(corners[1]).astype(int)
    return np.s_[top:bottom, left:right]


def _upsample_window(logits: np.ndarray, window: tuple[slice, slice], shape: tuple[int, ...]) -> np.ndarray:
    """Return the `window` of `logits` resized to `shape`."""
    (rows, columns), (scale_y, scale_x) = window, np.divide(logits.shape, shape)
    transform = [[scale_x, 0, (columns.start + 0.5) * scale_x - 0.5], [0, scale_y, (rows.start + 0.5) * scale_y - 0.5]]
    size, flags = (columns.stop - columns.start, rows.stop - rows.start), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(logits, np.array(transform), size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
