from scenes import OUTLIER

from scanmend.widgets.plugins.inspection.extension import InspectionExtension


def test_inspect_region_slab_and_orthographic_view(scan_directory, create_driver):
    driver = create_driver(scan_directory)
    panel = driver.get_extension(InspectionExtension).results.panel
    driver.press_keys("T")
    driver.drag_mouse(driver.image_view, (80, 60), (60, 60), (40, 60))
    assert panel.result_label.text().split("\n") == ["205.9 mm", "dX -180.0", "dY +0.0", "dZ -100.0"]
    driver.press_keys("Shift+T")
    driver.drag_mouse(driver.image_view, (25, 35), (55, 35), (55, 65), (25, 65))
    assert panel.isVisible() and "Tilt 0.00°, at a depth of 900.0 mm" in panel.result_label.text()

    panel.lower_slider.setValue(100)
    driver.wait_until_idle()
    assert (
        not driver.cloud_view.canvas.get_visible_mask()[0, 0]
        and driver.cloud_view.canvas.get_visible_mask()[OUTLIER].all()
    )
    panel.lower_slider.setValue(0)
    driver.press_keys("Alt+2")
    floor, block = (driver.map_pixel_to_position(driver.cloud_view, *pixel) for pixel in ((80, 10), (40, 60)))
    assert driver.map_pixel_to_position(driver.cloud_view, 80, 110) == floor and block.y() < floor.y()
