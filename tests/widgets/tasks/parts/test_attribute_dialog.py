from PySide6.QtWidgets import QTableWidgetItem


def test_apply_sets_attributes_of_selected_part(driver):
    driver.click_mouse(driver.image_view, (30, 40))
    dialog = driver.open_dialog("attributes")
    for column, text in enumerate(("material", "steel")):
        dialog.table.setItem(0, column, QTableWidgetItem(text))
    driver.click_widget(dialog.accept_button)
    assert driver.workspace.document.labels.metadata["parts"].attributes == {2: {"material": "steel"}}
