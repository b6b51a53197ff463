import numpy as np
import pytest
from island_grid import create_island_grid
from objects import write_binvox, write_image_set

from scanmend.app.editing.orbit_camera import OrbitCamera


@pytest.fixture
def driver(create_driver, tmp_path):
    """A window with a slice across Y, and a 3D view that looks down the Y axis."""
    write_binvox(write_image_set(tmp_path / "object") / "model.binvox", create_island_grid())
    driver = create_driver(tmp_path / "object", model="hull")
    driver.press_keys("F4")
    driver.voxel_view.set_viewpoint(OrbitCamera.from_direction(np.array([0, 1, 1e-3]), np.array([0, 1, 0])))
    driver.wait_until_idle()
    return driver
