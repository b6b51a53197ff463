"""Segment an image from point and box prompts, with SAM."""

from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from scanmend.inference.sam.prompt import Prompt

if TYPE_CHECKING:
    from scanmend.inference.sam.model import Sam

_SCORE_TOLERANCE = 0.1
"""Candidates within this predicted IoU of the best are considered equally good."""
_CLICK_LOGIT = 2
"""The magnitude of the logit that `enforce_clicks` sets at a contradicted click."""


class MaskCandidate(NamedTuple):
    """One of the masks that SAM predicts for an ambiguous prompt."""

    logits: np.ndarray
    """Square, over the whole image; positive inside the mask."""
    score: float
    """SAM's estimate of its IoU."""

    @property
    def stability(self) -> float:
        """The IoU of the masks at logit thresholds 1 and -1: SAM's stability score."""
        return np.count_nonzero(self.logits > 1) / max(int(np.count_nonzero(self.logits > -1)), 1)

    def to_mask(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return the boolean mask at the height and width in `shape`."""
        return cv2.resize(self.logits, (shape[1], shape[0])) > 0


class SamPredictor:
    """Predicts masks in one H x W or H x W x 3 `image`.

    The constructor runs SAM's encoder, which takes seconds. `input_size` is as for `Sam.embed_image`.
    """

    def __init__(self, sam: Sam, image: np.ndarray, input_size: int | None = None) -> None:
        self.shape = image.shape[:2]
        self._sam = sam
        self._embedding = sam.embed_image(image, input_size)
        self.predict_candidates = lru_cache(maxsize=8)(self.refine_candidates)

    def refine_candidates(self, prompt: Prompt, previous: MaskCandidate | None = None) -> list[MaskCandidate]:
        """Return four candidates for `prompt`, optionally conditioned on the mask `previous`.

        The first suits several clicks or a box. The others range from a subpart to the whole object.
        """
        masks = self._sam.decode_masks(self._embedding, prompt, None if previous is None else previous.logits)
        return [MaskCandidate(*pair) for pair in zip(masks.logits, masks.scores.tolist(), strict=True)]

    def downsample_mask(self, mask: np.ndarray) -> np.ndarray:
        """Resize an H x W `mask` to the resolution of the logits, as covered fractions from 0 to 1."""
        return cv2.resize(mask.astype(np.float32), (self._embedding.mask_size,) * 2, interpolation=cv2.INTER_AREA)

    def compute_click_errors(self, candidate: MaskCandidate, prompt: Prompt) -> np.ndarray:
        """Return each click's distance to the region where `candidate` satisfies it, in logit pixels."""
        distances = []
        for (column, row), is_positive in self._locate_clicks(candidate, prompt):
            is_misclassified = ((candidate.logits > 0) != is_positive).view(np.uint8)
            distances.append(
                cv2.distanceTransform(is_misclassified, cv2.DIST_L2, 3)[row, column]
                if is_misclassified[row, column]
                else 0
            )
        return np.array(distances, float).clip(0, len(candidate.logits))

    def enforce_clicks(self, candidate: MaskCandidate, prompt: Prompt) -> MaskCandidate:
        """Return `candidate` with a Gaussian correction of its logits around each click that it contradicts."""
        logits = candidate.logits
        for ((column, row), is_positive), click_error in zip(
            self._locate_clicks(candidate, prompt), self.compute_click_errors(candidate, prompt), strict=True
        ):
            if click_error:
                rows, columns = np.ogrid[: len(logits), : len(logits)]
                weights = np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / (2 * (click_error + 1) ** 2))
                logits = (
                    logits + weights * ((_CLICK_LOGIT if is_positive else -_CLICK_LOGIT) - logits[row, column])
                ).astype(np.float32)
        return candidate._replace(logits=logits)

    def _locate_clicks(self, candidate: MaskCandidate, prompt: Prompt) -> list[tuple[list[int], bool]]:
        """Return each click's column and row in the logits, and whether the click is positive."""
        scale = np.array(candidate.logits.shape[::-1]) / self.shape[::-1]
        positions = (
            ((np.reshape([*prompt.positive_points, *prompt.negative_points], (-1, 2)) + 0.5) * scale)
            .astype(int)
            .tolist()
        )
        return [(position, index < len(prompt.positive_points)) for index, position in enumerate(positions)]

    def segment_object(self, prompt: Prompt) -> np.ndarray:
        """Return the H x W mask of a single object: the largest of the candidates with near-best scores."""
        candidates = self.predict_candidates(prompt)
        error_counts = [np.count_nonzero(self.compute_click_errors(candidate, prompt)) for candidate in candidates]
        candidates = [
            candidate
            for candidate, error_count in zip(candidates, error_counts, strict=True)
            if error_count == min(error_counts)
        ]
        best_score = max(candidate.score for candidate in candidates)
        best_candidates = (candidate for candidate in candidates if candidate.score > best_score - _SCORE_TOLERANCE)
        return max(best_candidates, key=lambda candidate: np.count_nonzero(candidate.logits > 0)).to_mask(self.shape)


def compute_soft_iou(fractions: np.ndarray, mask: np.ndarray) -> float:
    """Return the IoU of a soft mask of `fractions` from 0 to 1 and a boolean `mask` of the same shape."""
    intersection = float(fractions[mask].sum())
    return intersection / max(float(fractions.sum()) + np.count_nonzero(mask) - intersection, 1e-6)
