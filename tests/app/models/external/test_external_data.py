import json

import numpy as np
import pytest
from onnx import TensorProto, helper
from scenes import OUTLIER, create_blocks_scan, create_mask

from scanmend import ScanmendError, load_model


def write_model(directory, location, *, in_attribute=False, **fields):
    """Write a model whose logit is an external scalar minus the depth in metres."""
    limit = TensorProto(name="limit", data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL)
    for key, value in {"location": location, **fields}.items():
        limit.external_data.add(key=key, value=str(value))
    nodes = [helper.make_node("Constant", [], ["limit"], value=limit)] * in_attribute
    nodes.append(helper.make_node("Sub", ["limit", "x"], ["y"]))
    inputs, outputs = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, ["h", "w"])] for name in "xy")
    graph = helper.make_graph(nodes, "near", inputs, outputs, [] if in_attribute else [limit])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    directory.mkdir(exist_ok=True)
    card = {"task": "artefacts", "inputs": {"x": {"source": "depth"}}, "outputs": {"logits": "y"}}
    (directory / "model.json").write_text(json.dumps(card))
    (directory / "model.onnx").write_bytes(model.SerializeToString())
    return directory / "model.onnx"


@pytest.mark.parametrize("in_attribute", [False, True])
def test_load_model_reads_and_hashes_sidecar_data(tmp_path, in_attribute):
    path = write_model(tmp_path, "model.onnx.data", in_attribute=in_attribute, offset=4, length=4)
    np.float32([9, 0.7, 9]).tofile(tmp_path / "model.onnx.data")
    model = load_model(path)
    assert np.array_equal(model.predict(create_blocks_scan()).values > 0, create_mask(OUTLIER) > 0)
    np.float32([9, 0.8, 9]).tofile(tmp_path / "model.onnx.data")
    assert load_model(path).id != model.id


@pytest.mark.parametrize("in_attribute", [False, True])
@pytest.mark.parametrize("location", ["../other.bin", "{root}/other.bin", "file_link", "directory_link/other.bin"])
def test_load_model_rejects_data_outside_directory(tmp_path, location, in_attribute):
    np.float32([0.7]).tofile(tmp_path / "other.bin")
    path = write_model(tmp_path / "model", location.format(root=tmp_path), in_attribute=in_attribute)
    (path.parent / "file_link").symlink_to(tmp_path / "other.bin")
    (path.parent / "directory_link").symlink_to(tmp_path)
    with pytest.raises(ScanmendError, match="outside the model's directory"):
        load_model(path)


def test_load_model_ignores_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.float32([0.7]).tofile(tmp_path / "other.bin")
    with pytest.raises(ScanmendError, match=r"'other\.bin', which is missing"):
        load_model(write_model(tmp_path / "model", "other.bin"))


def test_load_model_rejects_truncated_data(tmp_path):
    (tmp_path / "data").write_bytes(b"12")
    with pytest.raises(ScanmendError, match="needs 4 bytes at offset 0"):
        load_model(write_model(tmp_path, "data", length=4))
