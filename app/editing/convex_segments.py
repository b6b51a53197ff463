"""Segment a scan at depth edges and concave creases."""

import cv2
import numpy as np

from scanmend.app.core.scan import Scan
from scanmend.app.core.surface_geometry import compute_normals
from scanmend.app.editing.connectivity import DEPTH_EDGE_RATIO
from scanmend.inference.geometry.kernels import compiled

_NORMAL_WINDOW_SIZE = 5
_CREASE_RADIUS = 3
"""Normals are compared at this many pixels on either side of a pixel."""
_MIN_CREASE_ANGLE = 0.45
"""The concave change of the normal, approximately in radians, at which two parts meet."""
_BOUNDARY_EDGE_RATIO = 1.5 * DEPTH_EDGE_RATIO
"""The depth step that separates segments, in pixel footprints."""
_MIN_SEGMENT_AREA = 20
_DILATION_COUNT = 5
"""The distance in pixels by which segments expand over the creases afterwards."""


def label_convex_segments(scan: Scan) -> np.ndarray:
    """Return H x W int32 ids of the segments of `scan`, with 0 for no segment."""
    depth, focal_length = np.array(scan.depth, order="C"), float(scan.camera.focal_length)
    points = np.require(scan.points, np.float32, ["C", "W"])
    is_interior = _find_interior(depth, points, compute_normals(scan, _NORMAL_WINDOW_SIZE), focal_length)
    _, segment_ids, statistics, _ = cv2.connectedComponentsWithStats(is_interior, connectivity=4)
    _expand_segments(segment_ids, statistics[:, cv2.CC_STAT_AREA] >= _MIN_SEGMENT_AREA, depth, focal_length)
    return segment_ids


@compiled
def _find_interior(depth: np.ndarray, points: np.ndarray, normals: np.ndarray, focal_length: float) -> np.ndarray:
    """Return the H x W uint8 mask of the points that are neither in a crease nor before a depth edge."""
    height, width = depth.shape
    is_interior = np.zeros(depth.shape, np.uint8)
    for y in range(height):
        for x in range(width):
            is_boundary = depth[y, x] <= 0
            for step_y, step_x in ((1, 0), (0, 1)):
                next_depth = depth[min(y + step_y, height - 1), min(x + step_x, width - 1)]
                max_step = _BOUNDARY_EDGE_RATIO * depth[y, x] / focal_length
                is_boundary |= next_depth > 0 and abs(next_depth - depth[y, x]) > max_step
                top, bottom = max(y - _CREASE_RADIUS * step_y, 0), min(y + _CREASE_RADIUS * step_y, height - 1)
                left, right = max(x - _CREASE_RADIUS * step_x, 0), min(x + _CREASE_RADIUS * step_x, width - 1)
                convexity = squared_length = 0.0
                for axis in range(3):
                    chord = points[bottom, right, axis] - points[top, left, axis]
                    convexity += chord * (normals[bottom, right, axis] - normals[top, left, axis])
                    squared_length += chord * chord
                has_points = depth[bottom, right] > 0 and depth[top, left] > 0
                is_boundary |= has_points and convexity < -_MIN_CREASE_ANGLE * np.sqrt(squared_length)
            is_interior[y, x] = not is_boundary
    return is_interior


@compiled
def _expand_segments(segment_ids: np.ndarray, is_retained: np.ndarray, depth: np.ndarray, focal_length: float) -> None:
    """Erase the segments whose id is False in `is_retained`, and expand the others over creases, in place."""
    height, width = depth.shape
    unassigned, count = np.empty((depth.size, 3), np.int32), 0
    for y in range(height):
        for x in range(width):
            segment_ids[y, x] *= is_retained[segment_ids[y, x]]
            if not segment_ids[y, x] and depth[y, x] > 0:
                unassigned[count, 0], unassigned[count, 1], unassigned[count, 2] = y, x, 0
                count += 1
    for _ in range(_DILATION_COUNT):
        for index in range(count):
            y, x = unassigned[index, 0], unassigned[index, 1]
            max_step = DEPTH_EDGE_RATIO * depth[y, x] / focal_length
            for step_y, step_x in ((-1, 0), (1, 0), (0, -1), (0, 1)):
                row, column = min(max(y + step_y, 0), height - 1), min(max(x + step_x, 0), width - 1)
                if not unassigned[index, 2] and abs(depth[row, column] - depth[y, x]) < max_step:
                    unassigned[index, 2] = segment_ids[row, column]
        # Writing afterwards lets each segment advance by exactly one pixel.
        for index in range(count):
            segment_ids[unassigned[index, 0], unassigned[index, 1]] = unassigned[index, 2]
