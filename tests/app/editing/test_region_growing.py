import numpy as np
import pytest
from scenes import CAMERA, SHAPE

from scanmend import Scan
from scanmend.app.editing.region_growing import select_smooth_surface

CREASE_COLUMN = 80


@pytest.mark.parametrize(("max_angle_degrees", "expected_width"), [(15, CREASE_COLUMN), (45, SHAPE[1])])
def test_select_smooth_surface_stops_at_angle_limit(max_angle_degrees, expected_width):
    """Two planes meet at 30 degrees, with no depth step between them."""
    ray_slopes = CAMERA.unproject_depth(np.ones(SHAPE, np.float32))[..., 0]
    depth = 1 / (1 + np.tan(np.radians(30)) * ray_slopes.clip(0))
    scan = Scan.from_depth(depth.astype(np.float32), CAMERA)
    region = select_smooth_surface(scan, 60 * SHAPE[1] + 20, 10, max_angle_degrees)
    assert np.count_nonzero(region // SHAPE[1] == 60) == pytest.approx(expected_width, abs=4)
