from scenes import LEFT, OUTLIER, create_mask, write_labels, write_png


def test_click_on_metric_opens_worst_item(tmp_path, scan_directory, create_driver):
    for name in "abc":
        write_labels(scan_directory, name, artefacts=create_mask(OUTLIER))
        write_png(tmp_path / f"external/{name}.artefacts.png", create_mask(LEFT if name == "b" else OUTLIER))
    driver = create_driver(scan_directory)
    driver.press_keys("Ctrl+Shift+M")
    driver.window.predictor.try_select_model(str(tmp_path / "external"))
    driver.wait_until_idle()
    panel = driver.window.docks["comparison"].widget()
    panel._compare_models()
    driver.wait_until_idle()
    assert [panel.table.horizontalHeaderItem(column).text() for column in (2, 3)] == ["artefacts", "external"]
    assert panel.table.item(0, 3).text().startswith("0.667") and panel.table.item(0, 0).text() == "IoU"
    panel.table.cellClicked.emit(0, 3)
    driver.wait_until_idle()
    assert driver.workspace.item.name == "b.png" and driver.window.display.scores["iou"] == 0
    panel.save_report(tmp_path / "report.html")
    driver.wait_until_idle()
    assert "Worst cases of external" in (tmp_path / "report.html").read_text()


def test_save_report_rejects_scan_of_project(create_driver, scan_directory):
    write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER))
    content = (scan_directory / "c.png").read_bytes()
    driver = create_driver(scan_directory, model="components")
    driver.press_keys("Ctrl+Shift+M")
    panel = driver.window.docks["comparison"].widget()
    panel._compare_models()
    driver.wait_until_idle()
    panel.save_report(scan_directory / "c.png")
    driver.wait_until_idle()
    assert "Cannot replace" in driver.message and (scan_directory / "c.png").read_bytes() == content


def test_set_task_clears_results_of_other_task(create_driver, scan_directory):
    write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER))
    driver = create_driver(scan_directory, model="components")
    driver.press_keys("Ctrl+Shift+M")
    panel = driver.window.docks["comparison"].widget()
    panel._compare_models()
    driver.wait_until_idle()
    assert panel.table.rowCount() > 0
    driver.window.predictor.set_task("parts")
    assert panel.table.rowCount() == 0 and not panel.report_button.isEnabled()
