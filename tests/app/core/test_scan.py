import numpy as np
import pytest
from scenes import CAMERA, create_blocks_depth

from scanmend import Scan, ScanmendError
from scanmend.app.core.assumptions import AssumptionKind
from scanmend.app.core.hints import Hint


def test_from_depth_zeroes_invalid_values():
    depth = np.array([[0, np.nan, np.inf], [-np.inf, 65535, 1.5], [-1, 2, 3]])
    assert Scan.from_depth(depth).depth.tolist() == [[0, 0, 0], [0, 0, 1.5], [0, 2, 3]]


def test_require_calibration_rejects_nominal_camera():
    Scan.from_depth(create_blocks_depth(), CAMERA).require_calibration("Measuring")
    with pytest.raises(ScanmendError) as raised:
        Scan.from_depth(create_blocks_depth()).require_calibration("Measuring")
    assert raised.value.hint is Hint.PROVIDE_CALIBRATION


def test_require_camera_rejects_panorama():
    elevation, azimuth = np.meshgrid(np.linspace(0.5, -0.5, 20), np.linspace(3, -3, 90), indexing="ij")
    rays = np.dstack([np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)])
    scan = Scan.from_points(4 * rays, depth_scale=1)
    assert [assumption.kind for assumption in scan.assumptions] == [AssumptionKind.PANORAMA]
    np.testing.assert_allclose(scan.depth, 4, rtol=1e-5)
    with pytest.raises(ScanmendError, match="pinhole"):
        scan.require_camera("Fitting")
