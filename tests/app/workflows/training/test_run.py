import json
from dataclasses import replace

import numpy as np
import pytest
from distinct_scans import write_distinct_scans
from scenes import LEFT, OUTLIER, create_block_ids, create_blocks_scan, create_mask, write_labels, write_png

from scanmend import Project, load_model
from scanmend.app.core.fingerprint import hash_files
from scanmend.app.tasks.artefacts.calibration import MIN_THRESHOLD
from scanmend.app.tasks.training_parameters import TrainingParameters
from scanmend.app.workflows.training.run import train_model


def train_briefly(project_directory, output_directory, parent=None, **options):
    parameters = TrainingParameters(minutes=0.001, rehearsal=0)
    list(train_model([Project(project_directory)], "artefacts", output_directory, parent, parameters, **options))
    return load_model(output_directory).card


def test_train_from_scratch_learns_and_records_command(cli, tmp_path):
    directory, output_directory = tmp_path / "scans", tmp_path / "model"
    for name in write_distinct_scans(directory, "abc"):
        write_labels(directory, name, artefacts=create_mask(OUTLIER))
    steps = []
    arguments = [Project(directory)], "artefacts", output_directory, None, TrainingParameters(minutes=60)
    steps.extend(train_model(*arguments, command="the command", should_stop=lambda: len(steps) > 250))
    expected_names = {"card.json", "params.json", "scanmend-history.json", "weights.safetensors"}
    assert {path.name for path in output_directory.iterdir()} == expected_names
    model = load_model(output_directory)
    np.testing.assert_array_equal(model.predict(create_blocks_scan()).values, create_mask(OUTLIER))
    assert (model.card.training["command"], model.card.scores["after"]) == ("the command", 1)
    result = json.loads(cli("evaluate", directory, "--task", "artefacts", "--model", output_directory, "--json").out)
    assert (len(result["items"]), len(result["trained_on"])) == (1, 2)


def test_train_adopts_project_classes(cli, scan_directory, tmp_path):
    write_labels(scan_directory, "a", origin="synthetic", parts=create_block_ids(), classes={1: "nut", 2: "bolt"})
    cli("train", scan_directory, "--task", "parts", "--out", tmp_path / "model", "--minutes", 0.02)
    card = load_model(tmp_path / "model").card
    assert card.classes == ["bolt", "nut"]
    assert "image" not in card.architecture
    assert card.parent == f"parts {load_model('parts').id}"
    assert str(tmp_path) not in (tmp_path / "model/card.json").read_text()


def test_train_adds_image_input_for_real_scans_with_images(cli, scan_directory, tmp_path):
    write_png(scan_directory / "a.color.png", np.dstack([create_mask(LEFT)] * 3))
    write_labels(scan_directory, "a", parts=create_block_ids())
    parameters = TrainingParameters(minutes=0.001, rehearsal=0, learning_rate=0.01)
    list(train_model([Project(scan_directory)], "parts", tmp_path / "model", load_model("parts"), parameters))
    cli("onnx", tmp_path / "model", "--out", tmp_path / "model.onnx")

    model, scan = load_model(tmp_path / "model.onnx"), Project(scan_directory).read(Project(scan_directory)[0])
    assert model.card.inputs == "depth, normals, image"
    assert model.predict(scan).scores != model.predict(replace(scan, picture=None)).scores


def test_train_resumes_only_with_same_validation_set(scan_directory, tmp_path):
    for name in write_distinct_scans(scan_directory, "ab"):
        write_labels(scan_directory, name, artefacts=create_mask(OUTLIER))
    project = Project(scan_directory)
    arguments = [project], "artefacts", tmp_path / "model", None, TrainingParameters(minutes=0.2)
    checkpoint = next(step for step in train_model(*arguments) if step.checkpoint)
    assert next(train_model(*arguments)).seconds == checkpoint.seconds > 0
    assert next(train_model(*arguments, validation_items=project.items[:1])).seconds == 0


def test_train_rejects_missing_labels_and_unsuitable_parent(cli, scan_directory, tmp_path):
    arguments = "train", scan_directory, "--task", "artefacts", "--out", tmp_path / "model", "--from"
    assert "approved" in cli(*arguments, "scratch", status=1).err
    write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER))
    assert "finds parts" in cli(*arguments, "parts", status=1).err
    assert "no trainable network" in cli(*arguments, "radius", status=1).err
    assert not (tmp_path / "model").exists()


def test_train_keeps_other_files_in_output_directory(scan_directory, tmp_path):
    write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER))
    output_directory = tmp_path / "model"
    (output_directory / "checkpoint/best").mkdir(parents=True)
    (output_directory / "checkpoint/best/epoch-9.pt").write_text("user data")
    train_briefly(scan_directory, output_directory)
    parent = load_model(output_directory)
    assert train_briefly(scan_directory, output_directory, parent).parent == f"model {parent.id}"
    assert (output_directory / "checkpoint/best/epoch-9.pt").read_text() == "user data"


@pytest.mark.parametrize("corrected_names", ["", "ghi"])
def test_train_never_validates_on_predictions_or_parent_samples(tmp_path, corrected_names):
    directory = tmp_path / "bin"
    names = write_distinct_scans(directory, "abcdef" + corrected_names)
    for name in names:
        write_labels(directory, name, origin="prediction" if name in "abc" else "drawn", artefacts=create_mask(OUTLIER))
    parent = load_model("artefacts")
    parent_hashes = {hash_files(directory / f"{name}.png")[:16]: "" for name in "def"}
    card = train_briefly(
        directory, tmp_path / "model", replace(parent, card=replace(parent.card, training_sample_hashes=parent_hashes))
    )
    validation_names = set(card.scores["held_out"])
    assert validation_names <= {f"bin/{name}.png" for name in corrected_names}
    assert bool(validation_names) == bool(corrected_names)
    assert len(card.training_sample_hashes) == len(names) - len(validation_names)


def test_train_holds_out_explicit_validation_items(tmp_path):
    directory = tmp_path / "bin"
    for name in write_distinct_scans(directory, "abc"):
        write_labels(directory, name, origin="multi-view", artefacts=create_mask(OUTLIER))
    card = train_briefly(directory, tmp_path / "model", validation_items=Project(directory).items[1:])
    assert card.scores["validation_scenes"] == [["bin/b.png", "bin/c.png"]]
    assert list(card.training_sample_hashes) == [hash_files(directory / "a.png")[:16]]


def test_train_use_keeps_current_model_with_one_validation_scene(cli, tmp_path):
    directory = tmp_path / "bin"
    for name in write_distinct_scans(directory, "abc"):
        write_labels(directory, name, artefacts=create_mask(OUTLIER, LEFT))
    (tmp_path / "params.json").write_text('{"rehearsal": 0, "minutes": 0.001}')
    options = "--out", tmp_path / "model", "--params", tmp_path / "params.json", "--use"
    assert "this run had 1" in cli("train", directory, "--task", "artefacts", *options).out
    assert Project(directory).settings.models == {}


def test_train_calibrates_threshold_on_validation_labels(tmp_path):
    directory = tmp_path / "bin"
    for name in write_distinct_scans(directory, "ab"):
        write_labels(directory, name, artefacts=create_mask(OUTLIER))
    parent = load_model("artefacts")
    parent = replace(parent, card=replace(parent.card, threshold=0.99))
    card = train_briefly(directory, tmp_path / "model", parent, validation_items=Project(directory).items[1:])
    assert card.threshold == MIN_THRESHOLD


def test_train_on_snapshot_omits_test_item_and_names_version(cli, tmp_path):
    directory = tmp_path / "scans"
    for name in write_distinct_scans(directory, "ab"):
        write_labels(directory, name, artefacts=create_mask(OUTLIER))
    cli("split", directory, "b.png", "--pin", "test")
    cli("snapshot", directory, "v1")
    write_labels(directory, "a", status="rejected", artefacts=create_mask(LEFT))
    options = "--task", "artefacts", "--from", "scratch", "--minutes", 0.001, "--workers", 0
    cli("train", directory, "--snapshot", "v1", "--out", tmp_path / "model", *options)
    card = load_model(tmp_path / "model").card
    assert list(card.training_sample_hashes) == [hash_files(directory / "a.png")[:16]]
    assert card.data == ["scans (snapshot v1): 1 approved scan"]
