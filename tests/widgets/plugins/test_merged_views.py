import numpy as np
from posed_views import write_wall_views
from PySide6.QtCore import QPoint
from scenes import LEFT, OUTLIER, SHAPE, create_mask, load_stored_labels, write_labels

from scanmend import Project


def test_lasso_edits_all_unlocked_views_in_one_undo_step(create_driver, tmp_path):
    directory, names = write_wall_views(tmp_path / "views", 3), ("v0", "v1", "v2")
    for name in names:
        write_labels(directory, name, artefacts=np.zeros(SHAPE, np.uint8))
    driver = create_driver(directory, model="components")
    driver.click_widget(driver.open_dialog("views").accept_button)
    view, document = driver.cloud_view, driver.workspace.document
    assert driver.window.display.captions[0] == "3 views together · 3 approved"

    def read_stored_layers():
        driver.wait_until_saved()
        stored = [load_stored_labels(directory, name) for name in names]
        return [(labels.metadata["artefacts"].status, np.count_nonzero(labels.get("artefacts"))) for labels in stored]

    driver.press_keys("Q", "L")
    driver.set_tool_option("through", True)
    positions = np.array([view.locate_pixel(index) for index in np.flatnonzero(document.cloud.points[:, 2] < 0.8)])
    (left, top), (right, bottom) = positions.min(axis=0).astype(int) - 3, positions.max(axis=0).astype(int) + 4
    with Project(directory) as colleague:
        colleague.acquire_lock(colleague.items[1])
        driver.drag_mouse(view, QPoint(left, top), QPoint(right, top), QPoint(right, bottom), QPoint(left, bottom))
    assert "v1" in driver.message
    assert read_stored_layers() == [("draft", 20), ("approved", 0), ("draft", 20)]
    assert np.array_equal(load_stored_labels(directory, "v2").get("artefacts"), create_mask(OUTLIER))
    driver.press_keys("Ctrl+Z")
    assert read_stored_layers() == [("approved", 0)] * 3
    driver.press_keys("Ctrl+Y")
    write_labels(directory, "v1", artefacts=create_mask(LEFT))
    driver.wait_until(lambda: np.count_nonzero(driver.get_labels()) == 2 * 20 + 1600, timeout=30_000)
    driver.press_keys("Shift+F3")
    assert np.array_equal(driver.get_labels(), create_mask(OUTLIER))
