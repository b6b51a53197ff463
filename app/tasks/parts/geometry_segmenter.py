"""Masks from clicks without a colour image: the part model's masks, merged and split at the clicks."""

import cv2
import numpy as np

from scanmend.app.core.parts import is_part
from scanmend.app.core.scan import Scan
from scanmend.app.editing.region_growing import select_convex_segment
from scanmend.app.editing.selection import find_nearest_valid_pixel, select_stroke
from scanmend.app.tasks.prediction_options import PredictionOptions, SupportsPredict
from scanmend.app.visualization.overlays import draw_normals
from scanmend.inference.parts.features import find_nearest_valid_pixels
from scanmend.inference.sam.prompt import Pixel, Prompt

_MIN_PART_SCORE = 0.03
_MAX_HOLE_DISTANCE = 2
"""A pixel without depth joins a part within this many pixels, so that masks have no small holes."""
_MIN_BOXED_FRACTION = 0.75
"""The fraction of a further part that must be inside a box for the box to select it."""
_MAX_BOX_COVERAGE = 0.7
"""No further part is added once the mask's bounding box covers this fraction of the box."""
_FALLBACK_DISC_DIVISOR = 6
"""The diameter of the disc that replaces an oversized segment is the square root of the mask's area over this."""
_MARKER_RADIUS = 2
_POSITIVE_MARKER, _NEGATIVE_MARKER = 1, 2
_MAX_PART_FRACTION = 0.5
"""A region that covers more of the image than this is background. A box can still select it."""
_MAX_SPANNING_FRACTION = 0.15
"""The same limit for a region that touches three or four edges of the image, as a floor between parts does."""


def is_background(mask: np.ndarray, max_fraction: float = _MAX_PART_FRACTION) -> bool:
    """Return whether the H x W `mask` is too large to be the part that a click selects."""
    edge_count = sum(bool(edge.any()) for edge in (mask[0], mask[-1], mask[:, 0], mask[:, -1]))
    return bool(np.count_nonzero(mask) > mask.size * (_MAX_SPANNING_FRACTION if edge_count > 2 else max_fraction))


def exclude_other_parts(
    mask: np.ndarray, part_ids: np.ndarray, prompt: Prompt, previous_mask: np.ndarray | None
) -> np.ndarray:
    """Remove from `mask` the pixels of all parts in H x W `part_ids` that the user did not indicate.

    A part is indicated by a click on it, or by covering most of `previous_mask`, the mask that `prompt` corrects. One
    that covers most of `mask` is indicated too, if `prompt` has a box or `mask` also covers most of that part.
    """
    indicated_ids = {int(part_ids[round(y), round(x)]) for x, y in prompt.positive_points}
    reference_ids = part_ids[mask if previous_mask is None else previous_mask]
    overlaps = np.bincount(reference_ids, minlength=1)
    main_id = int(overlaps.argmax())
    is_mutual = 2 * overlaps[main_id] >= np.count_nonzero(part_ids == main_id)
    if 2 * overlaps[main_id] >= len(reference_ids) and (is_mutual or prompt.box or previous_mask is not None):
        indicated_ids.add(main_id)
    masked_ids = part_ids[mask]
    remaining = np.zeros_like(mask)
    remaining[mask] = ~is_part(masked_ids) | np.isin(masked_ids, list(indicated_ids))
    return remaining


class GeometrySegmenter:
    """Converts prompts to masks of `scan`. The constructor runs `part_model` once."""

    def __init__(self, scan: Scan, part_model: SupportsPredict) -> None:
        self._scan = scan
        self._part_ids = part_model.predict(scan, PredictionOptions(threshold=_MIN_PART_SCORE)).values
        if scan.valid.any():
            nearest_pixels, distances = find_nearest_valid_pixels(scan.depth)
            self._part_ids = self._part_ids.ravel()[nearest_pixels] * (distances <= _MAX_HOLE_DISTANCE)

    def predict_mask(self, prompt: Prompt, first_mask: np.ndarray | None = None) -> np.ndarray:
        """Return the boolean H x W mask of the parts in the box and at the positive points of `prompt`.

        Negative points split the mask. A positive point on no predicted part selects the convex segment there.
        `first_mask` replaces the selection of the box, or else of the first point.
        """
        if first_mask is None:
            mask = self._select_box(prompt.box) if prompt.box else np.zeros(self._scan.shape, bool)
        else:
            mask = first_mask.copy()
        for click in prompt.positive_points[first_mask is not None and prompt.box is None :]:
            part_id = self._part_ids.flat[self._get_flat_index(click)]
            region = self._part_ids == part_id if part_id else self._select_segment(click, mask)
            if not is_background(region):
                mask |= region
        if negative_points := [click for click in prompt.negative_points if mask.flat[self._get_flat_index(click)]]:
            mask = self._split_mask(mask, prompt.positive_points, negative_points)
        return mask

    def select_convex_region(self, click: Pixel) -> np.ndarray:
        """Return the H x W mask of the surface around `click` up to its concave creases, within the clicked part."""
        mask = self._select_segment(click, np.zeros(self._scan.shape, bool))
        part_id = self._part_ids.flat[self._get_flat_index(click)]
        return mask & (self._part_ids == part_id) if part_id else mask

    def _get_flat_index(self, click: Pixel) -> int:
        return round(click[1]) * self._scan.shape[1] + round(click[0])

    def _select_segment(self, click: Pixel, current_mask: np.ndarray) -> np.ndarray:
        """Return the convex segment at `click`, or a small disc if it is larger than a non-empty `current_mask`."""
        pixels = select_convex_segment(self._scan, find_nearest_valid_pixel(self._scan, self._get_flat_index(click)))
        current_area = np.count_nonzero(current_mask)
        if 0 < current_area < len(pixels):  # the segment includes the floor
            position = np.array(click, float)
            pixels = select_stroke(self._scan.shape, position, position, np.sqrt(current_area) / _FALLBACK_DISC_DIVISOR)
        mask = np.zeros(self._scan.shape, bool)
        mask.ravel()[pixels] = True
        return mask

    def _select_box(self, box: tuple[float, float, float, float]) -> np.ndarray:
        """Return the parts that are mostly in `box` (left, top, right, bottom), largest first until it is full."""
        left, top, right, bottom = np.rint(box).astype(int)
        box_mask = np.zeros(self._scan.shape, bool)
        box_mask[top : bottom + 1, left : right + 1] = True
        areas = np.bincount(self._part_ids.ravel())
        boxed_areas = np.bincount(self._part_ids[box_mask], minlength=len(areas))
        boxed_areas[0] = 0
        mask = np.zeros_like(box_mask)
        for part_id in np.argsort(-boxed_areas * boxed_areas / areas.clip(1))[: np.count_nonzero(boxed_areas)]:
            _, _, width, height = cv2.boundingRect(mask.view(np.uint8))
            is_boxed = boxed_areas[part_id] > _MIN_BOXED_FRACTION * areas[part_id]
            if not mask.any() or (is_boxed and width * height < _MAX_BOX_COVERAGE * box_mask.sum()):
                mask |= box_mask & (self._part_ids == part_id)
        return mask if mask.any() else box_mask & self._select_segment(((left + right) / 2, (top + bottom) / 2), mask)

    def _split_mask(
        self, mask: np.ndarray, positive_points: tuple[Pixel, ...], negative_points: list[Pixel]
    ) -> np.ndarray:
        """Remove from `mask` the basins of `negative_points` in a watershed of the surface normals."""
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        window = np.s_[y : y + height, x : x + width]
        normal_image = draw_normals(self._scan.crop_region(*window))[..., :3] * mask[window][..., None]
        if not positive_points:
            clearances = cv2.distanceTransform(np.pad(mask[window], 1).view(np.uint8), cv2.DIST_L2, 3)
            innermost_x, innermost_y = cv2.minMaxLoc(clearances)[3]
            positive_points = ((innermost_x + x - 1, innermost_y + y - 1),)
        markers = np.zeros((height + 2, width + 2), np.int32)
        for marker, clicks in ((_POSITIVE_MARKER, positive_points), (_NEGATIVE_MARKER, negative_points)):
            for column, row in clicks:
                cv2.circle(markers, (round(column) - x + 1, round(row) - y + 1), _MARKER_RADIUS, (marker,), -1)
        basins = cv2.watershed(np.pad(normal_image, ((1, 1), (1, 1), (0, 0))), markers)[1:-1, 1:-1]
        remaining_mask = mask.copy()
        remaining_mask[window] &= basins != _NEGATIVE_MARKER
        return remaining_mask
