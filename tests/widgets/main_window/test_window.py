import shutil
import time

import numpy as np
import pytest
import trimesh
from objects import (
    create_camera_poses,
    write_image_set,
)
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLabel, QWidget
from scenes import (
    LEFT,
    OUTLIER,
    create_mask,
    load_stored_labels,
    write_block_scans,
    write_labels,
)
from window_process import select_baseline_model

from scanmend import Export, Project, export
from scanmend.resources import MODELS


@pytest.mark.parametrize(
    "action", ["export", "import", "camera", "classes", "simulate", "label", "views", "meshes", "keys"]
)
def test_cancel_dialog_writes_nothing(create_driver, scan_directory, action):
    driver = create_driver(scan_directory)
    QTest.keyClick(driver.open_dialog(action), Qt.Key.Key_Escape)
    driver.wait_until_idle()
    assert QApplication.activeModalWidget() is None
    assert not (scan_directory / ".scanmend").exists()


def test_labels_show_names_as_plain_text(create_driver, tmp_path):
    directory = write_block_scans(tmp_path / "<b>bin", ["<b>a"])
    write_labels(directory, "<b>a", parts=create_mask(LEFT, value=1, dtype=np.uint16), classes={1: "<b>nut"})
    driver = create_driver(directory, model=str(shutil.copytree(MODELS / "artefacts", tmp_path / "<b>custom")))
    driver.press_keys("Ctrl+T")
    for key in ("F1", "C", "Shift+C", "2"):
        driver.press_keys(key)
        markup_labels = [label for label in driver.window.findChildren(QLabel) if "<b>" in label.text()]
        assert markup_labels
        assert {label.textFormat() for label in markup_labels} == {Qt.TextFormat.PlainText}
        assert not any("<b>" in widget.toolTip() for widget in driver.window.findChildren(QWidget))


@pytest.mark.parametrize(
    ("task", "keys", "step_count"),
    [
        ("artefacts", [*"BELPRFWGIXYTSMJKNADVHOCQZZ12[]", "Ctrl+1", "Ctrl+2", "Ctrl+2", "Shift+T", "Alt+1"], 150),
        ("poses", [*"SIIMMMJXTADCO", "Shift+D", "Alt+2"], 60),
    ],
)
def test_random_edits_of_scans_are_saved(create_driver, scan_directory, tmp_path, task, keys, step_count):
    (tmp_path / "cad").mkdir()
    trimesh.creation.box((180, 180, 100)).export(tmp_path / "cad/block.stl")
    driver, rng = create_driver(scan_directory), np.random.default_rng(1)
    if task == "poses":
        driver.window.task_uis[task].set_cad_path(tmp_path / "cad")
        driver.wait_until_idle()
    keys = [*keys, "Del", "Esc", "Return", "Ctrl+Z", "Ctrl+Y", "Shift+Y", "Shift+C", "F1"]
    for _ in range(step_count):
        driver.press_keys(rng.choice(keys))
        view = (
            driver.cloud_view
            if driver.cloud_view.isVisible() and (rng.random() < 0.4 or not driver.image_view.isVisible())
            else driver.image_view
        )
        corners = [
            view.rect().topLeft() + QPoint(*map(int, rng.integers(1, 260, 2) + np.array([0, 150])))
            for _ in range(rng.integers(1, 5))
        ]
        driver.drag_mouse(view, *corners)
        assert "internal error" not in driver.message
    displayed_labels = {
        item.stem: document.labels.create_snapshot() for item, document in driver.workspace.documents.items()
    }
    driver.close()
    assert any(labels.metadata for labels in displayed_labels.values())
    for stem, labels in displayed_labels.items():
        assert load_stored_labels(scan_directory, stem).metadata == labels.metadata
        for layer in labels.metadata:
            np.testing.assert_array_equal(load_stored_labels(scan_directory, stem).get(layer), labels.get(layer))


def test_random_edits_of_image_sets_are_saved(create_driver, scan_directory):
    select_baseline_model(scan_directory)
    write_image_set(scan_directory / "object", create_camera_poses(4))
    driver, rng = create_driver(scan_directory), np.random.default_rng(2)
    driver.window.predictor.select_model("hull", "voxels")
    keys = [
        *"BBEELPRFWISKNVOCQ[]A",
        *["Ctrl+3"] * 3,
        "Esc",
        "Return",
        "Ctrl+Z",
        "Ctrl+Y",
        "Shift+Y",
        "Shift+C",
        "Shift+M",
        "F1",
        "F4",
        "PgUp",
    ]
    for _ in range(110):
        driver.press_keys(rng.choice(keys))
        if driver.workspace.image_set and rng.random() < 0.06:
            driver.voxels_ui.panel.resolution_combo.activated.emit(int(rng.integers(2)))
        views = [
            view
            for view in (
                driver.window.scan_presenter.image_views[0],
                *driver.voxels_ui.presenter.slice_views,
                *driver.voxels_ui.presenter.voxel_views,
            )
            if view.isVisible()
        ] or [driver.cloud_view]
        view = views[rng.integers(len(views))]
        driver.drag_mouse(
            view,
            *(view.rect().center() + QPoint(*rng.integers(-90, 90, 2).tolist()) for _ in range(rng.integers(1, 5))),
        )
    driver.press_keys("Ctrl+3")
    item, displayed_labels = driver.workspace.item, driver.workspace.document.labels.create_snapshot()
    driver.close()
    saved = Project(scan_directory).labels(item)
    assert saved.metadata == displayed_labels.metadata and len(saved.undo_stack) > 5
    for layer in saved.metadata:
        np.testing.assert_array_equal(saved.get(layer), displayed_labels.get(layer))
    while saved.undo():
        pass
    assert not saved.metadata


def test_close_during_stroke_saves_stroke(create_driver, scan_directory):
    driver = create_driver(scan_directory, model="components")
    driver.press_keys("B")
    QTest.mousePress(
        driver.image_view, Qt.MouseButton.LeftButton, pos=driver.map_pixel_to_position(driver.image_view, 80, 20)
    )
    assert driver.window.status_bar.save_state_label.text() == "Editing…"
    driver.close()
    assert load_stored_labels(scan_directory, "a").get("artefacts")[20, 80] == 255


def test_close_during_export_leaves_no_files(create_driver, tmp_path):
    names = [f"{index:02d}" for index in range(60)]
    directory = write_block_scans(tmp_path / "scans", names)
    for name in names:
        write_labels(directory, name, artefacts=create_mask(OUTLIER))
    driver, job = create_driver(directory, model="components"), Export("png", tmp_path / "out")

    def add_step_delay(progress_callback):
        return lambda steps, total: progress_callback((time.sleep(0.05) or step for step in steps), total)

    driver.workspace.run_project_job(
        "Exporting", lambda project, progress_callback: export(project, job, None, add_step_delay(progress_callback))
    )
    driver.wait_until(lambda: any((tmp_path / "out").rglob("01.artefacts.png")))
    driver.close()
    driver.wait_until(lambda: not any((tmp_path / "out").iterdir()))
