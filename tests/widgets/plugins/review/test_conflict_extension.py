import shutil

import numpy as np
from scenes import LEFT, OUTLIER, RIGHT, create_mask, load_stored_labels, write_labels

from scanmend import Project
from scanmend.widgets.plugins.review.conflicts import ConflictExtension
from scanmend.widgets.plugins.review.version_dialogs import DiffDialog


def test_merge_settle_and_diff(create_driver, scan_directory, tmp_path):
    other_directory = shutil.copytree(scan_directory, tmp_path / "other")
    write_labels(scan_directory, "b", artefacts=create_mask(LEFT, OUTLIER))
    write_labels(other_directory, "b", artefacts=create_mask(RIGHT, OUTLIER))
    driver = create_driver(scan_directory, model="components")
    for command, field, text in (("snapshot", "name_field", "v1"), ("merge_copy", "source_field", other_directory)):
        dialog = driver.open_dialog(command)
        getattr(dialog, field).setText(str(text))
        dialog.accept()
        driver.wait_until_idle()

    driver.press_keys("F9", "Alt+Right")
    panel, item = driver.get_extension(ConflictExtension).panel, driver.workspace.item
    assert f"Agreement: {20 / 3620:.3f}" in panel.summary_label.text()
    assert not panel.buttons["Settle"].isEnabled()
    np.testing.assert_equal(driver.window.scan_presenter.prediction_canvas.values, create_mask(RIGHT, OUTLIER))
    driver.press_keys("Alt+Left")
    assert len(Project(scan_directory).list_conflicts(item)) == 1
    driver.click_widget(panel.buttons["Settle"])

    labels = load_stored_labels(scan_directory, "b")
    np.testing.assert_equal(labels.values["artefacts"], create_mask(LEFT, RIGHT, OUTLIER))
    assert labels.metadata["artefacts"].status == driver.window.project_scores.get_status(item) == "draft"
    assert not Project(scan_directory).list_conflicts(item)
    assert not panel.isVisible()
    driver.open_dialog("diff")
    (dialog,) = driver.window.findChildren(DiffDialog)
    assert dialog.summary_label.text() == "1 modified."
