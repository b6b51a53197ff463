from scanmend.widgets.plugins.inspection.extension import InspectionExtension


def test_measure_reports_ends_without_depth(driver, inspection):
    driver.press_keys("T")
    driver.drag_mouse(driver.image_view, (6, 7), (20, 7), (30, 7))
    lines = inspection.results.panel.result_label.text().splitlines()
    assert lines[:2] == ["Shortened by 4 px: the start has no depth.", "100.0 mm"]
    assert lines[-1] == "From (-350.0, -265.0, 1000.0) to (-250.0, -265.0, 1000.0) mm"
    driver.drag_mouse(driver.image_view, (5, 7), (7, 7), (9, 7))
    assert inspection.results.panel.result_label.text().startswith("No distance")


def test_measure_reports_offsets_without_editing(driver, inspection):
    driver.press_keys("T")
    driver.drag_mouse(driver.image_view, (70, 20), (100, 20))
    assert inspection.results.panel.result_label.text().splitlines() == ["150.0 mm", "dX +150.0", "dY +0.0", "dZ +0.0"]
    assert not driver.get_labels().any()


def test_measure_rejects_scan_without_calibration(create_driver, scan_directory):
    (scan_directory / "intrinsics.json").unlink()
    driver = create_driver(scan_directory, model="components")
    driver.press_keys("T")
    driver.drag_mouse(driver.image_view, (70, 20), (100, 20))
    text = driver.get_extension(InspectionExtension).results.panel.result_label.text()
    assert "needs the true camera" in text and "mm" not in text
    assert driver.workspace.document.format_status_text(0) == "Pixel 0, 0     Z 1000.0 mm"
