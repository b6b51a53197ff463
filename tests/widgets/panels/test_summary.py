from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from scenes import LEFT, OUTLIER, create_mask, write_labels


def test_click_on_summary_point_opens_scan(create_driver, scan_directory):
    write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER))
    write_labels(scan_directory, "c", artefacts=create_mask(OUTLIER, LEFT))
    driver = create_driver(scan_directory, model="components")
    driver.press_keys("Ctrl+M", "Ctrl+P")
    driver.window.item_list.filters.sort_combo.setCurrentText("Worst first")
    assert [item.stem for item in driver.workspace.ordered_items] == ["c", "a", "b"]
    summary = driver.window.docks["summary"].widget()
    assert "minimum 0.012, mean 0.506, maximum 1.000" in summary.summary_label.text()
    position = summary.score_plot.view.mapFromScene(
        summary.score_scatter.mapToScene(summary.score_scatter.points()[0].pos())
    )
    QTest.mouseClick(summary.score_plot.view.viewport(), Qt.MouseButton.LeftButton, pos=position)
    assert driver.workspace.item.stem == "c"
    driver.press_keys("U")
    assert driver.workspace.item.stem == "b"
