"""The components into which an edit divides a part. Regions are flat pixel indices."""

import cv2
import numpy as np

from scanmend.app.editing.layer_editor import EMPTY_INDICES

_MIN_COMPONENT_AREA = 20
"""A remaining component with fewer pixels is a fragment."""
_MAX_FRAGMENT_RATIO = 0.25
"""A fragment is below this fraction of the removed area, so that touching a wire or a tiny part does not remove it."""
_SPLIT_MARGIN_PX = 2
_TANGENT_SPAN_DIVISOR = 4
"""A path's direction at each end is measured over its length divided by this."""


def find_fragments(remainder: np.ndarray, edit_mask: np.ndarray, valid: np.ndarray, removed_area: int) -> np.ndarray:
    """Return the small or thin components of `remainder`, the pixels that an edit leaves of a part.

    The edit covers the H x W `edit_mask` and removes `removed_area` pixels of the part; `valid` is the H x W mask of
    valid depth. Only fragments adjacent to `edit_mask` are returned, unless the part consists of nothing else.
    """
    rows, columns = np.divmod(remainder.astype(np.int32), edit_mask.shape[1])
    top, left = max(rows.min() - 1, 0), max(columns.min() - 1, 0)
    window = np.s_[top : rows.max() + 2, left : columns.max() + 2]
    mask = np.zeros(edit_mask[window].shape, np.uint8)
    positions = ((rows - top) * mask.shape[1] + columns - left).astype(np.intp)
    mask.ravel()[positions] = 1
    component_count, component_image = cv2.connectedComponents(mask)
    if component_count == 2 and len(remainder) >= _MAX_FRAGMENT_RATIO * removed_area:
        return EMPTY_INDICES
    component_ids = component_image.take(positions).astype(np.intp)
    areas, kernel = np.bincount(component_ids), np.ones((3, 3), np.uint8)

    def find_overlapping_components(image: np.ndarray) -> np.ndarray:
        return np.bincount(component_ids[image.take(positions) > 0], minlength=len(areas)) > 0

    is_thick = find_overlapping_components(cv2.erode(mask * valid[window], kernel))
    is_fragment = (((areas < _MIN_COMPONENT_AREA) | ~is_thick) & (areas < _MAX_FRAGMENT_RATIO * removed_area))[
        component_ids
    ]
    is_adjacent = find_overlapping_components(cv2.dilate(edit_mask[window].astype(np.uint8), kernel))[component_ids]
    return remainder if is_fragment.all() else remainder[is_fragment & is_adjacent]


def split_along_path(shape: tuple[int, ...], region: np.ndarray, path: np.ndarray) -> np.ndarray:
    """Cut `region`, in an image of `shape`, along `path`, and return its pixels outside the largest component.

    `path` is N x 2 (x, y) in pixels, and is extrapolated linearly at both ends.
    """
    path = path[np.append(True, np.abs(np.diff(path, axis=0)).any(axis=1))]
    if len(path) < 2 or not len(region):
        return EMPTY_INDICES
    span = min(len(path) - 1, max(len(path) // _TANGENT_SPAN_DIVISOR, 1))
    first_point, last_point = (
        end + (end - inner) * sum(shape) / max(np.linalg.norm(end - inner), 1e-6)
        for end, inner in ((path[0], path[span]), (path[-1], path[-1 - span]))
    )
    polyline = np.floor([first_point, *path, last_point]).astype(np.int32)
    # The window contains all of `path`, so that it cuts the window into the same regions as it does the image.
    rows, columns = np.divmod(region, shape[1])
    origin = np.maximum(np.minimum([columns.min(), rows.min()], polyline[1:-1].min(axis=0)) - _SPLIT_MARGIN_PX, 0)
    corner = np.maximum([columns.max(), rows.max()], polyline[1:-1].max(axis=0)) + _SPLIT_MARGIN_PX
    width, height = np.minimum(corner + 1, shape[::-1]) - origin
    is_off_path = cv2.polylines(np.ones((height, width), np.uint8), [(polyline - origin).astype(np.int32)], False, (0,))
    component_ids = cv2.connectedComponents(is_off_path, connectivity=4)[1][rows - origin[1], columns - origin[0]]
    largest_id = np.bincount(component_ids, minlength=2)[1:].argmax() + 1
    return region[(component_ids != largest_id) & (component_ids > 0)]
