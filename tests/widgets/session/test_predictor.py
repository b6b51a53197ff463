import shutil

import numpy as np
import pytest
import safetensors.numpy
from brackets import write_cad
from driver import block_worker
from objects import write_image_set
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from scenes import LEFT, create_mask, load_stored_labels

from scanmend import Project, load_model
from scanmend.app.tasks.poses.prediction import PosePrediction
from scanmend.resources import MODELS


def test_comparison_model_replaces_labels(create_driver, scan_directory):
    driver = create_driver(scan_directory, model="components")
    driver.press_keys("C")
    driver.window.predictor.set_comparison_model("statistical")
    driver.wait_until_idle()
    assert driver.window.display.captions == ["Prediction · statistical", "Prediction · components"]
    assert driver.window.display.scores["iou"] < 1


def test_damaged_model_is_reported_and_editing_continues(create_driver, scan_directory, tmp_path):
    (tmp_path / "card.json").write_text("{")
    driver = create_driver(scan_directory, model=str(tmp_path))
    assert "card.json" in driver.message
    driver.press_keys("I")
    driver.click_mouse(driver.image_view, (30, 40))
    np.testing.assert_array_equal(driver.get_labels(), create_mask(LEFT))


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("kernel failure")])
def test_prediction_error_is_reported_and_editing_continues(create_driver, scan_directory, monkeypatch, error):
    def raise_error(*_):
        raise error

    monkeypatch.setattr("scanmend.inference.artefacts.analysis.analyse_scan", raise_error)
    driver = create_driver(scan_directory)
    assert ("memory" if isinstance(error, MemoryError) else "kernel failure") in driver.message
    driver.press_keys("B")
    driver.click_mouse(driver.image_view, (80, 20))
    driver.wait_until_saved()
    assert load_stored_labels(scan_directory, "a").get("artefacts")[20, 80]


def test_select_model_reloads_changed_weights(create_driver, scan_directory, tmp_path):
    model = shutil.copytree(MODELS / "artefacts", tmp_path / "custom")
    driver = create_driver(scan_directory, model=str(model))
    old_probability = driver.window.predictor.get_prediction().probability
    weights = safetensors.numpy.load_file(model / "weights.safetensors")
    safetensors.numpy.save_file(
        {name: np.zeros_like(weight) for name, weight in weights.items()}, model / "weights.safetensors"
    )
    driver.window.predictor.try_select_model(str(model))
    driver.wait_until_idle()
    new_probability = driver.window.predictor.get_prediction().probability
    assert not np.allclose(new_probability, old_probability, atol=0.01)
    driver.press_keys("Shift+Y")
    assert driver.workspace.document.labels.metadata["artefacts"].model == load_model(model).id


def test_accept_rejects_prediction_of_previous_resolution(create_driver, tmp_path):
    driver = create_driver(write_image_set(tmp_path / "object"), model="hull")
    with block_worker(driver.window.predictor.worker):
        driver.voxels_ui.panel.resolution_combo.activated.emit(1)
        for key in ("Shift+Y", "Shift+M", "Return"):
            QTest.keySequence(driver.window, QKeySequence(key))
        assert driver.get_labels() is None
        assert "still running" in driver.message
        assert driver.window.display.captions[0].endswith("running…")
    driver.wait_until_idle()
    driver.press_keys("Return")
    assert driver.get_labels().shape == (64, 64, 64)


def test_select_part_model_discards_pose_predictions(create_driver, scan_directory, tmp_path, monkeypatch):
    def estimate_no_poses(scan, library, part_model, threshold, _excluded_mask):
        part_model_names.add(part_model.name)  # finding no pose repeats the search in other mesh units
        return PosePrediction.from_poses(scan, library, [], threshold)

    part_model_names = set()
    monkeypatch.setattr("scanmend.app.tasks.poses.predictor.estimate_poses", estimate_no_poses)
    with Project(scan_directory) as project:
        project.set_cad(write_cad(tmp_path / "cad"))
        project.save_settings()
    driver = create_driver(scan_directory / "a.png")
    predictor = driver.window.predictor
    driver.press_keys("Ctrl+4")
    assert part_model_names == {"parts"}
    with block_worker(predictor.worker):
        predictor.select_model("clustering", "parts")
        assert predictor.get_prediction() is None
    driver.wait_until_idle()
    assert part_model_names == {"parts", "clustering"}
