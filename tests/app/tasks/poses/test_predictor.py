import json

import pytest
import trimesh
from brackets import CAMERA, POSES, compute_pose_distance_mm, create_bracket_mesh, render_brackets, write_scan

from scanmend import Scan, ScanmendError, load_model


def test_predict_detects_only_present_meshes(tmp_path, cad_directory, cli):
    trimesh.creation.icosphere(radius=30).export(cad_directory / "ball.stl")
    directory = write_scan(tmp_path / "scans", "a")
    cli("predict", directory, "--task", "poses", "--cad", cad_directory, "--out", tmp_path / "out")
    rows = json.loads((tmp_path / "out/a.poses.json").read_text())
    assert [row["object"] for row in rows] == ["bracket"] * 2
    assert rows[0]["score"] >= rows[1]["score"]
    assert all(row["visible"] > 0.9 and row["residual_m"] < 0.001 for row in rows)
    assert all(min(compute_pose_distance_mm(row["pose"], expected) for row in rows) < 2 for expected in POSES)


def test_predict_with_mesh_in_metres(tmp_path):
    create_bracket_mesh().apply_scale(0.001).export(tmp_path / "bracket.obj")
    scan = Scan.from_depth(render_brackets(POSES)[0], CAMERA)
    prediction = load_model("poses", cad=tmp_path / "bracket.obj").predict(scan)
    assert all(min(compute_pose_distance_mm(pose.pose, expected) for pose in prediction) < 2 for expected in POSES)


def test_predict_rejects_invalid_meshes_and_missing_camera(tmp_path, cad_directory):
    calibrated_scan = Scan.from_depth(render_brackets(POSES)[0], CAMERA)
    create_bracket_mesh().apply_scale(1000).export(tmp_path / "huge.stl")
    (tmp_path / "empty.obj").write_text("# nothing\n")
    for cad_path, scan, message in (
        (tmp_path / "huge.stl", calibrated_scan, "too large"),
        (tmp_path / "empty.obj", calibrated_scan, "no triangles"),
        (cad_directory, Scan.from_depth(calibrated_scan.depth), "true camera"),
        (None, calibrated_scan, "CAD meshes"),
    ):
        with pytest.raises(ScanmendError, match=message):
            load_model("poses", cad=cad_path).predict(scan)


def test_predict_names_damaged_mesh_among_others(cad_directory):
    (cad_directory / "damaged.ply").write_bytes(b"ply\nformat binary_little_endian 1.0\nelement vertex 9\n")

    with pytest.raises(ScanmendError, match=r"Cannot read .*damaged\.ply"):
        load_model("poses", cad=cad_directory).predict(Scan.from_depth(render_brackets(POSES)[0], CAMERA))


def test_predict_recovers_simulated_poses(tmp_path, cad_directory, cli):
    options = "--count", 1, "--parts", 3, "--layout", "bin", "--sensor", "industrial-binned", "--artefacts", 0
    cli("synth", "bins", "--meshes", cad_directory, "--out", directory := tmp_path / "simulated", *options)
    assert json.loads(cli("evaluate", directory, "--task", "poses", "--json").out)["mean"]["adds_recall"] == 1
