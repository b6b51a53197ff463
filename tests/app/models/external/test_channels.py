import json

import numpy as np
import pytest
from constant_graphs import write_constant_graph

from scanmend import Scan, ScanmendError, load_model

SCAN = Scan.from_depth(np.ones((8, 12), np.float32), depth_scale=1)
CLASS_MAP = np.zeros(SCAN.shape, int)
CLASS_MAP[:2, :2] = CLASS_MAP[6:, 10:] = 1
CLASS_MAP[:2, 2:6] = 2
LOGITS = np.stack([np.where(index == CLASS_MAP, 9.0, 5.0) for index in range(3)])[None]
"""Every logit is positive, so a sigmoid of one channel would mark all pixels."""


def predict_with_card(directory, logits, task="artefacts", **card):
    path = write_constant_graph(directory / "net.onnx", SCAN.shape, {"y": logits})
    content = {"task": task, "inputs": {"x": {"source": "depth"}}, "outputs": {"logits": "y"}} | card
    path.with_suffix(".json").write_text(json.dumps(content))
    return load_model(path).predict(SCAN)


@pytest.mark.parametrize("logits", [LOGITS, np.moveaxis(LOGITS, 1, -1)], ids=["NCHW", "NHWC"])
def test_predict_marks_selected_channel_or_argmax(tmp_path, logits):
    assert np.array_equal(predict_with_card(tmp_path, logits, channel=2).mask, CLASS_MAP == 2)
    assert np.array_equal(predict_with_card(tmp_path, logits).mask, CLASS_MAP > 0)


def test_predict_resizes_low_resolution_channels(tmp_path):
    prediction = predict_with_card(tmp_path, np.moveaxis(LOGITS[..., ::2, ::2], 1, -1), size=[12, 8], channel=1)
    assert np.array_equal(prediction.mask, CLASS_MAP == 1)


@pytest.mark.parametrize("classes", [["nut", "bolt"], ["background", "nut", "bolt"]])
def test_predict_splits_classes_into_connected_parts(tmp_path, classes):
    prediction = predict_with_card(tmp_path, LOGITS, "parts", classes=classes)
    parts = [(name, np.count_nonzero(prediction.values == part_id)) for part_id, name in prediction.classes.items()]
    assert sorted(parts) == [("bolt", 8), ("nut", 4), ("nut", 4)]
    assert set(predict_with_card(tmp_path, LOGITS, "parts", classes=classes, channel=2).classes.values()) == {"bolt"}


def test_predict_rejects_missing_channel(tmp_path):
    with pytest.raises(ScanmendError, match="channel 3, but the output has channels 0 to 2"):
        predict_with_card(tmp_path, LOGITS, channel=3)
