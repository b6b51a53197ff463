from driver import find_artefact_pixels, grab_pixels
from PySide6.QtWidgets import QFileDialog

from scanmend import ScanmendError
from scanmend.app.project.label_store import LabelStore


def test_edit_in_read_only_directory_prompts_for_store(create_driver, scan_directory, tmp_path, monkeypatch):
    prepare_writing = LabelStore.prepare_writing

    def reject_project_directory(store):
        if store.path.parent == scan_directory:
            raise ScanmendError("Read-only file system")
        return prepare_writing(store)

    monkeypatch.setattr(LabelStore, "prepare_writing", reject_project_directory)
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path / "store"))
    driver = create_driver(scan_directory)
    driver.press_keys("Shift+Y", "Shift+Y")
    driver.close()
    assert create_driver(scan_directory).get_labels() is not None
    assert not (scan_directory / ".scanmend").exists()


def test_open_demo_shows_prediction(create_driver):
    driver = create_driver()
    driver.open_dialog("demo")
    assert driver.window.display.captions[0] == "Prediction · artefacts"
    assert find_artefact_pixels(grab_pixels(driver.cloud_view)).sum() > 100
