import numpy as np
import pytest
from driver import grab_pixels
from island_grid import ISLAND, create_island_grid
from numpy.testing import assert_array_equal
from objects import create_ground_truth_grid

from scanmend.app.editing.orbit_camera import OrbitCamera


def create_expected_grid(value, *regions):
    grid = create_island_grid() * 255
    for region in regions:
        grid[region] = value
    return grid


def map_voxel_top(driver, x, y, z):
    """Return the widget position of the centre of a voxel's upper face."""
    return driver.voxel_view.map_voxel_to_position((x, y + 0.5, z)).toPoint()


@pytest.mark.picking
def test_brush_and_eraser_change_only_surface_voxels(driver):
    driver.press_keys("B")
    driver.drag_mouse(
        driver.voxel_view,
        map_voxel_top(driver, 14, 11, 16),
        map_voxel_top(driver, 20, 11, 16),
        map_voxel_top(driver, 14, 11, 16),
    )
    assert_array_equal(driver.get_labels(), create_expected_grid(255, np.s_[14:21, 12, 16]))
    driver.press_keys("Ctrl+Z", "E")
    driver.click_mouse(driver.voxel_view, map_voxel_top(driver, 17, 11, 18))
    assert_array_equal(driver.get_labels(), create_expected_grid(0, np.s_[17, 11, 18]))


@pytest.mark.picking
def test_component_tool_and_lasso_delete_component(driver):
    driver.press_keys("I")
    driver.click_mouse(driver.voxel_view, map_voxel_top(driver, 25, 24, 23))
    assert_array_equal(driver.get_labels(), create_expected_grid(0, ISLAND))
    driver.press_keys("Ctrl+Z", "L")
    driver.voxel_view.set_viewpoint(OrbitCamera.from_direction(np.array([0, 0, 1.0]), np.array([0, 1, 0])))
    corners = [
        driver.voxel_view.map_voxel_to_position((x, y, 23)).toPoint()
        for x, y in ((21, 19), (30, 19), (30, 28), (21, 28))
    ]
    driver.drag_mouse(driver.voxel_view, *corners)
    assert_array_equal(driver.get_labels(), create_expected_grid(0, ISLAND))


def test_paint_slices_updates_3d_view(driver):
    before = grab_pixels(driver.voxel_view)
    driver.press_keys("B", "PgUp")
    driver.drag_mouse(driver.slice_view, (14, 2), (20, 2))
    driver.press_keys("PgUp", "R")
    driver.drag_mouse(
        driver.slice_view,
        driver.slice_view.map_to_position([20, 28]).toPoint(),
        driver.slice_view.map_to_position([23, 30]).toPoint(),
    )
    assert_array_equal(driver.get_labels(), create_expected_grid(255, np.s_[14:21, 17, 2], np.s_[20:23, 18, 28:30]))
    position = map_voxel_top(driver, 17, 17, 2) * driver.voxel_view.devicePixelRatioF()
    assert (
        grab_pixels(driver.voxel_view)[position.y(), position.x()].sum()
        > before[position.y(), position.x()].sum() + 200
    )


def test_mirror_copies_half_or_each_stroke(driver):
    driver.window.display.update_style(axis=0, level=0.1)
    driver.press_keys("Shift+M")
    assert_array_equal(
        driver.get_labels(),
        255 * np.concatenate([create_ground_truth_grid()[:16], create_ground_truth_grid()[15::-1]]),
    )
    driver.press_keys("Ctrl+Z", "B")
    driver.click_widget(driver.window.inspector.tool_panel.fields["mirror"])
    driver.click_mouse(driver.voxel_view, map_voxel_top(driver, 13, 11, 20))
    assert_array_equal(driver.get_labels(), create_expected_grid(255, np.s_[[13, 18], 12, 20]))
