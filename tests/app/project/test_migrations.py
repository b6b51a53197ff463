"""Projects that earlier releases wrote open whole. The number in a fixture's name is its settings format."""

import hashlib
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh
from scenes import OUTLIER, create_block_ids, create_mask

from scanmend import Camera, Project
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.project.settings import WorkArea

FIXTURES = Path(__file__).parents[2] / "fixtures"


def hash_files(*paths):
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


@pytest.fixture(params=["as released", "saved again"])
def project(request, tmp_path):
    """A project with label format 2 and settings format 3, before and after it is written in the current formats."""
    directory = shutil.copytree(FIXTURES / "project-3", tmp_path / "project")
    if request.param == "saved again":
        with Project(directory) as opened:
            for item in opened.all_items:
                opened.save_labels(item, opened.read_stored_labels(item))
            for model_name in ("components", "radius"):
                opened.settings.models["artefacts"] = model_name
                opened.save_settings()
    return Project(directory)


def test_open_project_1():
    project = Project(FIXTURES / "project-1")
    labels = project.labels(project.items[0])
    assert project.settings.colours == {"nut": "#e69f00"}
    classes, boxes = {1: "nut", 2: "bolt", 3: "nut"}, {3: (1, 2, 3, 4)}
    source_hash = hash_files(project.items[0].path)
    assert labels.metadata["parts"] == LayerMetadata("drawn", "approved", "", classes, boxes, source_hash=source_hash)
    np.testing.assert_array_equal(labels.get("parts"), create_block_ids())
    np.testing.assert_array_equal(labels.get("artefacts"), create_mask(OUTLIER))
    labels.undo()
    assert labels.get("parts") is None


def test_open_project_2_image_set():
    project = Project(FIXTURES / "project-2")
    images, labels = project.read_set(project.image_sets[0]), project.labels(project.image_sets[0])
    assert images.turntable
    assert np.argwhere(images.get_mask(1)).tolist() == [[row, column] for row in (2, 3) for column in (3, 4, 5)]
    assert np.argwhere(labels.values["voxels"]).tolist() == [[x, y, 9] for x in (1, 2) for y in (4, 5, 6)]
    assert (labels.metadata["voxels"].status, labels.metadata["voxels"].grid_bounds) == ("approved", (1, 2, 3, 0.5))
    assert labels.undo().layer == "voxels"


def test_open_project_3_settings(project):
    first, second = map(project.read, project.items)
    assert (first.camera, first.depth[0, 0]) == (Camera(100, 100, 15.5, 11.5), pytest.approx(0.5))
    assert (second.camera, second.depth[0, 0]) == (Camera(110, 120, 16, 12), pytest.approx(0.5))
    assert list(project.class_colours.items()) == [("nut", "#e69f00"), ("bolt", "#56b4e9")]
    assert project.settings.models == {"artefacts": "radius"}
    workcell = project.get_workcell(first.path)
    assert workcell.cad_path == project.directory / ".cad"
    assert workcell.work_areas == (WorkArea(centre=(0, 0.01, 0.45), size=(0.3, 0.2, 0.1), axes=np.eye(3).tolist()),)
    np.testing.assert_array_equal(project.load_reference(first.path), np.full((24, 32), 0.5))


def test_open_project_3_scan_layers(project):
    labels, source_hash = project.labels(project.items[0]), hash_files(project.items[0].path)
    pose = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0.49], [0, 0, 0, 1]]
    expected = {
        "artefacts": LayerMetadata("drawn", "skipped", model="0123456789abcdef"),
        "parts": LayerMetadata(
            "imported",
            "approved",
            classes={1: "nut", 2: "bolt"},
            boxes={2: (1, 2, 3, 4)},
            attributes={1: {"occluded": True, "lot": "A7"}},
        ),
        "poses": LayerMetadata(
            "multi-view",
            "approved",
            classes={1: "brick"},
            attributes={1: {"pose": pose, "visible": 1, "residual_m": 0, "score": 0.75}},
        ),
    }
    actual = {layer: replace(metadata, dependencies={}) for layer, metadata in labels.metadata.items()}
    assert actual == {layer: replace(metadata, source_hash=source_hash) for layer, metadata in expected.items()}
    assert labels.values["artefacts"].ravel()[:5].tolist() == [0, 255, 255, 128, 0]
    for layer in ("parts", "poses"):
        assert np.argwhere(labels.values[layer]).tolist() == [[y, x] for y in range(9, 15) for x in range(12, 20)]


def test_open_project_3_history(project):
    labels = project.labels(project.items[0])
    labels.redo()
    assert labels.values["artefacts"][0, 4] == 255
    assert [labels.undo().layer for _ in range(4)] == ["artefacts", "poses", "parts", "artefacts"]
    assert labels.metadata["artefacts"].origin == "prediction"
    assert labels.values["artefacts"].ravel()[:5].tolist() == [0, 255, 255, 0, 0]


def test_open_project_3_image_set(project):
    [item] = project.image_sets
    images, labels, source_hash = project.read_set(item), project.labels(item), hash_files(*item.files)
    assert images.turntable
    assert labels.metadata == {
        "foreground": LayerMetadata(
            "drawn", tiles={"0.png": (0, 0, 10, 8), "1.png": (0, 9, 10, 8)}, source_hash=source_hash
        ),
        "voxels": LayerMetadata(
            "synthetic", "approved", resolution=32, grid_bounds=(1, 2, 3, 0.5), source_hash=source_hash
        ),
    }
    assert np.argwhere(labels.values["voxels"]).tolist() == [[1, 4, 9], [2, 4, 9]]
    [orphaned_mask] = labels.orphaned_masks.values()
    for mask, column in ((images.get_mask(0), 3), (images.get_mask(1), 4), (orphaned_mask, 5)):
        assert np.argwhere(mask).tolist() == [[y, x] for y in (2, 3) for x in (column, column + 1)]


def test_save_project_3_records_mesh_fingerprint(tmp_path):
    with Project(shutil.copytree(FIXTURES / "project-3", tmp_path / "project")) as project:
        project.update_metadata(project.items[0], "artefacts", status="draft")
    trimesh.creation.box((10, 30, 20)).export(project.directory / ".cad/brick.stl")
    assert project.list_outdated_layers(project.items[0]) == ["poses"]
