"""Colours for signed distances."""

import cv2
import numpy as np

_STOPS = np.array([(40, 70, 220), (86, 180, 233), (0, 178, 130), (0, 178, 130), (240, 228, 66), (255, 60, 20)])
_STOP_LEVELS = (0, 63, 80, 175, 192, 255)
"""The levels 64 and 192 are minus and plus the tolerance, and the ends of the scale are twice the tolerance."""
DISTANCE_COLORMAP = np.column_stack(
    [*(np.interp(np.arange(256), _STOP_LEVELS, channel) for channel in _STOPS.T), np.full(256, 255)]
).astype(np.uint8)


def map_distances_to_colours(distances: np.ndarray, tolerance: float) -> np.ndarray:
    """Return H x W x 4 RGBA for H x W signed `distances`, in the unit of `tolerance`.

    Distances are blue below the tolerance band, green within it, red above it, and transparent where NaN.
    """
    is_finite = np.isfinite(distances)
    levels = np.nan_to_num(distances * np.float32(64 / tolerance) + 128).clip(0, 255).astype(np.uint8)
    colours = cv2.LUT(levels, DISTANCE_COLORMAP.view(np.int32)) * is_finite
    return colours.view(np.uint8).reshape(*distances.shape, 4)
