import numpy as np
import pytest

from scanmend import Camera, Scan
from scanmend.app.editing.orbit_camera import OrbitCamera


def test_from_side_is_level_with_tilted_floor():
    camera, normal = Camera.from_focal_length((120, 160), 200), np.array([0.2, 0.5, 0.84])
    depth = 1 / (camera.unproject_depth(np.ones((120, 160), np.float32)) @ normal)
    depth[40:80, 30:70] *= 0.8
    right, _, forward = OrbitCamera.from_side(Scan.from_depth(depth, camera)).axes.T
    assert right @ normal == pytest.approx(0, abs=0.01)
    assert 0 < forward @ normal < 0.2


def test_horizontal_orbit_keeps_free_standing_object_upright():
    camera, (rows, columns) = Camera.from_focal_length((120, 160), 200), np.indices((120, 160))
    squared_radius = ((columns - 80) / 40) ** 2 + ((rows - 60) / 50) ** 2
    depth = np.where(squared_radius < 1, 1 - 0.2 * np.sqrt(np.abs(1 - squared_radius)), 0)
    orbit = OrbitCamera.from_source(Scan.from_depth(depth, camera)).rotate_view(1.2, 0)
    assert orbit.axes[:, 1] == pytest.approx((0, 1, 0))
    assert abs(orbit.axes[0, 2]) == pytest.approx(np.sin(1.2))
