import threading

import numpy as np
import pytest
from driver import NO_MODIFIER, SHIFT, grab_pixels
from objects import compute_iou, create_camera_poses, write_image_set
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QApplication
from sam_stubs import IMAGE_OBJECTS, ObjectSam
from scenes import LEFT, RIGHT, SHAPE, create_mask, read_png, write_labels, write_png

from scanmend.app.photogrammetry.mosaic_segmenter import MosaicSegmenter
from scanmend.widgets.plugins.click import masks
from scanmend.widgets.plugins.click.extension import ClickSegmentationExtension
from scanmend.widgets.plugins.click.section import MaskSource

OVERLAPPING_PART = np.s_[20:36, 10:30]


def test_click_keeps_other_parts(scan_directory, create_driver):
    part_ids = create_mask(OVERLAPPING_PART, value=1, dtype=np.uint16)
    write_labels(scan_directory, "a", parts=part_ids, classes={1: "nut"})
    driver = create_driver(scan_directory)
    driver.window.predictor.set_task("parts")
    driver.wait_until_idle()
    driver.press_keys("Z")

    driver.click_mouse(driver.image_view, (80, 15))
    assert np.array_equal(driver.get_labels(), part_ids) and "No part is there" in driver.message

    driver.click_mouse(driver.image_view, (40, 50))
    assert (driver.get_labels()[OVERLAPPING_PART] == 1).all() and (driver.get_labels()[LEFT] == 2).mean() > 0.9


def test_click_rejects_whole_photo(tmp_path, create_driver, monkeypatch):
    driver = create_driver(write_image_set(tmp_path / "object", create_camera_poses(2)))
    images = driver.workspace.image_set
    mask = np.zeros(images.shape, bool)
    images.get_tile(mask, 0)[:] = True
    monkeypatch.setattr(MosaicSegmenter, "predict_mask", lambda *_: mask)
    extension = driver.get_extension(ClickSegmentationExtension)
    extension.applier.segment_at_pixel(int(mask.argmax()), is_correction=False)
    driver.wait_until_idle()
    assert not driver.workspace.document.labels.metadata and "No part is there" in driver.message


def test_shift_click_extends_clicked_part(scan_directory, create_driver):
    driver = create_driver(scan_directory)
    driver.window.predictor.set_task("parts")
    driver.wait_until_idle()
    driver.press_keys("Z")
    driver.click_mouse(driver.image_view, (40, 50))
    [part] = driver.window.editing.selection
    driver.click_mouse(driver.cloud_view, (110, 70), modifier=SHIFT)
    assert compute_iou(driver.get_labels() == part, create_mask(LEFT, RIGHT)) > 0.95


def test_click_shows_sam_state_and_cycles_alternatives(scan_directory, create_driver, monkeypatch):
    write_png(scan_directory / "a.depth.png", read_png(scan_directory / "a.png"))
    (scan_directory / "a.png").unlink()
    write_png(scan_directory / "a.color.png", np.full((*SHAPE, 3), 200, np.uint8))
    may_load = threading.Event()
    monkeypatch.setattr(masks, "find_sam", lambda: scan_directory)
    monkeypatch.setattr(masks, "load_sam", lambda _: may_load.wait(60))
    monkeypatch.setattr("scanmend.widgets.dialogs.sam.ensure_sam_available", lambda *_, **__: None)
    monkeypatch.setattr("scanmend.app.tasks.parts.colour_predictor.SamPredictor", lambda *_: ObjectSam())
    driver = create_driver(scan_directory)
    section = driver.get_extension(ClickSegmentationExtension).section
    driver.press_keys("Ctrl+2")
    driver.window.editing.set_tool("click")
    assert section.source is MaskSource.SAM_LOADING
    may_load.set()
    driver.wait_until_idle()
    assert section.source is MaskSource.SAM_READY

    driver.click_mouse(driver.image_view, (100, 70))
    [part] = driver.window.editing.selection
    assert compute_iou(driver.window.editing.editor.values == part, create_mask(RIGHT)) > 0.95
    assert len(driver.image_view.canvas.overlays["click alternatives"].outlines) == 2
    driver.press_keys("Shift+Z")
    assert compute_iou(driver.get_labels() == part, create_mask(IMAGE_OBJECTS[1])) > 0.95
    driver.press_keys("Shift+Z")
    driver.click_mouse(driver.image_view, (100, 70))
    assert "already has this mask" in driver.message


def test_hover_previews_mask_in_both_views(create_driver, scan_directory):
    driver = create_driver(scan_directory, model="components")
    driver.window.predictor.select_model("clustering", "parts")
    driver.press_keys("Ctrl+2", "Z")
    views = driver.image_view, driver.cloud_view
    brightness_before = [grab_pixels(view).sum() for view in views]
    position = QPointF(driver.map_pixel_to_position(driver.image_view, 40, 50))
    buttons = Qt.MouseButton.NoButton, Qt.MouseButton.NoButton, NO_MODIFIER
    QApplication.sendEvent(driver.image_view, QMouseEvent(QEvent.Type.MouseMove, position, position, *buttons))
    driver.wait_until_idle()
    assert driver.image_view.canvas.overlays["click"].box == pytest.approx((20, 30, 40, 40), abs=2)
    assert all(grab_pixels(view).sum() > before for view, before in zip(views, brightness_before, strict=True))
    assert driver.get_labels() is None
