import os
import subprocess
import threading

import numpy as np
import pytest
import trimesh
from brackets import write_cad, write_poses, write_scan
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from scenes import (
    LEFT,
    OUTLIER,
    create_blocks_depth,
    create_mask,
    load_stored_labels,
    read_png,
    write_labels,
    write_png,
)
from window_process import select_baseline_model, start_window_process

from scanmend import Export, export
from scanmend.app.utils.progress import CancelledError

PAINT_SCRIPT = """
driver.press_keys("F2", "B")
driver.window.editing.options["size"] = 1
for x in range(161):
    driver.click_mouse(driver.image_view, (x, int(sys.argv[3])))
    driver.wait_until_saved()
    print(x + 1, flush=True)
"""


def test_load_error_is_reported_and_other_scans_open(create_driver, scan_directory):
    (scan_directory / "a.png").write_bytes((scan_directory / "a.png").read_bytes()[:100])
    driver = create_driver(scan_directory, model="components")
    assert "a.png" in driver.image_view.canvas.message
    assert driver.window.item_list.describe_item(driver.workspace.item)[0] == "unreadable"
    driver.press_keys("B")
    QTest.mouseClick(driver.image_view, Qt.MouseButton.LeftButton)
    driver.press_keys("D")
    assert driver.image_view.canvas.image.shape == create_blocks_depth().shape


def test_rescan_lists_new_file(create_driver, scan_directory):
    driver = create_driver(scan_directory, model="components")
    write_png(scan_directory / "d.png", create_blocks_depth())
    driver.wait_until(lambda: len(driver.workspace.ordered_items) == 4, timeout=10_000)


def test_rescan_follows_renamed_scan_and_directory(create_driver, labelled_directory, tmp_path):
    driver = create_driver(labelled_directory, model="components")
    (labelled_directory / "a.png").rename(labelled_directory / "z.png")
    driver.window.editing.paint_pixels(np.flatnonzero(create_mask(LEFT)), erase=False)
    driver.wait_until(
        lambda: driver.workspace.item.name == "z.png" and driver.workspace.document is not None, timeout=20_000
    )
    np.testing.assert_array_equal(driver.get_labels(), create_mask(OUTLIER, LEFT))

    labelled_directory.rename(tmp_path / "t")
    driver.press_keys("Ctrl+Z")
    driver.wait_until_saved()
    assert not labelled_directory.exists()
    np.testing.assert_array_equal(load_stored_labels(tmp_path / "t", "z").get("artefacts"), create_mask(OUTLIER))
    driver.wait_until(lambda: driver.workspace.item.directory == tmp_path / "t", timeout=20_000)
    assert driver.workspace.item.name == "z.png"


def test_mesh_edit_outdates_labels_and_prediction(tmp_path, create_driver, cli):
    directory, cad = write_scan(tmp_path / "scans", "a"), write_cad(tmp_path / "cad")
    cli("import", directory, write_poses(tmp_path / "poses", "a"), "--cad", cad, "--approve")
    driver = create_driver(directory)
    driver.window.predictor.set_task("poses")
    driver.wait_until_idle()
    assert len(driver.window.predictor.get_prediction()) == 2
    trimesh.creation.box((9000, 30, 20)).export(cad / "bracket.stl")
    driver.wait_until(lambda: "9,000.0 mm long" in driver.window.predictor.error_message, timeout=20_000)
    driver.wait_until_idle()
    assert driver.window.predictor.get_prediction() is None
    assert driver.window.item_list.describe_item(driver.workspace.item)[0] == "outdated"


def test_approve_renews_only_current_layer(create_driver, labelled_directory, tmp_path, cli):
    write_png(labelled_directory / "a.png", create_blocks_depth() + 7)
    driver = create_driver(labelled_directory, model="components")
    assert driver.window.item_list.describe_item(driver.workspace.item)[0] == "outdated"
    driver.press_keys("Return")
    driver.wait_until_saved()
    output = cli("export", labelled_directory, "--format", "png", "--approved", "--out", tmp_path / "out")
    assert "Left out: a.png has outdated parts labels" in output.out
    np.testing.assert_array_equal(read_png(tmp_path / "out/a.artefacts.png"), create_mask(OUTLIER))
    assert not (tmp_path / "out/a.parts.png").exists()


def test_changed_source_is_flagged_until_approved(create_driver, scan_directory):
    write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER))
    write_png(scan_directory / "a.png", create_blocks_depth() + 1)
    driver = create_driver(scan_directory, model="components")
    assert "has changed" in driver.window.inspector.notes_label.text()
    driver.press_keys("Return", "A")
    assert "has changed" not in driver.window.inspector.notes_label.text()


def test_failed_save_is_reported_and_retried(create_driver, scan_directory, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    driver = create_driver(scan_directory, model="components")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", raise_disk_full)
        driver.press_keys("Shift+Y")
        driver.wait_until(lambda: driver.window.status_bar.save_state_label.text() == "Not saved")
        assert "No space left" in driver.message
    driver.wait_until_saved()
    np.testing.assert_array_equal(load_stored_labels(scan_directory, "a").get("artefacts"), create_mask(OUTLIER))


def test_edit_reloads_labels_changed_by_other_process(create_driver, scan_directory):
    driver = create_driver(scan_directory)
    write_labels(scan_directory, "a", origin="drawn", artefacts=create_mask(LEFT))
    driver.press_keys("Shift+Y")
    assert "Someone else changed" in driver.message
    np.testing.assert_array_equal(driver.get_labels(), create_mask(LEFT))


def test_deleted_source_keeps_labels_and_is_reported_by_export(create_driver, scan_directory, tmp_path):
    driver = create_driver(scan_directory, model="components")
    driver.press_keys("B")
    item = driver.workspace.item  # The window moves to the next item once it notices the deletion.
    content = (scan_directory / "a.png").read_bytes()
    (scan_directory / "a.png").unlink()
    driver.click_mouse(driver.image_view, (80, 20))
    driver.wait_until_saved()
    job = Export("png", tmp_path / "out")
    driver.workspace.run_project_job(
        "Exporting", lambda project, progress_callback: export(project, job, [item], progress_callback)
    )
    driver.wait_until_idle()
    assert "a.png" in driver.message
    (scan_directory / "a.png").write_bytes(content)
    assert load_stored_labels(scan_directory, "a").get("artefacts")[20, 80]


def test_killed_process_keeps_saved_edits(scan_directory):
    select_baseline_model(scan_directory)
    for row, delay_seconds in enumerate(np.random.default_rng(0).uniform(0.02, 0.3, 3), 20):
        with start_window_process(PAINT_SCRIPT, scan_directory, str(row)) as child:
            first_line = child.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(delay_seconds)
            child.kill()
            saved_count = int((first_line + child.stdout.read()).split()[-1])
        assert load_stored_labels(scan_directory, "a").get("artefacts")[row, :saved_count].all()


def test_edit_is_rejected_while_job_changes_labels(driver):
    release_event = threading.Event()

    def wait_for_release(_project, _progress_callback):
        release_event.wait(20)
        raise CancelledError

    driver.workspace.run_project_job("Importing", wait_for_release, changes_labels=True)
    driver.window.editing.paint_pixels(np.array([0]), erase=False)
    is_edited, message = driver.get_labels().any(), driver.message
    release_event.set()
    driver.wait_until_idle()
    assert not is_edited and "Editing is disabled" in message
    driver.window.editing.paint_pixels(np.array([0]), erase=False)
    assert driver.get_labels()[0, 0] == 255
