def test_panel_clears_when_scan_changes(driver, inspection, scan_directory):
    placeholder = inspection.results.panel.result_label.text()
    inspection.distances.measure_distances_to(scan_directory / "b.png")
    driver.wait_until_idle()
    assert "RMS" in inspection.results.panel.result_label.text() and inspection.results.panel.save_button.isEnabled()
    driver.press_keys("D")
    inspection.results.panel.tolerance_field.setValue(2)
    driver.wait_until_idle()
    assert (
        inspection.results.panel.result_label.text() == placeholder
        and not inspection.results.panel.save_button.isEnabled()
    )


def test_panel_drops_result_that_arrives_after_scan_changes(driver, inspection, scan_directory):
    placeholder = inspection.results.panel.result_label.text()
    inspection.inspect_region(None)
    inspection.distances.measure_distances_to(scan_directory / "c.png")
    driver.workspace.step_item(1)
    driver.wait_until_idle()
    assert (
        inspection.results.panel.result_label.text() == placeholder
        and not inspection.results.panel.save_button.isEnabled()
    )
