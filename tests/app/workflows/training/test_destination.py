import shutil

import pytest
from scenes import OUTLIER, create_mask, write_labels

from scanmend import ScanmendError
from scanmend.app.workflows.training.destination import check_destination
from scanmend.resources import MODELS


@pytest.mark.parametrize("name", ["params.json", "card.json", "weights.safetensors"])
def test_train_rejects_foreign_file_in_output_directory(cli, scan_directory, tmp_path, name):
    write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER))
    (output_directory := tmp_path / "model").mkdir()
    (output_directory / name).write_text('{"seed": 3}')
    assert name in cli("train", scan_directory, "--task", "artefacts", "--out", output_directory, status=1).err
    assert {path.name: path.read_text() for path in output_directory.iterdir()} == {name: '{"seed": 3}'}


def test_check_destination_rejects_bundled_model_directory(tmp_path):
    (tmp_path / "link").symlink_to(MODELS / "artefacts")
    with pytest.raises(ScanmendError, match="bundled"):
        check_destination(tmp_path / "link", "artefacts")


def test_check_destination_rejects_unknown_params_file(tmp_path):
    directory = shutil.copytree(MODELS / "artefacts", tmp_path / "model")
    check_destination(directory, "artefacts")
    (directory / "params.json").write_text('{"exposure": 3}')
    with pytest.raises(ScanmendError, match=r"params\.json"):
        check_destination(directory, "artefacts")


def test_check_destination_rejects_model_of_other_task(tmp_path):
    with pytest.raises(ScanmendError, match="a model for artefacts"):
        check_destination(shutil.copytree(MODELS / "artefacts", tmp_path / "model"), "parts")
