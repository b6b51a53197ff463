"""Poses become outdated when their mesh or the scan's calibration changes, and are then withheld."""

import json

import numpy as np
import pytest
import trimesh
from scenes import CAMERA, OUTLIER, create_block_ids, create_mask, write_block_scans, write_labels

from scanmend import Camera, Project, ScanmendError
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.simulation.config import SimulationConfig
from scanmend.app.simulation.output import simulate_project


def write_mesh(path, length_mm=40):
    path.parent.mkdir(exist_ok=True)
    trimesh.creation.box((length_mm, 30, 20)).export(path)


def get_outdated(directory, **options):
    project = Project(directory, **options)
    [item] = project.items
    outdated = project.list_outdated_layers(item)
    assert project.labels(item).outdated_layers == project.labels(item, project.read(item)).outdated_layers == outdated
    assert project.labels(item).metadata.keys() == {"artefacts", "poses"} - set(outdated)
    return outdated


@pytest.fixture
def scans(tmp_path):
    directory = write_block_scans(tmp_path / "scans", ["a"])
    for name in ("brick", "unused"):
        write_mesh(tmp_path / f"cad/{name}.stl")
    write_labels(directory, "a", artefacts=create_mask(OUTLIER))
    with Project(directory) as project:
        project.set_cad(tmp_path / "cad")
        project.save_settings()
        attributes = {1: {"pose": np.eye(4).tolist()}}
        metadata = LayerMetadata("imported", "approved", classes={1: "brick"}, attributes=attributes)
        project.replace_layers(project.items[0], {"poses": (create_block_ids(), metadata)})
    return directory


def test_mesh_edit_outdates_poses_until_reverted(scans, tmp_path):
    write_mesh(tmp_path / "cad/unused.stl", 50)
    assert get_outdated(scans) == []
    write_mesh(tmp_path / "cad/brick.stl", 50)
    assert get_outdated(scans) == ["poses"]
    write_mesh(tmp_path / "cad/brick.stl")
    assert get_outdated(scans) == []


def test_moved_cad_directory_keeps_poses_current(scans, tmp_path):
    assert get_outdated(scans, cad=(tmp_path / "cad").rename(tmp_path / "moved")) == []


def test_calibration_file_edit_outdates_poses(scans):
    path = scans / "intrinsics.json"
    calibration = json.loads(path.read_text())
    path.write_text(json.dumps(calibration, indent=4))
    assert get_outdated(scans) == []
    path.write_text(json.dumps(calibration | {"fx": 210}))
    assert get_outdated(scans) == ["poses"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"depth_scale": 0.0001}, ["poses"]),
        ({"intrinsics": Camera(200, 200, 70, 60)}, ["poses"]),
        ({"intrinsics": Camera(200, 200, 80, 60, (0.1, 0, 0, 0, 0))}, ["poses"]),
        ({"depth_scale": 0.001, "intrinsics": CAMERA}, []),
    ],
)
def test_calibration_option_outdates_poses(scans, options, expected):
    assert get_outdated(scans, **options) == expected


def test_unit_setting_invalidates_cached_fingerprint(scans, monkeypatch):
    monkeypatch.setattr("scanmend.app.project.file_cache.MIN_FILE_AGE_SECONDS", -1)
    project = Project(scans)
    assert project.list_outdated_layers(project.items[0]) == []
    project.settings.units["*"] = 0.0001
    assert project.list_outdated_layers(project.items[0]) == ["poses"]


def test_outdated_poses_survive_until_approved_again(scans, tmp_path):
    write_mesh(tmp_path / "cad/brick.stl", 50)
    write_labels(scans, "a", artefacts=create_mask())
    with Project(scans) as project:
        [item] = project.items
        with pytest.raises(ScanmendError, match="would delete the outdated poses"):
            project.save_labels(item, project.labels(item))
        assert get_outdated(scans) == ["poses"]
        project.update_metadata(item, "poses", status="approved")
        np.testing.assert_array_equal(project.labels(item).get("poses"), create_block_ids())


def test_simulated_poses_record_their_inputs(tmp_path):
    write_mesh(tmp_path / "cad/brick.stl")
    simulation = SimulationConfig(
        "bin", 1, sensor="industrial-binned", parts=(2, 2), meshes=(tmp_path / "cad/brick.stl",)
    )
    assert simulate_project(simulation, tmp_path / "scans").completed_count == 1
    project = Project(tmp_path / "scans")
    assert project.read_metadata(project.items[0])["poses"].dependencies.keys() == {"calibration", "mesh:brick"}
    write_mesh(project.cad / "brick.stl", 50)
    assert project.list_outdated_layers(project.items[0]) == ["poses"]
