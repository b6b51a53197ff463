import numpy as np
import pytest
from scenes import CAMERA, SHAPE, create_blocks_depth

from scanmend import Scan
from scanmend.app.inspection import measurements

ALL_PIXELS = np.arange(SHAPE[0] * SHAPE[1])


def make_tilted_plane(degrees, offsets=0):
    """Return a plane through (0, 0, 1), rotated about y, with `offsets` in metres along its normal."""
    angle = np.radians(degrees)
    x = (np.arange(SHAPE[1]) - CAMERA.cx) / CAMERA.fx * np.ones((SHAPE[0], 1))
    return Scan.from_depth((np.cos(angle) - offsets) / (np.cos(angle) - np.sin(angle) * x), CAMERA)


def test_fit_region_measures_tilt_rms_and_flatness():
    checkerboard = np.indices(SHAPE).sum(axis=0) % 2 * 2 - 1
    plane = measurements.fit_region(make_tilted_plane(20, 0.0005 * checkerboard), ALL_PIXELS)
    assert (plane.tilt, plane.rms, plane.flatness) == pytest.approx((20, 0.0005, 0.001), rel=0.01)


def test_noise_and_fill_rate_match_generated_values():
    rng, depth = np.random.default_rng(0), make_tilted_plane(25).depth
    scans = [
        Scan.from_depth((depth + rng.normal(0, 0.0004, SHAPE)) * (create_blocks_depth() > 0), CAMERA) for _ in range(12)
    ]
    assert np.mean([measurements.estimate_local_noise(scan, ALL_PIXELS) for scan in scans]) == pytest.approx(
        0.0004, rel=0.01
    )
    assert measurements.compute_fill_rate(scans[0], ALL_PIXELS) == 1 - 25 / len(ALL_PIXELS)
    fill_rates, deviations = measurements.compute_repeatability(scans)
    assert fill_rates.sum() == len(ALL_PIXELS) - 25
    assert np.sqrt(np.nanmean(deviations**2)) == pytest.approx(0.0004, rel=0.01)
