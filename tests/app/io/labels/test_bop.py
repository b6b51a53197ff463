import json
import shutil

import numpy as np
import pytest
import trimesh
from scenes import read_png
from scipy.spatial.distance import pdist

from scanmend import Project
from scanmend.app.tasks.poses.layer import get_poses


def test_export_of_simulated_scans_opens_as_project(cli, simulated_bin_directory, tmp_path):
    cli("export", simulated_bin_directory, "--format", "bop", "--out", tmp_path / "out")
    cli("import", tmp_path / "out", tmp_path / "out")
    original, restored = Project(simulated_bin_directory), Project(tmp_path / "out")
    np.testing.assert_allclose(
        restored.read(restored.items[1]).points, original.read(original.items[1]).points, atol=1e-4
    )
    ids = original.labels(original.items[1]).get("parts")
    valid = original.read(original.items[1]).valid
    is_part = (ids > 0) & (ids < 65535)
    restored_ids = restored.labels(restored.items[1]).get("parts")
    assert np.count_nonzero(((restored_ids > 0) != is_part)[valid]) < 0.001 * is_part.sum()
    simulated = json.loads((simulated_bin_directory / "truth" / f"{original.items[1].stem}.parts.json").read_text())
    exported = json.loads((tmp_path / "out/train/000000/scene_gt.json").read_text())["1"]
    millimetres = [1000 * np.array(part["pose"])[:3, 3] for part in simulated if part["id"] in ids]
    np.testing.assert_allclose([placed["cam_t_m2c"] for placed in exported], millimetres)
    poses = sorted(get_poses(restored.read_metadata(restored.items[1])["poses"]), key=lambda pose: pose.id)
    np.testing.assert_allclose([pose.pose for pose in poses], [part["pose"] for part in simulated], atol=1e-6)


def test_export_of_simulated_scans_follows_toolkit(cli, simulated_bin_directory, tmp_path, monkeypatch):
    cli("export", simulated_bin_directory, "--format", "bop", "--out", dataset := tmp_path / "out")
    scene = dataset / "train/000000"
    has_depth = read_png(scene / "depth/000000.png") > 0
    infos = json.loads((scene / "scene_gt_info.json").read_text())["0"]
    hole_area = 0
    for index, info in enumerate(infos):
        amodal, visible = (read_png(scene / f"{name}/000000_{index:06d}.png") > 0 for name in ("mask", "mask_visib"))
        assert visible[amodal & ~has_depth].all()
        assert not visible[~amodal].any()
        assert info["visib_fract"] == visible.sum() / info["px_count_all"]
        hole_area += np.count_nonzero(visible & ~has_depth)
    assert hole_area > 0
    targets = json.loads((dataset / "test_targets_bop19.json").read_text())
    expected_count = sum(info["visib_fract"] >= 0.1 for info in infos)
    assert sum(row["inst_count"] for row in targets if row["im_id"] == 0) == expected_count > 0
    model_info = json.loads((dataset / "models_eval/models_info.json").read_text())["1"]
    vertices = trimesh.load(dataset / "models_eval/obj_000001.ply").vertices
    assert model_info["diameter"] == pytest.approx(pdist(vertices).max(), rel=1e-5)

    monkeypatch.setattr("scanmend.app.tasks.poses.importer.MAX_CAD_MESH_COUNT", 1)
    assert "more than 1 meshes" in cli("import", dataset, dataset).out
    assert list(Project(dataset).read_metadata(Project(dataset)[0])) == ["parts"]


def test_export_of_simulated_scans_without_solids_writes_poses(cli, simulated_bin_directory, tmp_path):
    scans = shutil.copytree(simulated_bin_directory, tmp_path / "bins", ignore=shutil.ignore_patterns("solids"))
    assert "Simulate them again" in cli("export", scans, "--format", "bop", "--out", tmp_path / "out").out
    scene = tmp_path / "out/train/000000"
    info = json.loads((scene / "scene_gt_info.json").read_text())["0"][0]
    assert info["px_count_visib"] == np.count_nonzero(read_png(scene / "mask_visib/000000_000000.png")) > 0
    assert not (tmp_path / "out/models").exists()
