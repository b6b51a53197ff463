"""Prompt SAM with regions of the comparison grid."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from scanmend.app.editing.sam_predictor import MaskCandidate, SamPredictor
from scanmend.app.tasks.parts.colour.config import ColourConfig
from scanmend.app.tasks.parts.colour.geometry import GRID_SHAPE, Geometry
from scanmend.inference.sam.prompt import Prompt


class GridMask(NamedTuple):
    """One of SAM's masks, with its pixels on the comparison grid."""

    candidate: MaskCandidate
    pixels: np.ndarray
    quality: float
    """SAM's score times its stability."""


class GridPrompter:
    """Decodes each distinct prompt once, and returns no masks once `config.max_prompt_count` prompts are decoded."""

    def __init__(self, get_sam: Callable[[], SamPredictor], geometry: Geometry, config: ColourConfig) -> None:
        """`get_sam` is not called until a prompt needs it, as the part model alone may suffice."""
        self._get_sam, self._geometry, self._config = get_sam, geometry, config
        self._scale = np.divide(geometry.valid.shape, GRID_SHAPE)[::-1]
        self._masks_by_prompt: dict[Prompt, list[GridMask]] = {}

    @property
    def is_exhausted(self) -> bool:
        """Whether no further prompt is decoded."""
        return len(self._masks_by_prompt) >= self._config.max_prompt_count

    def click_region(self, region: np.ndarray) -> list[GridMask]:
        """Return the masks for a click on the innermost pixel of `region`, best first, or none if it is too thin."""
        position, clearance = find_innermost_pixel(region)
        if clearance < self._config.min_prompt_clearance:
            return []
        x, y = (np.add(position, 0.5) * self._scale - 0.5).tolist()
        return sorted(self._decode_prompt(Prompt(((x, y),))), key=lambda mask: -mask.quality)

    def match_region(self, region: np.ndarray) -> tuple[GridMask | None, float]:
        """Return the mask for the bounding box of `region` that best reproduces it, and their IoU."""
        x, y, width, height = cv2.boundingRect(region.view(np.uint8))
        (left, top), (right, bottom) = (np.array([(x, y), (x + width, y + height)]) * self._scale).tolist()
        masks = self._decode_prompt(Prompt(box=(left, top, right - 1, bottom - 1)))
        matches = [(mask, self._geometry.compute_iou(mask.pixels, region)) for mask in masks]
        return max(matches, key=lambda match: match[0].candidate.score * match[1]) if matches else (None, 0)

    def _decode_prompt(self, prompt: Prompt) -> list[GridMask]:
        if prompt not in self._masks_by_prompt and not self.is_exhausted:
            self._masks_by_prompt[prompt] = [
                GridMask(candidate, candidate.to_mask(GRID_SHAPE), candidate.score * candidate.stability)
                for candidate in self._get_sam().refine_candidates(prompt)
            ]
        return self._masks_by_prompt.get(prompt, [])


def find_innermost_pixel(region: np.ndarray) -> tuple[tuple[int, int], float]:
    """Return the (x, y) of the pixel of `region` that is farthest from its boundary, and that distance."""
    distances = cv2.distanceTransform(np.pad(region, 1).view(np.uint8), cv2.DIST_L2, 3)
    _, clearance, _, (x, y) = cv2.minMaxLoc(distances)
    return (x - 1, y - 1), clearance
