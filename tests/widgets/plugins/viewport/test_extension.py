import numpy as np
from driver import grab_pixels
from PySide6.QtCore import QPoint, QPointF
from scenes import OUTLIER

from scanmend.widgets.plugins.viewport.extension import ViewportExtension


def test_clipping_box_limits_display_and_selection(driver):
    view, clipping = driver.cloud_view, driver.get_extension(ViewportExtension).clipping
    driver.press_keys("Shift+X", "L")
    centres = clipping.box.face_centres
    right_handle, middle = view.orbit.project_points(
        np.array([centres[1], centres[:2].mean(axis=0)]), *view.size().toTuple()
    )[0]
    right_floor = driver.map_pixel_to_position(view, 130, 110)
    assert grab_pixels(view)[right_floor.y(), right_floor.x()].sum() > 120
    driver.drag_mouse(view, QPointF(*right_handle).toPoint(), QPointF(*middle).toPoint())
    assert not driver.get_labels().any()
    assert grab_pixels(view)[right_floor.y(), right_floor.x()].sum() < 80

    width, height = view.width() - 2, view.height() - 2
    driver.drag_mouse(view, QPoint(1, 1), QPoint(width, 1), QPoint(width, height), QPoint(1, height))
    assert driver.get_labels()[20:, :70].mean() > 200 and not driver.get_labels()[:, 85:].any()
    driver.press_keys("Ctrl+Z")
    driver.window.editing.set_tool("plane")
    driver.click_mouse(view, (30, 100))
    assert driver.get_labels()[110, :70].all() and not driver.get_labels()[:, 85:].any()

    driver.press_keys("D")
    assert not view.canvas.get_visible_mask()[:, 85:].any()
    driver.press_keys("Shift+X")
    assert view.canvas.get_visible_mask()[OUTLIER].all() and view.canvas.get_visible_mask()[:, 85:].all()


def test_settings_change_legend_and_up_direction(driver):
    def list_legend_texts():
        return [text for text, _ in driver.cloud_view.canvas.overlays["legend"].entries]

    assert list_legend_texts() == ["850 to 1,000 mm", "artefacts", "unknown"]
    driver.window.display.update_style(display_mode="probability", overlay=False, up_axis="+X")
    driver.wait_until_idle()
    assert list_legend_texts() == ["probability 0 to 1"]
    assert np.allclose(driver.cloud_view.orbit.axes[:, 1], (-1, 0, 0))
