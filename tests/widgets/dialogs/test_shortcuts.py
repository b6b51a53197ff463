from PySide6.QtGui import QKeySequence


def test_rebind_shortcut_replaces_old_binding_and_persists(create_driver, scan_directory):
    driver = create_driver(scan_directory, model="components")
    dialog = driver.open_dialog("keys")
    dialog.fields["wand"].setKeySequence(QKeySequence("B"))
    driver.click_widget(dialog.accept_button)
    driver.close()
    driver = create_driver(scan_directory)
    driver.press_keys("B")
    assert driver.window.editing.tool == "wand"
