"""Refine automatic masks with SAM, for backgrounds that are too cluttered for colour segmentation."""

from dataclasses import dataclass

import cv2
import numpy as np

from scanmend.app.core.image_set import ImageSet
from scanmend.app.editing.sam_predictor import SamPredictor, compute_soft_iou
from scanmend.app.utils.progress import ProgressCallback, ignore_progress
from scanmend.inference.sam.model import Sam
from scanmend.inference.sam.prompt import Prompt


@dataclass(frozen=True, kw_only=True)
class MaskRefinementConfig:
    """Parameters of the refinement of automatic masks."""

    click_count: int = 4
    suppression_radius_factor: float = 2.5
    """Minimum distance from a click to later ones, as a multiple of its distance to the contour."""
    min_iou: float = 0.7
    """A candidate with a lower IoU with the automatic mask belongs to another object."""
    iou_tolerance: float = 0.12
    """Candidates within this of the best IoU are ranked by score times area."""


_DEFAULT_CONFIG = MaskRefinementConfig()


def refine_masks_with_sam(
    images: ImageSet,
    sam: Sam,
    progress_callback: ProgressCallback = ignore_progress,
    *,
    config: MaskRefinementConfig = _DEFAULT_CONFIG,
) -> ImageSet:
    """Return `images` with each non-empty mask replaced by SAM's mask of the same object, if one matches it."""
    masks = {}
    for index in progress_callback(images.active_indices, len(images.active_indices)):
        if (mask := images.get_mask(index)).any():
            masks[index] = _refine_mask(SamPredictor(sam, images.photos[index].pixels[..., :3]), mask, config)
    return images.replace_masks(masks)


def _refine_mask(predictor: SamPredictor, mask: np.ndarray, config: MaskRefinementConfig) -> np.ndarray:
    """Return SAM's match for an H x W uint8 `mask`. Colour segmentation misses thin regions, so area is favoured."""
    contour_distance = cv2.distanceTransform((mask > 127).view(np.uint8), cv2.DIST_L2, 3)
    clicks: list[tuple[float, float]] = []
    while len(clicks) < config.click_count and (peak := cv2.minMaxLoc(contour_distance))[1] > 0:
        clicks.append((peak[3][0], peak[3][1]))
        cv2.circle(contour_distance, peak[3], round(config.suppression_radius_factor * peak[1]), 0, cv2.FILLED)
    coarse_mask = predictor.downsample_mask(mask > 127)
    candidates = [
        *predictor.predict_candidates(Prompt(tuple(clicks[:1]))),
        *predictor.predict_candidates(Prompt(tuple(clicks))),
    ]
    ious = [compute_soft_iou(coarse_mask, candidate.logits > 0) for candidate in candidates]
    min_iou = max(config.min_iou, max(ious) - config.iou_tolerance)
    matches = [candidate for candidate, iou in zip(candidates, ious, strict=True) if iou > min_iou]
    if not matches:
        return mask
    best = max(matches, key=lambda candidate: candidate.score * np.count_nonzero(candidate.logits > 0))
    return best.to_mask(mask.shape) * np.uint8(255)
