from PySide6.QtCore import Qt
from PySide6.QtTest import QTest


def test_enter_in_option_field_does_not_approve_scan(create_driver, scan_directory):
    driver = create_driver(scan_directory, model="components")
    driver.press_keys("B")
    size = driver.window.inspector.tool_panel.fields["size"]
    driver.click_widget(size)
    size.selectAll()
    QTest.keyClicks(size, "42")
    QTest.keyClick(size, Qt.Key.Key_Return)
    assert (driver.window.editing.options["size"], driver.workspace.item.stem, driver.get_labels()) == (42, "a", None)
