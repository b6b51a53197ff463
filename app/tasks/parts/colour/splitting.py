"""Split the parts in which both the image and the depth show two objects."""

import numpy as np

from scanmend.app.tasks.parts.colour.config import ColourConfig
from scanmend.app.tasks.parts.colour.geometry import SLIVER_RADIUS, Geometry, compute_boundary_fraction, dilate_mask
from scanmend.app.tasks.parts.colour.prompting import GridMask, GridPrompter

_CLICK_COUNT = 2
_MIN_INSIDE_FRACTION = 0.8


def split_merged_parts(geometry: Geometry, prompter: GridPrompter, config: ColourConfig) -> None:
    """Split each doubtful part of `geometry` along a good mask of SAM, if their boundary lies on depth jumps.

    A label or a cap is a good mask too, but the surface continues across its boundary.
    """
    is_doubtful = (geometry.confidences < config.min_confidence) & (geometry.sharpnesses < config.min_exact_sharpness)
    for part_id in (np.flatnonzero(is_doubtful[1:]) + 1).tolist():
        inner_jumps = geometry.grid_is_jump & ~dilate_mask(geometry.grid_filled_ids != part_id, SLIVER_RADIUS + 1)
        if np.count_nonzero(inner_jumps) <= np.sqrt(geometry.grid_areas[part_id]):
            continue
        region = (geometry.grid_ids == part_id) & ~dilate_mask(inner_jumps, 1)
        for _ in range(_CLICK_COUNT):
            masks = prompter.click_region(region)
            splits = (_verify_split(geometry, prompter, part_id, mask, config) for mask in masks)
            if (sides := next((sides for sides in splits if sides is not None), None)) is not None:
                geometry.split_part(part_id, sides)
                break
            for mask in masks[:1]:
                region &= ~mask.pixels


def _verify_split(
    geometry: Geometry, prompter: GridPrompter, part_id: int, mask: GridMask, config: ColourConfig
) -> np.ndarray | None:
    """Return the sides into which `mask` divides the part `part_id`, or None if the evidence is lacking."""
    overlaps = geometry.count_overlaps(mask.pixels)
    fraction = overlaps[part_id] / geometry.grid_areas[part_id]
    if (
        mask.quality < config.min_quality
        or overlaps[part_id] < _MIN_INSIDE_FRACTION * overlaps.sum()
        or min(fraction, 1 - fraction) < config.min_split_fraction
    ):
        return None
    sides = geometry.divide_part(part_id, mask.pixels)
    if compute_boundary_fraction(sides, geometry.grid_is_jump) < config.min_split_jump_fraction:
        return None
    box_mask, iou = prompter.match_region(mask.pixels)
    return sides if box_mask and max(mask.quality, iou * box_mask.quality) > config.min_split_quality else None
