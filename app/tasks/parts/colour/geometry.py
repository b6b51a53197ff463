"""The geometric evidence for `parts-colour`: a part model's masks and the scan's depth jumps."""

import cv2
import numpy as np

from scanmend.app.core.prediction import InstancePrediction
from scanmend.app.core.scan import Scan
from scanmend.app.tasks.parts.colour.config import ColourConfig
from scanmend.inference.parts.features import find_nearest_valid_pixels

GRID_SHAPE = 256, 256
"""The shape at which masks are compared, whatever the scan's aspect ratio."""
SLIVER_RADIUS = 2
_NEIGHBOUR_PAIRS = (np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])


class Geometry:
    """The instances of a prediction that are above its threshold, at the scan's resolution and on the grid.

    A part's sharpness is the fraction of its boundary that lies on depth edges: jumps and creases. It is near 0 where
    the scanner smooths the depth. Its confidence is its score, reduced for a low sharpness. Arrays by part id have the
    background at index 0.
    """

    def __init__(self, scan: Scan, parts: InstancePrediction, config: ColourConfig) -> None:
        self._blur_penalty = config.blur_penalty
        self.part_ids = parts.values.copy()
        self.scores = np.array([0, *(score for score in parts.scores.values() if score > parts.threshold)])
        self.classes, self.threshold = dict(parts.classes), parts.threshold
        self.valid = scan.valid
        self.nearest_valid_pixels = find_nearest_valid_pixels(scan.depth)[0]
        # With holes filled, a jump across a shadow lies in the middle of it, as does the boundary of the filled parts.
        depth, focal_length = scan.depth.ravel()[self.nearest_valid_pixels], scan.camera.focal_length
        is_jump = dilate_mask(find_edges(depth, depth * np.float32(config.jump_slope / focal_length)), 1)
        self.is_edge = is_jump | _find_creases(depth, focal_length, config)
        self.grid_valid = _resize_to_grid(scan.valid.view(np.uint8)) > 0
        self.grid_is_jump, self.grid_is_edge = (
            cv2.resize(mask * np.uint8(255), GRID_SHAPE, interpolation=cv2.INTER_AREA) > 0
            for mask in (is_jump, self.is_edge)
        )
        self._update_grid()

    def count_overlaps(self, grid_mask: np.ndarray) -> np.ndarray:
        """Return the number of valid pixels of `grid_mask` in the background and in each part."""
        return np.bincount(self.grid_ids[grid_mask & self.grid_valid], minlength=len(self.scores))

    def compute_iou(self, first: np.ndarray, second: np.ndarray) -> float:
        """Return the IoU of two grid masks over the valid pixels."""
        union_area = int(np.count_nonzero((first | second) & self.grid_valid))
        return int(np.count_nonzero(first & second & self.grid_valid)) / max(union_area, 1)

    def split_part(self, part_id: int, sides: np.ndarray) -> None:
        """Move side 2 of `sides`, from `divide_part`, to a new part with the score and class of the part `part_id`."""
        new_id = len(self.scores)
        is_moved = cv2.resize(compute_distances(sides == 1) - compute_distances(sides == 2), self.valid.shape[::-1]) > 0
        self.part_ids[is_moved & (self.part_ids == part_id)] = new_id
        self.scores, self.classes[new_id] = np.append(self.scores, self.scores[part_id]), self.classes[part_id]
        self._update_grid()

    def divide_part(self, part_id: int, grid_mask: np.ndarray) -> np.ndarray:
        """Return grid labels: 2 on the side of the part `part_id` that `grid_mask` covers, 1 on the rest, else 0."""
        # The outlines of the mask and the part differ slightly, and the slivers between them belong to the nearer side.
        remainder = ((self.grid_ids == part_id) & ~grid_mask).view(np.uint8)
        remainder = cv2.morphologyEx(remainder, cv2.MORPH_OPEN, np.ones((2 * SLIVER_RADIUS + 1,) * 2, np.uint8))
        is_covered = compute_distances(grid_mask) < compute_distances(remainder > 0)
        return (1 + is_covered) * (self.grid_filled_ids == part_id)

    def _update_grid(self) -> None:
        self.grid_ids = _resize_to_grid(self.part_ids)
        self.grid_filled_ids = self.part_ids.ravel()[_resize_to_grid(self.nearest_valid_pixels.astype(np.int32))]
        self.grid_areas = self.count_overlaps(self.grid_valid)
        is_boundary = find_edges(self.grid_filled_ids)
        sharp_lengths, lengths = (
            np.bincount(self.grid_filled_ids[mask], minlength=len(self.scores))
            for mask in (is_boundary & self.grid_is_edge, is_boundary)
        )
        self.sharpnesses = sharp_lengths / lengths.clip(1)
        self.confidences = self.scores * (1 - self._blur_penalty * (1 - self.sharpnesses))


def find_edges(image: np.ndarray, max_steps: np.ndarray | None = None) -> np.ndarray:
    """Return the pixels of `image` that differ from a 4-neighbour, by more than `max_steps` if that is given."""
    is_edge = np.zeros(image.shape, bool)
    for first, second in _NEIGHBOUR_PAIRS:
        is_step = np.abs(image[first] - image[second]) > (0 if max_steps is None else max_steps[first])
        is_edge[first] |= is_step
        is_edge[second] |= is_step
    return is_edge


def compute_boundary_fraction(labels: np.ndarray, mask: np.ndarray) -> float:
    """Return the fraction of the boundaries between non-zero `labels` that lies in `mask`, or 0 if there are none."""
    is_boundary = np.zeros(labels.shape, bool)
    for first, second in _NEIGHBOUR_PAIRS:
        is_boundary[first] |= (labels[first] > 0) & (labels[second] > 0) & (labels[first] != labels[second])
    return float(mask[is_boundary].mean()) if is_boundary.any() else 0


def _find_creases(depth: np.ndarray, focal_length: float, config: ColourConfig) -> np.ndarray:
    """Return where the slope of the H x W positive `depth` changes by `config.crease_slope` along a row or column."""
    distance = max(round(config.crease_distance * max(depth.shape) / max(GRID_SHAPE)), 1)
    kernel = np.zeros(2 * distance + 1, np.float32)
    kernel[::distance] = 1, -2, 1
    smoothing = np.full(3, 1 / 3, np.float32)
    second_difference = np.convolve(kernel, smoothing)
    # Inverse depth is linear in the pixel coordinates on a plane, however steep that is.
    inverse_depth = 1 / depth
    changes_x, changes_y = (
        np.abs(cv2.sepFilter2D(inverse_depth, -1, *kernels))
        for kernels in ((second_difference, smoothing), (smoothing, second_difference))
    )
    return np.maximum(changes_x, changes_y) > inverse_depth * np.float32(config.crease_slope * distance / focal_length)


def dilate_mask(mask: np.ndarray, radius: int) -> np.ndarray:
    """Dilate a boolean `mask` by a disc of `radius` pixels."""
    return cv2.dilate(mask.view(np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)) > 0


def compute_distances(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's distance to the nearest pixel of the boolean `mask`."""
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3)


def _resize_to_grid(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, GRID_SHAPE, interpolation=cv2.INTER_NEAREST_EXACT)
