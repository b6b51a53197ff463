import numpy as np
from driver import grab_pixels
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QLabel, QToolButton
from scenes import OUTLIER, create_mask, load_stored_labels, write_labels

from scanmend import Project
from scanmend.widgets.plugins.review.extension import ReviewExtension


def accept_dialog(driver, text):
    dialog = QApplication.activeModalWidget()
    dialog.field.setText(text)
    dialog.accept()
    driver.wait_until_idle()


def count_pin_pixels(view):
    return np.count_nonzero((grab_pixels(view) == (0xF0, 0xC0, 0x5A)).all(axis=2))


def trigger_selection_command(driver, title):
    menu = driver.window.item_list.view.create_selection_menu()
    next(action for action in menu.actions() if action.text() == title).trigger()
    driver.wait_until_idle()


def test_review_round_trip_between_two_users(create_driver, scan_directory, monkeypatch):
    monkeypatch.setenv("SCANMEND_AUTHOR", "<i>labeller</i>")
    for name in "bc":
        write_labels(scan_directory, name, status="submitted", artefacts=create_mask(OUTLIER))
    monkeypatch.setenv("SCANMEND_AUTHOR", "reviewer")
    driver = create_driver(scan_directory, model="components")
    section = driver.get_extension(ReviewExtension).section

    driver.press_keys("F7", "Shift+N")
    driver.click_mouse(driver.image_view, (7, 7))  # a hole, which 3D shows at the nearest point
    accept_dialog(driver, "<b>missed</b>")
    assert min(count_pin_pixels(driver.image_view), count_pin_pixels(driver.cloud_view)) > 100
    assert {label.textFormat() for label in section.findChildren(QLabel)} == {Qt.TextFormat.PlainText}
    driver.press_keys("Shift+R", "Return", "F7")
    assert driver.message == "No artefacts labels await review."

    monkeypatch.setenv("SCANMEND_AUTHOR", "<i>labeller</i>")
    driver.press_keys("F8")
    assert [item.stem for item in driver.workspace.ordered_items] == [driver.workspace.item.stem] == ["b"]
    assert "Rejected by reviewer" in section.details_label.text()
    next(button for button in section.findChildren(QToolButton) if button.toolTip() == "Resolve").click()
    driver.press_keys("Shift+B", "Shift+Return")
    assert count_pin_pixels(driver.image_view) == 0

    driver.window.item_list.filters.clear_button.click()
    driver.press_keys("Ctrl+P", "Ctrl+Shift+A")
    trigger_selection_command(driver, "Tags…")
    accept_dialog(driver, "night, glare")
    trigger_selection_command(driver, "Approve")
    assert driver.message == "Approved 1 scan. Skipped 1 with no labels. Skipped 1 with that status already."
    assert [driver.window.item_list.describe_item(item) for item in driver.workspace.ordered_items[1:]] == [
        ("approved", "1.00")
    ] * 2
    metadata = load_stored_labels(scan_directory, "b").metadata["artefacts"]
    notes = Project(scan_directory).read_notes(driver.workspace.item)
    assert (metadata.status, notes.tags, notes.comments[0].resolved_by) == (
        "approved",
        ("glare", "night"),
        "<i>labeller</i>",
    )
