"""Selection of pixels by position. Regions and `seed`, the clicked pixel, are flat pixel indices."""

import numpy as np

from scanmend.app.core.scan import Scan

_SNAP_DIAMETER = 11
"""The diameter, in pixels, of the disc that is searched for valid depth around a click."""


def select_stroke(shape: tuple[int, ...], start: np.ndarray, end: np.ndarray, diameter: float) -> np.ndarray:
    """Return the pixels of an image of `shape` under a round brush that moves from `start` to `end`.

    `start` and `end` are (x, y) positions; they and `diameter` are in pixels.
    """
    start, end = np.floor(start), np.floor(end)
    radius = max(diameter / 2, 0.5)
    lower = np.clip(np.ceil(np.minimum(start, end) - radius), 0, shape[::-1]).astype(int)
    upper = np.clip(np.floor(np.maximum(start, end) + radius) + 1, 0, shape[::-1]).astype(int)
    x, y = (np.arange(lower[axis], upper[axis], dtype=np.float32) - np.float32(start[axis]) for axis in (0, 1))
    delta_x, delta_y = (end - start).astype(np.float32)
    fraction = ((x * delta_x + y[:, None] * delta_y) / max(delta_x**2 + delta_y**2, np.float32(1))).clip(0, 1)
    rows, columns = np.nonzero((x - fraction * delta_x) ** 2 + (y[:, None] - fraction * delta_y) ** 2 <= radius**2)
    return (rows + lower[1]) * shape[1] + columns + lower[0]


def select_rectangle(shape: tuple[int, ...], box: tuple[int, int, int, int]) -> np.ndarray:
    """Return the pixels of `box` (x, y, width, height) that are inside an image of `shape`."""
    x, y, width, height = box
    rows, columns = np.arange(max(y, 0), min(y + height, shape[0])), np.arange(max(x, 0), min(x + width, shape[1]))
    return (rows[:, None] * shape[1] + columns).ravel()


def find_nearest_pixel(pixels: np.ndarray, seed: int, width: int) -> int:
    """Return the element of `pixels` that is nearest to `seed`, in an image `width` pixels wide."""
    rows, columns = np.divmod(pixels, width)
    return int(pixels[np.hypot(rows - seed // width, columns - seed % width).argmin()])


def find_nearest_valid_pixel(scan: Scan, seed: int) -> int:
    """Return the pixel with valid depth that is nearest to `seed`, or `seed` if there is none within 5 pixels."""
    position = np.array(divmod(seed, scan.shape[1])[::-1])
    candidates = select_stroke(scan.shape, position, position, _SNAP_DIAMETER)
    candidates = candidates[scan.valid.flat[candidates]]
    return find_nearest_pixel(candidates, seed, scan.shape[1]) if len(candidates) else seed
