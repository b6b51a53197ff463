"""A window on a project that another process edits too."""

import numpy as np
import pytest
from scenes import LEFT, RIGHT, create_mask, write_labels

from scanmend import Project
from scanmend.app.project.item_locks import ItemLockedError


def test_window_locks_edited_item_and_shows_changes_of_others(create_driver, scan_directory, monkeypatch):
    monkeypatch.setenv("SCANMEND_AUTHOR", "colleague")
    monkeypatch.setattr("scanmend.widgets.session.directory_watcher._RESCAN_INTERVAL_MS", 50)
    other = Project(scan_directory)
    other.acquire_lock(other.items[0])
    driver = create_driver(scan_directory, model="components")
    state_label, changed_names = driver.window.status_bar.save_state_label, []
    driver.workspace.labels_changed.connect(lambda items: changed_names.extend(item.name for item in items))
    driver.press_keys("Shift+Y")
    assert state_label.text().startswith("Locked by colleague on ")
    assert driver.get_labels() is None

    other.write_labels(other.items[0], "artefacts", create_mask(LEFT))
    other.add_tags(other.items[2], "shiny")
    other.close()
    driver.wait_until(lambda: driver.workspace.document is not None and driver.get_labels() is not None)
    np.testing.assert_array_equal(driver.get_labels(), create_mask(LEFT))
    driver.wait_until(lambda: state_label.text() == "Saved" and "c.png" in changed_names)

    driver.window.editing.paint_pixels(np.array([0]), erase=False)
    driver.wait_until_saved()
    with pytest.raises(ItemLockedError):
        write_labels(scan_directory, "a", artefacts=create_mask(RIGHT))
    driver.workspace.step_item(1)
    write_labels(scan_directory, "a", artefacts=create_mask(RIGHT))
