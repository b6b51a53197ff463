"""Interactive segmentation from clicks, with the part model and, if the scan has a colour image, SAM."""

import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import cv2
import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.scan import Scan
from scanmend.app.editing.sam_predictor import MaskCandidate, SamPredictor, compute_soft_iou
from scanmend.app.io.sam_weights import SamUnavailableError, load_sam
from scanmend.app.models.registry import load_part_model
from scanmend.app.tasks.parts.colour_predictor import get_sam_predictor, segment_with_colour
from scanmend.app.tasks.parts.geometry_segmenter import GeometrySegmenter, is_background
from scanmend.app.tasks.prediction_options import SupportsPredict
from scanmend.inference.sam.prompt import Pixel, Prompt

if TYPE_CHECKING:
    from scanmend.inference.sam.model import Sam

_IOU_WEIGHT = 0.6
"""The weight of a candidate's IoU with the geometric mask, relative to SAM's score. It decides whether a click selects
the print on a box or the whole box."""
_INSTANCE_IOU_WEIGHT = 1
"""The same for an instance of `parts-colour`, which is more reliable."""
_INSTANCE_SCORE = 0.6
"""The score of that instance as a candidate, which wins only if SAM does not reproduce it."""
_CORRECTION_IOU_WEIGHT = 1.2
"""The weight of the IoU with the expected mask after several clicks."""
_FIRST_MASK_WEIGHT = 0.7
"""After several clicks, the weight of the first click's mask in the expected mask. The rest is the geometric mask."""
_FULL_PENALTY_DISTANCE = 12
"""In pixels of SAM's logits. A violated click nearer to a candidate's boundary has a proportional penalty."""
_MASK_LOGIT, _MASK_SCORE = 8, 0.9
"""The magnitude of the logits, and the score, of a boolean mask that is passed to SAM."""
_MAX_ALTERNATIVE_IOU = 0.8
_MIN_ALTERNATIVE_AREA = 30
_MIN_ALTERNATIVE_QUALITY = 0.3
"""SAM's score times its stability."""


class Segmenter:
    """Preprocesses `scan` once, and then returns a part's mask for any clicks.

    If `scan` has a colour image and `use_picture` is true, SAM is used too, and is downloaded on first use.
    `part_model` proposes the masks. The default is the bundled part model.
    """

    def __init__(self, scan: Scan, *, use_picture: bool = True, part_model: SupportsPredict | None = None) -> None:
        self._scan = scan
        self._part_model = part_model or load_part_model(None)
        self._geometry = GeometrySegmenter(scan, self._part_model)
        self._sam_predictor: SamPredictor | None = None
        self._colour_ids: np.ndarray | None = None
        if use_picture and scan.picture is not None:
            try:
                self.attach_sam(load_sam())
            except SamUnavailableError as error:
                print(f"{error} Only the geometry is used.", file=sys.stderr)

    @property
    def uses_image(self) -> bool:
        """Whether SAM is attached."""
        return self._sam_predictor is not None

    def set_part_model(self, part_model: SupportsPredict) -> None:
        """Segment the scan again if `part_model` is not the model in use. The SAM embedding is retained."""
        if part_model is not self._part_model:
            self._geometry, self._part_model = GeometrySegmenter(self._scan, part_model), part_model
            if self.uses_image:
                self._colour_ids = segment_with_colour(self._scan, part_model).values

    def attach_sam(self, sam: Sam) -> None:
        """Segment the scan's colour image with `sam`, which takes seconds, and use it for all later masks."""
        sam_predictor = get_sam_predictor(self._scan, sam)
        self._colour_ids = segment_with_colour(self._scan, self._part_model).values
        self._sam_predictor = sam_predictor

    def mask(
        self,
        inside: Sequence[Pixel] = (),
        outside: Sequence[Pixel] = (),
        box: tuple[float, float, float, float] | None = None,
    ) -> np.ndarray:
        """Return the boolean H x W mask of the part that contains the (x, y) pixels `inside`, but not `outside`.

        `box` is (left, top, right, bottom) in pixels. The mask is empty if the clicks are on the background.
        """
        return next(self.iterate_masks(inside, outside, box))

    def iterate_masks(
        self,
        inside: Sequence[Pixel] = (),
        outside: Sequence[Pixel] = (),
        box: tuple[float, float, float, float] | None = None,
        *,
        first_mask: np.ndarray | None = None,
    ) -> Iterator[np.ndarray]:
        """Yield the result of `mask`, and then the distinct alternatives to it, best first.

        `first_mask` is the alternative that was chosen for the box or the first click, which later clicks correct.
        """
        prompt = self._build_prompt(inside, outside, box)
        masks = self._propose_masks(prompt, first_mask)
        distinct_masks = [next(masks)]
        yield distinct_masks[0]
        for mask in masks:
            is_distinct = all(_compute_iou(mask, other) < _MAX_ALTERNATIVE_IOU for other in distinct_masks)
            if is_distinct and np.count_nonzero(mask) >= _MIN_ALTERNATIVE_AREA and not is_background(mask):
                distinct_masks.append(mask)
                yield mask

    def _propose_masks(self, prompt: Prompt, first_mask: np.ndarray | None) -> Iterator[np.ndarray]:
        geometry_mask = self._geometry.predict_mask(prompt, first_mask)
        if sam := self._sam_predictor:
            for rank, candidate in enumerate(self._rank_candidates(sam, prompt, geometry_mask, first_mask)):
                is_plausible = candidate.score * candidate.stability >= _MIN_ALTERNATIVE_QUALITY
                if rank > 0 and (not is_plausible or sam.compute_click_errors(candidate, prompt).any()):
                    continue
                mask = sam.enforce_clicks(candidate, prompt).to_mask(self._scan.shape)
                yield geometry_mask if rank == 0 and prompt.box is None and is_background(mask) else mask
        yield geometry_mask
        if _is_single_click(prompt):
            yield self._geometry.select_convex_region(prompt.positive_points[0])

    def _rank_candidates(
        self, sam: SamPredictor, prompt: Prompt, geometry_mask: np.ndarray, first_mask: np.ndarray | None = None
    ) -> list[MaskCandidate]:
        """Sort the candidates of `sam` by how well they satisfy `prompt` and match the H x W `geometry_mask`."""
        expected_mask, iou_weight = sam.downsample_mask(geometry_mask), _IOU_WEIGHT
        if first_mask is not None or (prompt.box is None and not _is_single_click(prompt)):
            # Later clicks correct the first click's mask, so the smallest change that satisfies them is preferred.
            if first_mask is None:
                first_prompt = Prompt(prompt.positive_points[:1])
                first_candidate = self._rank_candidates(sam, first_prompt, self._geometry.predict_mask(first_prompt))[0]
            else:
                first_candidate = MaskCandidate(_MASK_LOGIT * (2 * sam.downsample_mask(first_mask) - 1), _MASK_SCORE)
            candidates = [first_candidate, *sam.refine_candidates(prompt, first_candidate)]
            iou_weight = _CORRECTION_IOU_WEIGHT
            expected_mask = _FIRST_MASK_WEIGHT * (first_candidate.logits > 0) + (1 - _FIRST_MASK_WEIGHT) * expected_mask
        else:
            candidates = sam.predict_candidates(prompt)
            if (instance_mask := self._find_instance(prompt)) is not None:
                # A click is ambiguous, and the box of the instance that `parts-colour` found there is not.
                x, y, width, height = cv2.boundingRect(instance_mask.view(np.uint8))
                candidates = [*candidates, *sam.predict_candidates(Prompt(box=(x, y, x + width - 1, y + height - 1)))]
                expected_mask, iou_weight = sam.downsample_mask(instance_mask), _INSTANCE_IOU_WEIGHT
                candidates.append(MaskCandidate(_MASK_LOGIT * (2 * expected_mask - 1), _INSTANCE_SCORE))

        def score_candidate(candidate: MaskCandidate) -> float:
            iou = compute_soft_iou(expected_mask, candidate.logits > 0)
            click_penalties = np.minimum(sam.compute_click_errors(candidate, prompt) / _FULL_PENALTY_DISTANCE, 1)
            return candidate.score + iou_weight * iou - float(click_penalties.sum())

        return sorted(candidates, key=score_candidate, reverse=True)

    def _find_instance(self, prompt: Prompt) -> np.ndarray | None:
        """Return the H x W mask of the instance of `parts-colour` under a single click, if there is one."""
        if self._colour_ids is None or not _is_single_click(prompt):
            return None
        x, y = map(round, prompt.positive_points[0])
        return self._colour_ids == instance_id if (instance_id := self._colour_ids[y, x]) else None

    def _build_prompt(
        self, inside: Sequence[Pixel], outside: Sequence[Pixel], box: tuple[float, float, float, float] | None
    ) -> Prompt:
        """Validate the clicks, and sort the corners of `box` and clip them to the scan."""
        height, width = self._scan.shape
        if not len(inside) and box is None:
            raise ScanmendError("A mask requires a pixel in `inside`, or a `box`.")
        for x, y in (*inside, *outside):
            if not (0 <= round(x) < width and 0 <= round(y) < height):
                raise ScanmendError(f"The pixel ({x}, {y}) is outside the scan, which is {width} x {height}.")
        if box is not None:
            (left, top), (right, bottom) = np.sort(np.reshape(box, (2, 2)), axis=0).clip(0, (width - 1, height - 1))
            box = left, top, right, bottom
        positive_points, negative_points = (
            tuple((float(x), float(y)) for x, y in clicks) for clicks in (inside, outside)
        )
        return Prompt(positive_points, negative_points, box)


def _is_single_click(prompt: Prompt) -> bool:
    return prompt.box is None and len(prompt.positive_points) + len(prompt.negative_points) == 1


def _compute_iou(first: np.ndarray, second: np.ndarray) -> float:
    return int(np.count_nonzero(first & second)) / max(int(np.count_nonzero(first | second)), 1)
