import json

import pytest
from brackets import POSES, compute_pose_distance_mm, create_bracket_mesh, write_scan

from scanmend import Project, load_model
from scanmend.app.tasks.poses.layer import Pose
from scanmend.app.tasks.poses.mesh_library import open_mesh_library
from scanmend.app.tasks.poses.prediction import PosePrediction
from scanmend.app.tasks.poses.unit_check import MeshUnitError, estimate_with_unit_check


def write_scaled_mesh(path, millimetres_per_unit):
    path.parent.mkdir(exist_ok=True)
    create_bracket_mesh().apply_scale(1 / millimetres_per_unit).export(path)
    return path.parent


def test_predict_asks_for_unit_then_applies_it(tmp_path, cli):
    scans, cad = write_scan(tmp_path / "scans", "a"), write_scaled_mesh(tmp_path / "cad/bracket.stl", 25.4)
    (cad / "bracket.step").touch()
    arguments = "predict", scans, "--task", "poses", "--cad", cad, "--out", tmp_path / "out"
    error = cli(*arguments, status=1).err
    assert "fits the scan in inches, at 80.0 mm (bracket=in)" in error
    assert "--cad-unit" in error
    assert not list(tmp_path.rglob("*.poses.json"))
    assert "bracket.step is not used" in cli(*arguments, "--cad-unit", "in").out
    rows = json.loads((tmp_path / "out/a.poses.json").read_text())
    assert sorted(min(compute_pose_distance_mm(row["pose"], pose) for pose in POSES) < 2 for row in rows) == [True] * 2


def test_unit_check_tries_other_units_for_gltf_longer_than_scan(tmp_path):
    project = Project(write_scan(tmp_path / "scans", "a"))
    scan = project.read(project[0])
    library = open_mesh_library(write_scaled_mesh(tmp_path / "cad/bracket.glb", 50))  # 1.6 m, or 40.6 mm in inches

    def estimate_poses(library):
        poses = [Pose("bracket", POSES[0], score=0.9)] if library["bracket"].metres_per_unit == 0.0254 else []
        return PosePrediction.from_poses(scan, library, poses, 0.5)

    with pytest.raises(MeshUnitError, match="fits the scan in inches"):
        estimate_with_unit_check(scan, library, estimate_poses)


def test_predict_rejects_gltf_in_millimetres(tmp_path):
    project = Project(write_scan(tmp_path / "scans", "a"))
    model = load_model("poses", cad=write_scaled_mesh(tmp_path / "cad/bracket.glb", 1))
    with pytest.raises(MeshUnitError) as caught:
        model.predict(project.read(project[0]))
    assert caught.value.values["fitting_unit"] == "mm"
