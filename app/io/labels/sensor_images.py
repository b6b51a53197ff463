"""Distinguish depth and colour images from label images, where the file name does not."""

import numpy as np

from scanmend.app.core.scan import Scan
from scanmend.inference.label_values import ANY_PART

_MIN_LEVEL_COUNT = 32
"""An image with fewer distinct values is neither noisy nor a smooth gradient."""
_MAX_EDGE_FRACTION = 0.35
"""Labels are piecewise constant: of the neighbouring pixel pairs that are not background, few differ."""
_MAX_SMALL_STEP = 2
_MAX_SMALL_STEP_FRACTION = 0.7
"""Of the differences between neighbours. The ids of adjacent parts are unrelated, but adjacent depths are close."""


def is_sensor_image(image: np.ndarray, scan: Scan) -> bool:
    """Return whether the H x W integer `image` contains depth, colour or intensity, and not labels for `scan`."""
    return _is_in_depth_range(image, scan) or _is_continuous(image)


def _is_in_depth_range(image: np.ndarray, scan: Scan) -> bool:
    """Return whether `image` covers most points of `scan` with values like its depth, in its unit or in millimetres."""
    values, depths = image[scan.valid][::7], scan.depth[scan.valid][::7]
    is_measured = (values > 0) & (values < ANY_PART)
    if not is_measured.any() or is_measured.mean() < 0.8 or values.max() <= 255:
        return False
    units_per_metre = np.median(values[is_measured]) / np.median(depths)
    return any(0.5 < units_per_metre * unit < 2 for unit in (min(scan.metres_per_unit, 0.001), 0.001, 0.0001))


def _is_continuous(image: np.ndarray) -> bool:
    # A sample of the rows and columns gives the statistics.
    lines = image[::4], image.T[::4]
    if len(np.unique(lines[0])) < _MIN_LEVEL_COUNT:
        return False
    steps = np.concatenate([np.abs(np.diff(line))[line[:, 1:] > 0] for line in lines])
    edges = steps[steps > 0]
    small_step_count = np.count_nonzero(edges <= _MAX_SMALL_STEP)
    return bool(
        len(edges) > _MAX_EDGE_FRACTION * len(steps) or small_step_count > _MAX_SMALL_STEP_FRACTION * len(edges)
    )
