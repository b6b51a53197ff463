"""The models that build on a part model use the project's."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from brackets import write_cad
from scenes import SHAPE, create_blocks_scan, create_mask, write_labels

from scanmend import Project, ScanmendError, evaluate, load_model
from scanmend.app.models.model_card import read_card, write_card
from scanmend.app.models.registry import (
    get_model_revision,
    get_models_directory,
    load_part_model,
    select_model,
    set_current_model,
)
from scanmend.resources import MODELS

VALIDATED_SCORES = {
    "before": 0.5,
    "after": 0.7,
    "held_out": {name: {"before": 0.5, "after": 0.7} for name in "xyz"},
    "validation_scenes": [["x"], ["y"], ["z"]],
}


@pytest.fixture
def project(scan_directory):
    with Project(scan_directory) as project:
        yield project


def add_part_model(project, name, **card_fields):
    """Copy the bundled part model into `project` as `name`, with `card_fields` replaced."""
    directory = shutil.copytree(MODELS / "parts", get_models_directory(project) / name, dirs_exist_ok=True)
    write_card(directory, replace(read_card(directory), **card_fields))


@pytest.mark.parametrize("name", ["poses", "parts-colour"])
def test_predict_runs_part_model_selected_after_loading(tmp_path, project, monkeypatch, name):
    def raise_marker(_scan):
        raise ScanmendError("clustering ran")

    monkeypatch.setattr("scanmend.app.tasks.parts.baselines.segment_by_clustering", raise_marker)
    model = load_model(name, project=project, cad=write_cad(tmp_path / "cad"))
    set_current_model(project, "parts", "clustering")
    with pytest.raises(ScanmendError, match="clustering ran"):
        model.predict(replace(create_blocks_scan(), picture=np.zeros((*SHAPE, 3), np.uint8)))


def test_load_part_model_reloads_only_after_change(project):
    assert load_part_model(project).name == "parts"
    revisions = {get_model_revision("poses", project)}
    add_part_model(project, "parts-1")
    set_current_model(project, "parts", "parts-1")
    model = load_part_model(project)
    assert model.name == "parts-1" and load_part_model(project) is model
    revisions.add(get_model_revision("poses", project))
    add_part_model(project, "parts-1", description="retrained")
    assert load_part_model(project).card.description == "retrained"
    assert len({*revisions, get_model_revision("poses", project)}) == 3


@pytest.mark.parametrize("is_prediction_directory", [False, True])
def test_load_part_model_uses_latest_validated_model_if_current_is_unusable(tmp_path, project, is_prediction_directory):
    set_current_model(project, "parts", str(tmp_path) if is_prediction_directory else "parts-colour")
    assert load_part_model(project).name == "parts"
    for name, scores in (("parts-1", VALIDATED_SCORES), ("parts-2", VALIDATED_SCORES), ("parts-3", {})):
        add_part_model(project, name, scores=scores)
    assert load_part_model(project).name == "parts-2"


def test_load_model_reports_missing_part_model(project):
    set_current_model(project, "parts", "deleted")
    with pytest.raises(ScanmendError, match="no model deleted"):
        load_model("parts-colour", project=project)


def test_evaluate_excludes_item_that_part_model_was_trained_on(scan_directory):
    write_labels(scan_directory, "a", parts=create_mask(value=1, dtype=np.uint16))
    with Project(scan_directory) as project:
        content_hash = project.get_fingerprint(project.items[0]).hash
        add_part_model(project, "parts-1", training_sample_hashes={content_hash[:16]: ""})
        set_current_model(project, "parts", "parts-1")
        evaluation = evaluate(project, load_model("parts-colour", project=project))
    assert [entry.exclusion_reason for entry in evaluation.item_evaluations] == ["trained_on"]


@pytest.fixture
def sam_directory(tmp_path, monkeypatch):
    """An installation of SAM whose files are empty, so that loading it fails."""
    directory = tmp_path / "sam"
    directory.mkdir()
    for name in ("config.json", "model.safetensors"):
        (directory / name).touch()
    monkeypatch.setenv("SCANMEND_SAM", str(directory))
    return directory


def test_load_model_defaults_to_colour_model_only_if_sam_is_installed(project, sam_directory):
    add_part_model(project, "parts-1", scores=VALIDATED_SCORES)
    assert load_model(task="parts").name == load_model(task="parts", project=project).name == "parts-colour"
    assert load_part_model(project).name == select_model(project, "parts", None, is_for_cluster=True).name == "parts"
    for name in ("parts", "parts-1"):
        set_current_model(project, "parts", name)
        assert load_model(task="parts", project=project).name == name
    (sam_directory / "config.json").unlink()
    assert load_model(task="parts").name == "parts"


def test_colour_model_runs_part_model_on_scan_without_image(scan_directory, sam_directory):
    scan, model = create_blocks_scan(), load_model(task="parts")
    assert np.array_equal(model.predict(scan).values, load_model("parts").predict(scan).values)
    assert model.resolve_model(scan).id == load_model("parts").id
    assert model.resolve_model(replace(scan, picture=np.zeros((*SHAPE, 3), np.uint8))) is model
    write_labels(scan_directory, "a", parts=create_mask(value=1, dtype=np.uint16))
    with Project(scan_directory) as project:
        assert evaluate(project, model).to_json()["model"] == "parts"


@pytest.mark.parametrize("path", ["./parts", "parts/"])
def test_load_model_prefers_path_to_bundled_model_of_same_name(tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ScanmendError, match="There is no model"):
        load_model(path)
    directory = shutil.copytree(MODELS / "parts", tmp_path / "parts")
    write_card(directory, replace(read_card(directory), description="Retrained"))
    assert load_model(path).card.description == "Retrained"
    assert load_model("parts").card.description != "Retrained"
