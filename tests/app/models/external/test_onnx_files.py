import json
import lzma
import pickle
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper
from scenes import OUTLIER, create_blocks_scan, create_mask

from scanmend import ScanmendError, load_model

FIXTURES = Path(__file__).parents[3] / "fixtures" / "release-0.3"


def write_near_points_model(path, **card):
    """Write a model whose logit is 700 minus the depth in millimetres, and its sidecar card."""
    limit = helper.make_tensor("limit", TensorProto.FLOAT, [], [700])
    value_infos = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 1, "h", "w"])] for name in "xy"]
    graph = helper.make_graph([helper.make_node("Sub", ["limit", "x"], ["y"])], "near", *value_infos, [limit])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10), path)
    inputs = {"x": {"source": "depth", "layout": "NCHW", "scale": 1000}}
    content = {"task": "artefacts", "inputs": inputs, "outputs": {"logits": "y"}} | card
    path.with_suffix(".json").write_text(json.dumps(content))
    return path


@pytest.mark.parametrize("card", [{}, {"size": [322, 242]}])
def test_load_onnx_predicts_with_sidecar_card(tmp_path, card):
    model = load_model(write_near_points_model(tmp_path / "near.onnx", **card), "artefacts")
    assert np.array_equal(model.predict(create_blocks_scan()).values, create_mask(OUTLIER))


def test_load_onnx_rejects_invalid_or_missing_card(tmp_path):
    with pytest.raises(ScanmendError, match=r"outputs of near\.onnx are y"):
        load_model(write_near_points_model(tmp_path / "near.onnx", outputs={"logits": "z"}))
    (tmp_path / "near.json").unlink()
    with pytest.raises(ScanmendError, match="needs a card"):
        load_model(tmp_path / "near.onnx")


def test_load_onnx_rejects_unavailable_device(tmp_path, monkeypatch):
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    monkeypatch.setenv("SCANMEND_DEVICE", "cuda:1")
    with pytest.raises(ScanmendError, match="cannot use the device cuda:1"):
        load_model(write_near_points_model(tmp_path / "near.onnx"))


def test_load_onnx_passes_device_and_thread_count_to_runtime(tmp_path, monkeypatch):
    calls = []

    class RecordingSession(onnxruntime.InferenceSession):
        def __init__(self, content, options, providers):
            calls.append((options.intra_op_num_threads, providers))
            super().__init__(content, options, ["CPUExecutionProvider"])

    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr("onnxruntime.InferenceSession", RecordingSession)
    monkeypatch.setenv("SCANMEND_DEVICE", "cuda:1")
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    with pytest.raises(ScanmendError, match="cannot use the device"):  # the session has fallen back to the CPU
        load_model(write_near_points_model(tmp_path / "near.onnx"))
    assert calls == [(3, [("CUDAExecutionProvider", {"device_id": "1"})])]


@pytest.fixture
def released_part_model(tmp_path):
    """A tiny two-class model that release 0.3 trained on the blocks scan and exported."""
    (tmp_path / "model.onnx").write_bytes(lzma.decompress((FIXTURES / "part-model.onnx.xz").read_bytes()))
    return load_model(tmp_path / "model.onnx")


def test_load_onnx_reproduces_prediction_of_released_part_model(released_part_model):
    prediction = released_part_model.predict(create_blocks_scan())
    with np.load(FIXTURES / "part-prediction.npz") as expected:
        assert expected["ids"].max() >= 2
        assert np.count_nonzero(prediction.values != expected["ids"]) < 10
        assert list(prediction.scores.values()) == pytest.approx(expected["scores"], abs=0.002)
        assert list(prediction.classes.values()) == expected["classes"].tolist()


def test_exported_model_rejects_pickling(released_part_model):
    # The torch network of such a model lacks the graph's weights, so a worker must not rebuild it.
    with pytest.raises(ScanmendError, match="cannot be sent to another machine"):
        pickle.dumps(released_part_model)
