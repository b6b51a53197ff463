from driver import RIGHT_BUTTON
from numpy.testing import assert_array_equal
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from scenes import OUTLIER, create_block_ids, create_mask, write_labels


def test_table_and_views_share_selection(driver):
    table = driver.window.task_uis["parts"].table
    driver.press_keys("Shift+Y")
    assert [table.item(row, 2).text() for row in range(table.rowCount())] == ["2,000", "1,600"]
    assert table.item(1, 3).text() == "176×176×0"
    driver.click_mouse(driver.cloud_view, (30, 40))
    assert [index.row() for index in table.selectionModel().selectedRows()] == [1]
    QTest.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=table.visualItemRect(table.item(0, 1)).center())
    assert driver.window.editing.selection == [1]


def test_class_combo_sets_class_of_new_part(driver):
    dialog = driver.open_dialog("classes")
    dialog.add_class()
    dialog.class_list.item(1).setText("<b>chip")
    driver.click_widget(dialog.accept_button)
    driver.press_keys("M", "I")
    driver.click_mouse(driver.image_view, (72, 101))
    assert_array_equal(driver.get_labels() == 3, create_mask(OUTLIER) > 0)
    QTest.keyClick(driver.window.task_uis["parts"].class_combo, Qt.Key.Key_End)
    driver.wait_until_idle()
    assert driver.workspace.document.labels.metadata["parts"].classes == {1: "part", 2: "part", 3: "<b>chip"}


def test_table_omits_sizes_without_calibration(create_driver, scan_directory):
    (scan_directory / "intrinsics.json").unlink()
    write_labels(scan_directory, "a", parts=create_block_ids())
    driver = create_driver(scan_directory, model="components")
    driver.window.predictor.select_model("clustering", "parts")
    driver.press_keys("Ctrl+2")
    table = driver.window.task_uis["parts"].table
    assert [table.item(row, 3).text() for row in range(table.rowCount())] == ["needs true camera"] * 2


def test_context_menu_selects_clicked_part(driver):
    driver.click_mouse(driver.image_view, (30, 40), button=RIGHT_BUTTON)
    menu = QApplication.activePopupWidget()
    entries = [action.text() for action in menu.actions()]
    menu.close()
    assert driver.window.editing.selection == [2] and "Delete parts" in entries
