"""Selection of 4-connected components by flood fill. Regions and `seed`, the clicked pixel, are flat pixel indices."""

import cv2
import numpy as np

from scanmend.app.core.scan import Scan
from scanmend.app.editing.layer_editor import EMPTY_INDICES

DEPTH_EDGE_RATIO = 4.0
"""Neighbouring pixels are on different surfaces if their depths differ by more than this many pixel footprints."""
_UNLIMITED_STEP = 1e30
_FILLED = 2


def select_by_gradient(image: np.ndarray, mask: np.ndarray, seed: int, max_step: float) -> np.ndarray:
    """Return the pixels of `mask` connected to `seed` by steps of at most `max_step` in `image`. Both are H x W."""
    row, column = divmod(seed, image.shape[1])
    if not mask[row, column]:
        return EMPTY_INDICES
    fill_mask = cv2.copyMakeBorder((~mask).view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=(1,))
    flags = 4 | _FILLED << 8 | cv2.FLOODFILL_MASK_ONLY
    x, y, width, height = cv2.floodFill(image, fill_mask, (column, row), (0,), (max_step,), (max_step,), flags)[3]
    rows, columns = np.nonzero(fill_mask[y + 1 : y + 1 + height, x + 1 : x + 1 + width] == _FILLED)
    return (rows + y) * image.shape[1] + columns + x


def compute_edge_threshold(scan: Scan, seed: int) -> float:
    """Return the depth step, in metres, that separates two surfaces at the depth of `seed`."""
    return DEPTH_EDGE_RATIO * float(scan.depth.flat[seed]) / min(scan.camera.fx, scan.camera.fy)


def select_surface_component(scan: Scan, seed: int, region: np.ndarray | None = None) -> np.ndarray:
    """Return the valid pixels connected to `seed` without crossing a depth edge, within `region` if given."""
    mask = scan.valid
    if region is not None:
        mask = np.zeros(scan.shape, bool)
        mask.ravel()[region] = scan.valid.ravel()[region]
    return select_by_gradient(scan.depth, mask, seed, compute_edge_threshold(scan, seed))


def flood_fill(
    scan: Scan, values: np.ndarray, seed: int, *, stop_at_edges: bool, include_holes: bool = False
) -> np.ndarray:
    """Return the connected pixels that have the label of `seed` in the H x W `values`.

    `stop_at_edges` ends the region at depth edges, and `include_holes` adds pixels without depth.
    """
    max_step = compute_edge_threshold(scan, seed) if stop_at_edges else _UNLIMITED_STEP
    has_seed_label = values == values.flat[seed]
    mask = has_seed_label if include_holes else has_seed_label & scan.valid
    return select_by_gradient(scan.depth, mask, seed, max_step)


def select_connected(mask: np.ndarray, seed: int) -> np.ndarray:
    """Return the connected component of the boolean H x W `mask` that contains `seed`."""
    return select_by_gradient(mask.view(np.uint8), mask, seed, 0)


def filter_connected_pixels(shape: tuple[int, ...], region: np.ndarray, seed: int) -> np.ndarray:
    """Return the connected component of `region` that contains `seed`, in an image of `shape`."""
    mask = np.zeros(shape, bool)
    mask.ravel()[region] = True
    return select_connected(mask, seed)


def select_similar_colours(image: np.ndarray, mask: np.ndarray, seed: int, tolerance: float) -> np.ndarray:
    """Return the connected pixels of the H x W `mask` whose colour is similar to that of `seed`.

    `image` is H x W x 3 uint8, and `tolerance` is the maximum difference in each channel.
    """
    seed_colour = image[divmod(seed, image.shape[1])].astype(float)
    is_similar = cv2.inRange(image, (seed_colour - tolerance).clip(0), (seed_colour + tolerance).clip(max=255)) > 0
    return select_connected(is_similar & mask, seed)
