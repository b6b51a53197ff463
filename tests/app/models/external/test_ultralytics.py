import numpy as np
import pytest
from constant_graphs import write_constant_graph

from scanmend import Scan, ScanmendError, load_model
from scanmend.app.models.external.ultralytics import UltralyticsInterface

IMAGE = np.full((64, 128, 3), (255, 0, 51), np.uint8)
SCAN = Scan.from_depth(np.ones((64, 128), np.float32), depth_scale=1, picture=IMAGE)
METADATA = {"task": "segment", "names": "{0: 'nut', 1: 'bolt'}", "imgsz": "[64, 64]", "stride": "32"}
PROTOTYPES = np.ones((1, 3, 16, 16))
PROTOTYPES[0, 1, :, 12:] = -1
"""The second prototype excludes x >= 48 of the input, which is x >= 96 of the scan."""
RAW_DETECTIONS = np.array(
    [
        [12, 24, 16, 8, 0.9, 0.0, 1, 0, 0],
        [13, 24, 16, 8, 0.8, 0.0, 1, 0, 0],  # a duplicate of the first
        [48, 40, 16, 8, 0.1, 0.4, 0, 1, 0],
        [30, 30, 4, 4, 0.1, 0.0, 1, 0, 0],  # below the threshold
    ]
).T[None]
SUPPRESSED_DETECTIONS = np.array([[[4, 20, 20, 28, 0.9, 0, 1, 0, 0], [40, 36, 56, 44, 0.4, 1, 0, 1, 0], [0] * 9]])


def write_export(directory, detections, **metadata):
    outputs = {"output0": detections, "output1": PROTOTYPES}
    return write_constant_graph(directory / "best.onnx", [1, 3, 64, 64], outputs, METADATA | metadata)


@pytest.mark.parametrize("detections", [RAW_DETECTIONS, SUPPRESSED_DETECTIONS], ids=["raw", "nms"])
def test_predict_maps_letterboxed_masks_to_scan(tmp_path, detections):
    prediction = load_model(write_export(tmp_path, detections), "parts").predict(SCAN)
    expected_ids = np.zeros(SCAN.shape, int)
    expected_ids[8:24, 8:40], expected_ids[40:56, 80:96] = 1, 2
    assert np.array_equal(prediction.values, expected_ids)
    assert prediction.metadata.classes == {1: "nut", 2: "bolt"}


def test_compute_input_pads_rgb_image():
    images = UltralyticsInterface.from_metadata(METADATA).compute_input(SCAN)
    assert images[0, :, 16, 0] == pytest.approx([1, 0, 0.2])
    assert images[0, :, 15, 0] == pytest.approx([114 / 255] * 3)


def test_load_model_applies_sidecar_card(tmp_path):
    (tmp_path / "best.json").write_text('{"threshold": 0.5, "classes": ["M6 nut", "M6 bolt"]}')
    assert load_model(write_export(tmp_path, RAW_DETECTIONS)).predict(SCAN).metadata.classes == {1: "M6 nut"}


def test_load_model_rejects_detection_export(tmp_path):
    with pytest.raises(ScanmendError, match="task is 'detect'"):
        load_model(write_export(tmp_path, RAW_DETECTIONS, task="detect"))
