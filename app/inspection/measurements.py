"""Measurements on a scan. Lengths are in metres, in the camera frame."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.scan import Scan

_MIN_PLANE_POINTS = 9
_MAD_TO_STANDARD_DEVIATION = 1.4826
_NOISE_KERNEL = np.array([[1, -2, 1], [-2, 4, -2], [1, -2, 1]], np.float32) / 6
"""A second-difference filter: its response to a smooth surface is 0, and it preserves the variance of white noise."""


@dataclass(frozen=True)
class PlaneFit:
    """The least-squares plane through all points of a region."""

    centre: np.ndarray
    normal: np.ndarray
    """A unit vector that faces the camera."""
    rms: float
    flatness: float
    """The peak-to-valley range of `residuals`."""
    residuals: np.ndarray

    @property
    def tilt(self) -> float:
        """The angle between `normal` and the optical axis, in degrees."""
        return float(np.degrees(np.arccos(min(abs(self.normal[2]), 1))))


def fit_region(scan: Scan, pixels: np.ndarray) -> PlaneFit:
    """Fit a plane to the points at the flat indices `pixels`."""
    scan.require_calibration("Fitting a plane")
    points = scan.get_points_at(pixels[scan.valid.ravel()[pixels]]).astype(float)
    if len(points) < _MIN_PLANE_POINTS:
        raise ScanmendError(f"A plane needs {_MIN_PLANE_POINTS} points or more, and this region has {len(points)}.")
    centre = points.mean(axis=0)
    points -= centre
    normal = np.linalg.eigh(points.T @ points)[1][:, 0]
    normal *= -np.copysign(1, normal @ centre)
    residuals = points @ normal
    return PlaneFit(centre, normal, float(residuals.std()), float(np.ptp(residuals)), residuals)


def select_slab(scan: Scan, direction: np.ndarray, min_fraction: float, max_fraction: float) -> np.ndarray:
    """Return the H x W mask of the points between two fractions of the scan's extent along `direction`.

    The extent excludes outliers; the fractions 0 and 1 include them.
    """
    offsets = cv2.transform(scan.points, direction[None])
    sample = offsets[::4, ::4][scan.valid[::4, ::4]]
    min_offset, max_offset = np.percentile(sample, (0.2, 99.8)) if len(sample) else (0, 1)
    extent = max_offset - min_offset
    is_above_min = (offsets >= min_offset + min_fraction * extent) | (min_fraction == 0)
    return is_above_min & ((offsets <= min_offset + max_fraction * extent) | (max_fraction == 1))


def compute_fill_rate(scan: Scan, pixels: np.ndarray) -> float:
    """Return the fraction of the flat indices `pixels` that have a point."""
    return float(scan.valid.ravel()[pixels].mean())


def estimate_local_noise(scan: Scan, pixels: np.ndarray) -> float:
    """Estimate the standard deviation of pixel-to-pixel depth noise at the flat indices `pixels`; NaN if unknown."""
    is_interior = cv2.erode(scan.valid.view(np.uint8), np.ones((3, 3), np.uint8), borderValue=0).ravel()[pixels] > 0
    responses = cv2.filter2D(scan.depth - np.float32(scan.median_depth), -1, _NOISE_KERNEL).ravel()[pixels[is_interior]]
    if not len(responses):
        return np.nan
    # Depth edges are outliers. Coarse quantisation can make the median 0, so the threshold has a lower bound.
    magnitudes = np.abs(responses)
    threshold = 5 * max(_MAD_TO_STANDARD_DEVIATION * np.median(magnitudes), np.percentile(magnitudes, 90) / 2)
    return float(responses[magnitudes <= threshold].std())


def compute_repeatability(scans: Iterable[Scan]) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's fill rate and standard deviation of depth over repeated `scans` of a static scene.

    The standard deviation is NaN where fewer than two scans have a point. It is accumulated by Welford's method.
    """
    scan_count = 0
    for scan in scans:
        if not scan_count:
            valid_counts, mean, squared_deviations = np.zeros((3, *scan.shape))
        elif scan.shape != valid_counts.shape:
            raise ScanmendError(
                f"These scans differ in size ({valid_counts.shape[1]} x {valid_counts.shape[0]} and "
                f"{scan.shape[1]} x {scan.shape[0]}), so they are not repeats of one view."
            )
        scan_count += 1
        valid_counts += scan.valid
        delta = (scan.depth - mean) * scan.valid
        mean += delta / valid_counts.clip(1)
        squared_deviations += delta * (scan.depth - mean)
    if scan_count < 2:
        raise ScanmendError(f"Repeatability needs two scans or more, not {scan_count}.")
    variance = squared_deviations.clip(0) / (valid_counts - 1).clip(1)
    return valid_counts / scan_count, np.where(valid_counts > 1, np.sqrt(variance), np.nan)
