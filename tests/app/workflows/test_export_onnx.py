import numpy as np
import onnx
import onnxruntime
import pytest
from objects import write_image_set
from scenes import create_blocks_scan

from scanmend import Project, Scan, load_model, read_image_set

DOCUMENTED_TENSORS = {
    "parts": (["features"], ["maps", "traits", "shapes"]),
    "voxels": (["images", "projections", "rigs", "first"], ["logits", "cube"]),
    "3d-r2n2": (["picture", "state"], ["logits", "next_state"]),
}


@pytest.mark.parametrize("name", DOCUMENTED_TENSORS)
def test_export_onnx_has_documented_tensors_and_same_prediction(tmp_path, cli, name):
    path = tmp_path / "exported.onnx"
    cli("onnx", name, "--out", path)
    graph = onnx.load(path).graph
    tensor_names = tuple([tensor.name for tensor in tensors] for tensors in (graph.input, graph.output))
    assert tensor_names == DOCUMENTED_TENSORS[name]
    image_set = read_image_set(write_image_set(tmp_path / "object"))
    model, exported_model = load_model(name), load_model(path)
    for sample in [create_blocks_scan()] if name == "parts" else [image_set.but(views=1), image_set.but(views=4)]:
        expected = model.predict(sample)
        assert expected.values.any()
        assert np.abs(exported_model.predict(sample).probability - expected.probability).max() < 0.01


def test_export_onnx_gives_same_artefact_masks_at_any_size(cli, simulated_bin_directory, tmp_path):
    cli("onnx", "artefacts", "--out", tmp_path / "exported.onnx")
    model, exported_model, project = (
        load_model("artefacts"),
        load_model(tmp_path / "exported.onnx"),
        Project(simulated_bin_directory),
    )
    scans = [project.read(item) for item in project.items[:2]]
    scans += [
        Scan.from_depth(scans[0].depth[:333, 7:402], scans[0].camera),
        create_blocks_scan(),
        Scan.from_depth(np.zeros((9, 9))),
    ]
    artefact_count = 0
    for scan in scans:
        expected, actual = model.predict(scan), exported_model.predict(scan)
        assert np.mean(np.abs(actual.probability - expected.probability) > 0.01) < 0.001  # rounding flips a few
        assert np.count_nonzero(actual.mask != expected.mask) <= 3 + 0.002 * actual.mask.sum()
        artefact_count += actual.mask.sum()
    assert artefact_count > 3000

    # Without Scanmend, the documented inputs suffice.
    scan = scans[0]
    inputs = {"depth": scan.depth, "focal": scan.camera.focal_length, "intensity": scan.intensity}
    session = onnxruntime.InferenceSession(tmp_path / "exported.onnx")
    (mask,) = session.run(["mask"], {name: np.asarray(value, np.float32) for name, value in inputs.items()})
    assert np.array_equal(mask, exported_model.predict(scan).mask)


def test_export_onnx_keeps_existing_user_file(cli, tmp_path):
    (user_file := tmp_path / "m.onnx").write_bytes(b"my own network")
    assert "m.onnx" in cli("onnx", "artefacts", "--out", user_file, status=1).err
    assert user_file.read_bytes() == b"my own network"


def test_export_onnx_rejects_baseline(cli, tmp_path):
    assert "network" in cli("onnx", "radius", "--out", tmp_path / "m.onnx", status=1).err
