"""Release 0.3 fine-tuned and exported these fixtures on a simulated scan, and computed the expected probabilities."""

import lzma
from pathlib import Path

import numpy as np

from scanmend import Camera, Scan, load_model

FIXTURES = Path(__file__).parents[3] / "fixtures" / "release-0.3"


def assert_matches_release(model):
    with np.load(FIXTURES / "artefact-scan.npz") as arrays:
        depth, intensity, expected = arrays["depth"], arrays["intensity"], arrays["probability"]
    scan = Scan.from_depth(depth, Camera(560.0, 560.0, 60.0, 48.0), depth_scale=1e-4, picture=intensity)
    assert np.count_nonzero((expected > 0.05) & (expected < 0.95)) > 50
    np.testing.assert_allclose(model.predict(scan).probability, expected, atol=0.002)


def test_predict_with_released_model():
    assert_matches_release(load_model(FIXTURES / "artefact-model"))


def test_predict_with_released_onnx_file(tmp_path):
    (tmp_path / "model.onnx").write_bytes(lzma.decompress((FIXTURES / "artefact-model.onnx.xz").read_bytes()))
    assert_matches_release(load_model(tmp_path / "model.onnx"))


def test_predict_with_new_export_of_released_model(cli, tmp_path):
    cli("onnx", FIXTURES / "artefact-model", "--out", tmp_path / "model.onnx")
    assert_matches_release(load_model(tmp_path / "model.onnx"))
