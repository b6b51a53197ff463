import json

import numpy as np
import trimesh
from scenes import read_png

from scanmend import Project


def test_synth_with_meshes_writes_classes_and_poses_that_fit_the_points(cli, tmp_path):
    (tmp_path / "cad").mkdir()
    trimesh.creation.box((60, 40, 20)).apply_translation((100, 0, 0)).export(tmp_path / "cad/Brick.STL", "stl")
    arguments = "synth", "bins", "--out", tmp_path / "out", "--count", 1, "--meshes", tmp_path / "cad"
    cli(*arguments, "--sensor", "industrial-binned", "--parts", 5, "--layout", "bin")
    project = Project(tmp_path / "out")
    scan, ids = project.read(project.items[0]), read_png(tmp_path / "out/truth/scan-0000.parts.png")
    assert scan.assumed == ()
    assert {metadata.status for metadata in project.read_metadata(project.items[0]).values()} == {"approved"}
    parts = json.loads((tmp_path / "out/truth/scan-0000.parts.json").read_text())
    assert {part["class"] for part in parts} == {"Brick"}
    for part in parts:
        pose = np.array(part["pose"])
        model_points = (scan.points[ids == part["id"]] - pose[:3, 3]) @ pose[:3, :3] * 1000 - (100, 0, 0)
        assert np.abs((np.abs(model_points) - (30, 20, 10)).max(axis=1)).max() < 2
    assert "already contains" in cli(*arguments, status=1).err


def test_synth_rejects_gltf_in_millimetres(tmp_path, cli):
    trimesh.creation.box((80, 40, 20)).export(tmp_path / "part.glb")
    assert (
        "80.0 m long"
        in cli("synth", "bins", "--meshes", tmp_path / "part.glb", "--out", tmp_path / "out", status=1).err
    )
    assert not list(tmp_path.glob("out/*"))
