"""The parameters of `parts-colour`."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ColourConfig:
    """Lengths and areas are in pixels of the comparison grid. `Geometry` defines sharpness and confidence."""

    max_prompt_count: int = 75
    min_prompt_clearance: float = 1.9
    """A region is clicked only if it has a pixel this far from its boundary."""
    min_area: int = 30

    jump_slope: float = 6
    """A depth step of this many pixel footprints is a jump."""
    crease_slope: float = 1.5
    """A change of the surface's slope by this much, measured over `crease_distance`, is a crease."""
    crease_distance: float = 1.5
    blur_penalty: float = 0.2
    """The fraction of its score that a part's confidence lacks at a sharpness of 0."""

    min_confidence: float = 0.82
    """A part with this confidence is never split, merged or replaced."""
    min_final_sharpness: float = 0.75
    """A confident part with this sharpness keeps its boundary too."""
    min_exact_sharpness: float = 0.9
    """A part with this sharpness is not split and keeps its boundary, whatever its score."""
    min_protected_sharpness: float = 0.7
    """A part with this sharpness is cut only along depth jumps, as the scanner would have resolved a true boundary."""
    confirming_ious: tuple[float, float] = (0.9, 0.65)
    """The IoU with which SAM must reproduce a part to protect it likewise, at a sharpness of 0 and of 1."""
    min_match_iou: float = 0.5
    """Below this IoU, SAM's mask does not adjust a part's boundary."""
    min_split_jump_fraction: float = 0.35
    min_split_quality: float = 0.75
    min_split_fraction: float = 0.3
    """The fraction of a part that each side of a split must have."""

    min_click_score: float = 0.1
    min_click_stability: float = 0.6
    min_quality: float = 0.6
    min_foreground_fraction: float = 0.5
    """The fraction of a mask that must be on parts. Other masks are floors, walls and shadows."""
    min_member_fraction: float = 0.6
    """A part is a member of a mask that covers this fraction of it."""
    sam_weight: float = 0.3
    """The weight of SAM's agreement in a part's priority. The rest is the part's confidence."""
    min_click_weight: float = 0.1
    """The weight of the click's quality, against that of the box, for a proposal that spans no depth jump."""
    area_weight: float = 0.04
    """The priority that a hypothesis gains by doubling its area, so that a whole wins a tie against its details."""
    max_overlap_fraction: float = 0.3
    """A hypothesis is suppressed if better ones cover this fraction of it."""

    edge_logit: float = 20
    """The weight of a part's boundary, in SAM's logits, where it lies on a depth edge."""
    smooth_logit: float = 15
    """That weight elsewhere, before it is multiplied by the part's score and sharpness, and 1 minus SAM's quality."""
    registration_error: float = 2
    """The distance by which the image may be offset from the depth."""
    min_remainder_fraction: float = 0.5
    """A part that is a member of no mask is retained if more than this fraction of it is uncovered."""
