import numpy as np
import pytest
import torch
from small_sam import create_small_sam

from scanmend.app.core.errors import ScanmendError
from scanmend.app.io import sam_weights as sam_files
from scanmend.inference.sam.prompt import Prompt


@pytest.fixture(scope="module")
def saved_model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sam")
    reference = create_small_sam()
    reference.save_pretrained(directory)
    return directory, reference


@pytest.mark.parametrize("runtime", ["onnx_runtime", "torch"])
def test_decode_matches_transformers(saved_model, monkeypatch, runtime):
    if runtime == "torch":  # the name of a device other than the default selects torch
        monkeypatch.setenv("SCANMEND_DEVICE", "cpu:0")
    directory, reference = saved_model
    sam = sam_files.load_sam(directory)
    rng = np.random.default_rng(0)
    image = rng.integers(0, 255, (256, 256, 3), np.uint8)
    previous_logits = rng.normal(size=(64, 64)).astype(np.float32)

    masks = sam.decode_masks(
        sam.embed_image(image), Prompt(((40, 90),), ((200, 30),), (10, 20, 150, 170)), previous_logits
    )

    pixels = (image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    inputs = {
        "pixel_values": torch.tensor(pixels, dtype=torch.float32).permute(2, 0, 1)[None],
        "input_points": torch.tensor([[[[40.0, 90], [200, 30]]]]),
        "input_labels": torch.tensor([[[1, 0]]]),
        "input_boxes": torch.tensor([[[10.0, 20, 150, 170]]]),
        "input_masks": torch.tensor(previous_logits)[None, None],
    }
    with torch.no_grad():
        outputs = [reference(**inputs, multimask_output=is_multimask) for is_multimask in (False, True)]
    expected = torch.cat([output.pred_masks[0, 0] for output in outputs]).numpy()
    np.testing.assert_allclose(masks.logits, expected, atol=expected.std() / 500)
    np.testing.assert_allclose(masks.scores, torch.cat([output.iou_scores[0, 0] for output in outputs]), atol=1e-3)


def test_remember_sam_stores_only_valid_directory(saved_model, tmp_path):
    assert sam_files.find_sam() is None
    with pytest.raises(ScanmendError, match="is not a SAM directory"):
        sam_files.set_sam_directory(tmp_path)
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "model.safetensors").write_bytes(b"truncated")
    with pytest.raises(ScanmendError, match=r"Cannot read .*model\.safetensors"):
        sam_files.set_sam_directory(tmp_path)
    assert sam_files.find_sam() is None

    sam_files.set_sam_directory(saved_model[0])
    assert sam_files.find_sam() == saved_model[0]


def test_load_sam_offline_names_environment_variable(capsys):
    with pytest.raises(sam_files.SamUnavailableError, match="SCANMEND_SAM"):
        sam_files.load_sam()
    assert "Downloading facebook/sam2.1-hiera-tiny" in capsys.readouterr().err
