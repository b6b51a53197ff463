"""Geometry of boolean H x W masks, for the benchmarks that simulate a user."""

import cv2
import numpy as np


def compute_iou(first_mask: np.ndarray, second_mask: np.ndarray) -> float:
    """Return the intersection over union of two masks, or 0 if both are empty."""
    return np.count_nonzero(first_mask & second_mask) / max(int(np.count_nonzero(first_mask | second_mask)), 1)


def find_innermost_pixel(mask: np.ndarray) -> tuple[float, tuple[int, int]]:
    """Return the largest distance in pixels from the boundary of `mask`, and the (x, y) at which it occurs."""
    _, distance, _, (x, y) = cv2.minMaxLoc(cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 5))
    return distance, (x - 1, y - 1)


def trace_polygons(mask: np.ndarray, tolerance_px: float) -> list[np.ndarray]:
    """Return N x 2 (x, y) polygons that deviate at most `tolerance_px` from the outer contours of `mask`."""
    contours = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    polygons = (cv2.approxPolyDP(contour, tolerance_px, True) for contour in contours)
    return [vertices[:, 0] + 0.5 for vertices in polygons if len(vertices) > 2]
