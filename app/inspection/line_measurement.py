"""The distance between two pixels of a scan, with the depth profile between them."""

from dataclasses import dataclass

import numpy as np

from scanmend.app.core.scan import Scan


@dataclass(frozen=True, eq=False)
class LineMeasurement:
    """The part of a requested line from its first pixel with depth to its last. Lengths are in metres."""

    end_pixels: tuple[int, int]
    """The flat indices of the pixels that were measured."""
    skipped_counts: tuple[int, int]
    """The number of pixels without depth before the first end and after the second."""
    points: np.ndarray
    """N x 3 in the camera frame, from end to end; NaN where there is no depth."""

    @property
    def offset(self) -> np.ndarray:
        """The vector from the first end to the second."""
        return self.points[-1] - self.points[0]

    @property
    def profile(self) -> tuple[np.ndarray, np.ndarray]:
        """Each point's distance from the first end in x and y, and its depth."""
        return np.linalg.norm((self.points - self.points[0])[:, :2], axis=1), self.points[:, 2]


def measure_line(scan: Scan, start_pixel: int, end_pixel: int) -> LineMeasurement | None:
    """Measure between two flat pixel indices. Return None if no two pixels of the line have depth."""
    width = scan.shape[1]
    ends = np.array([divmod(start_pixel, width), divmod(end_pixel, width)])
    pixels = np.rint(np.linspace(ends[0], ends[1], np.ptp(ends, axis=0).max() + 1)).astype(int) @ (width, 1)
    valid_indices = np.flatnonzero(scan.valid.ravel()[pixels])
    if len(valid_indices) < 2:
        return None
    first, last = valid_indices[[0, -1]].tolist()
    measured = pixels[first : last + 1]
    points = np.where(scan.valid.ravel()[measured, None], scan.get_points_at(measured), np.nan)
    return LineMeasurement((int(measured[0]), int(measured[-1])), (first, len(pixels) - 1 - last), points)
