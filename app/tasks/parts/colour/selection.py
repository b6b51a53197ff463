"""Select among the part model's masks and SAM's by non-maximum suppression."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from scanmend.app.tasks.parts.colour.config import ColourConfig
from scanmend.app.tasks.parts.colour.geometry import GRID_SHAPE, Geometry, compute_boundary_fraction
from scanmend.app.tasks.parts.colour.prompting import GridMask, GridPrompter, find_innermost_pixel

_DUPLICATE_IOU = 0.85
_MIN_REFINEMENT_IOU = 0.7
_MAX_SINGLE_PART_FRACTION = 0.9
"""A proposal with more of its area in one part could only remove something from it."""


class Hypothesis(NamedTuple):
    """A possible instance: a part, SAM's version of a part, or a proposal from SAM alone."""

    priority: float
    pixels: np.ndarray
    """A mask on the comparison grid."""
    sam_mask: GridMask | None
    part_id: int
    """0 for a proposal."""


class InstanceSelector:
    """Verifies each part with a box prompt, and clicks on the doubtful ones for proposals that compete with them."""

    def __init__(self, geometry: Geometry, prompter: GridPrompter, config: ColourConfig) -> None:
        self._geometry, self._prompter, self._config = geometry, prompter, config
        self._is_protected = geometry.confidences >= config.min_confidence
        """By part id: whether the part is confident or sharp, or SAM has reproduced it."""
        self._is_protected[1:] |= geometry.sharpnesses[1:] >= config.min_protected_sharpness
        self._box_matches: list[tuple[np.ndarray, GridMask | None]] = []

    def select_instances(self) -> list[Hypothesis]:
        """Return hypotheses that barely overlap, by descending priority."""
        geometry, config = self._geometry, self._config
        part_ids = (np.flatnonzero(geometry.grid_areas[1:]) + 1).tolist()
        hypotheses = [self._verify_part(part_id) for part_id in part_ids]
        for part_id in part_ids:
            if geometry.confidences[part_id] < config.min_confidence:
                hypotheses += self._propose_masks(geometry.grid_ids == part_id)
        selected = self._suppress_overlaps(hypotheses)
        unexplained = (geometry.grid_ids > 0) & ~self._is_protected[geometry.grid_ids]
        while not self._prompter.is_exhausted:
            for hypothesis in selected:
                if not hypothesis.part_id:
                    unexplained &= ~hypothesis.pixels
            position, clearance = find_innermost_pixel(unexplained)
            if clearance < config.min_prompt_clearance:
                break
            if proposals := self._propose_masks(unexplained):
                hypotheses += proposals
                selected = self._suppress_overlaps(hypotheses)
            cv2.circle(unexplained.view(np.uint8), position, round(2 * clearance) + 1, (0,), -1)
        return selected

    def _verify_part(self, part_id: int) -> Hypothesis:
        """Return the hypothesis that the part `part_id` is an instance, with SAM's mask of it if that is good."""
        geometry, config = self._geometry, self._config
        confidence, pixels = float(geometry.confidences[part_id]), geometry.grid_ids == part_id
        priority = confidence + (confidence >= config.min_confidence)  # above that of any proposal
        is_final = confidence >= config.min_confidence and geometry.sharpnesses[part_id] >= config.min_final_sharpness
        if is_final or geometry.grid_areas[part_id] < config.min_area or self._prompter.is_exhausted:
            return Hypothesis(priority, pixels, None, part_id)
        mask, iou = self._prompter.match_region(pixels)
        assert mask
        self._is_protected[part_id] |= iou >= np.interp(geometry.sharpnesses[part_id], (0, 1), config.confirming_ious)
        priority += config.sam_weight * (iou * mask.quality - confidence)
        is_exact = geometry.sharpnesses[part_id] >= config.min_exact_sharpness
        if is_exact or iou < config.min_match_iou or mask.quality < config.min_quality:
            return Hypothesis(priority, pixels, None, part_id)
        return Hypothesis(priority, mask.pixels, mask, part_id)

    def _propose_masks(self, region: np.ndarray) -> list[Hypothesis]:
        """Click on `region`, and refine each plausible mask by prompting with its box."""
        geometry, config, proposals = self._geometry, self._config, []
        for mask in self._prompter.click_region(region):
            score, stability = mask.candidate.score, mask.candidate.stability
            if (
                score < config.min_click_score
                or stability < config.min_click_stability
                or not self._is_admissible(mask)
            ):
                continue
            priority, box_mask = mask.quality, self._refine_mask(mask)
            if box_mask and box_mask.quality > mask.quality:
                # SAM scores almost any box highly, even one around a pile, so a merge across jumps needs a good click.
                is_member = geometry.count_overlaps(box_mask.pixels) > config.min_member_fraction * geometry.grid_areas
                member_ids = geometry.grid_filled_ids * is_member[geometry.grid_filled_ids]
                click_weight = max(
                    compute_boundary_fraction(member_ids, geometry.grid_is_jump), config.min_click_weight
                )
                priority, mask = box_mask.quality + click_weight * (mask.quality - box_mask.quality), box_mask
            if priority > config.min_quality:
                proposals.append(Hypothesis(priority, mask.pixels, mask, 0))
        return proposals

    def _refine_mask(self, mask: GridMask) -> GridMask | None:
        """Return SAM's mask for the box of `mask`, if it is admissible and shows the same object."""
        for pixels, box_mask in self._box_matches:
            if self._geometry.compute_iou(pixels, mask.pixels) > _DUPLICATE_IOU:
                return box_mask
        box_mask, iou = self._prompter.match_region(mask.pixels)
        if box_mask and (iou < _MIN_REFINEMENT_IOU or not self._is_admissible(box_mask)):
            box_mask = None
        self._box_matches.append((mask.pixels, box_mask))
        return box_mask

    def _is_admissible(self, mask: GridMask) -> bool:
        """Return whether `mask` lies mostly on parts, and is not mostly cut out of protected ones."""
        geometry, config = self._geometry, self._config
        overlaps = geometry.count_overlaps(mask.pixels)
        area = overlaps.sum()
        if area < config.min_area or overlaps[1:].sum() <= config.min_foreground_fraction * area:
            return False
        is_cut = (overlaps < config.min_member_fraction * geometry.grid_areas) | (
            overlaps >= _MAX_SINGLE_PART_FRACTION * area
        )
        is_cut &= self._is_protected
        return bool(2 * overlaps[is_cut].sum() < area)

    def _suppress_overlaps(self, hypotheses: list[Hypothesis]) -> list[Hypothesis]:
        """Select greedily by priority.

        The foreground test is repeated on the pixels that are still free, which rejects a bin around its parts.
        """
        config, selected = self._config, []
        is_free = np.ones(GRID_SHAPE, bool)

        def compute_rank(hypothesis: Hypothesis) -> float:
            return hypothesis.priority + config.area_weight * math.log2(np.count_nonzero(hypothesis.pixels))

        for hypothesis in sorted(hypotheses, key=compute_rank, reverse=True):
            free_pixels = hypothesis.pixels & is_free
            if np.count_nonzero(free_pixels) > (1 - config.max_overlap_fraction) * np.count_nonzero(hypothesis.pixels):
                overlaps = self._geometry.count_overlaps(free_pixels)
                if overlaps[1:].sum() > config.min_foreground_fraction * overlaps.sum():
                    selected.append(hypothesis)
                    is_free &= ~free_pixels
        return selected
