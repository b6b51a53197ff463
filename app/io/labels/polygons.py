"""Convert between masks and polygons. Coordinates are 0 at the image edge, so pixel centres are at half-integers."""

import cv2
import numpy as np

from scanmend.app.core.layer_metadata import Box


def fill_polygon(corners: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the flat indices of the pixels covered by the N x 2 (x, y) `corners`, including the boundary."""
    if not np.isfinite(corners).all():
        raise ValueError("the vertices of a polygon must be finite")
    vertices = np.floor(corners.clip(-1e5, 1e5)).astype(np.int32)
    start, stop = vertices.min(axis=0).clip(0, shape[::-1]), (vertices.max(axis=0) + 1).clip(0, shape[::-1])
    if (stop <= start).any():
        return np.zeros(0, np.int64)
    rows, columns = np.nonzero(cv2.fillPoly(np.zeros((stop - start)[::-1], np.uint8), [vertices - start], 1))
    return (rows + start[1]) * shape[1] + columns + start[0]


def trace_polygon(pixels: np.ndarray, box: Box, image_width: int) -> tuple[np.ndarray, int]:
    """Return one N x 2 polygon around the flat indices `pixels`, and their number of connected components.

    Zero-width bridges join the longest contour to the holes and to the other components.
    """
    from scipy.spatial import KDTree

    mask = np.zeros((box[3], box[2]), np.uint8)
    mask[pixels // image_width - box[1], pixels % image_width - box[0]] = 1
    contours, hierarchy = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    polygon, *other_contours = sorted((contour[:, 0] for contour in contours), key=len, reverse=True)
    tree, positions, loops = KDTree(polygon), [np.zeros(0, int)], [polygon[:0]]
    for contour in other_contours:
        distances, neighbors = tree.query(contour)
        start = int(distances.argmin())
        loops.append(np.vstack([contour[start:], contour[: start + 1], polygon[neighbors[start]]]))
        positions.append(np.full(len(loops[-1]), neighbors[start] + 1))
    polygon = np.insert(polygon, np.concatenate(positions), np.concatenate(loops), axis=0)
    component_count = int((hierarchy[0, :, 3] < 0).sum())
    return np.resize(polygon, (max(len(polygon), 3), 2)) + np.add(box[:2], 0.5), component_count


def round_box(left: float, top: float, right: float, bottom: float) -> Box:
    """Round the edges to an integer (x, y, width, height) box."""
    return round(left), round(top), round(right) - round(left), round(bottom) - round(top)


def resize_pixels(pixels: np.ndarray, source_shape: tuple[int, int], target_shape: tuple[int, int]) -> np.ndarray:
    """Convert the flat indices of a mask in an image of `source_shape` to that image resized to `target_shape`."""
    if source_shape == target_shape:
        return pixels
    mask = np.zeros(source_shape, np.uint8)
    mask.ravel()[pixels] = 255
    return np.flatnonzero(cv2.resize(mask, target_shape[::-1], interpolation=cv2.INTER_AREA) > 127)
