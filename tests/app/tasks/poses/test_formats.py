import csv
import json
import shutil

import numpy as np
import pytest
import trimesh
from brackets import CAMERA, POSES, create_bracket_mesh, render_brackets, write_poses, write_scan
from objects import compute_iou
from scenes import read_png

from scanmend import Project
from scanmend.app.tasks.poses.layer import get_poses


@pytest.fixture
def create_project(tmp_path, cli):
    """Create `scans` with `POSES[index]` approved for each name in `pose_indices`, and an unlabelled `copy`."""

    def create_directories(pose_indices, unlabelled=()):
        (cad := tmp_path / "cad").mkdir()
        create_bracket_mesh().export(cad / "bracket.stl")
        trimesh.creation.box((10, 20, 30)).export(cad / "a_prototype.stl")
        for name in (*pose_indices, *unlabelled):
            scan_path, label_path = tmp_path / "scans" / name, tmp_path / "labels" / name
            poses = [POSES[pose_indices.get(name, 0)]]
            scan_path.parent.mkdir(parents=True, exist_ok=True)
            write_scan(scan_path.parent, scan_path.name, poses)
            if name in pose_indices:
                label_path.parent.mkdir(parents=True, exist_ok=True)
                write_poses(label_path.parent, label_path.name, poses)
        shutil.copytree(tmp_path / "scans", tmp_path / "copy")
        cli("import", tmp_path / "scans", tmp_path / "labels", "--cad", cad, "--approve")
        return tmp_path / "scans"

    return create_directories


def read_poses(directory):
    """Return the mesh name and the x translation of each stored pose, by scan stem."""
    project = Project(directory)
    return {
        item.stem: [
            (pose.object, round(pose.pose[0, 3], 4)) for pose in get_poses(project.read_metadata(item)["poses"])
        ]
        for item in project
        if "poses" in project.read_metadata(item)
    }


def read_dataset_ids(directory):
    return sorted(
        (int(table.parent.name), int(image_id), row["obj_id"])
        for table in directory.rglob("scene_gt.json")
        for image_id, rows in json.loads(table.read_text()).items()
        for row in rows
    )


def read_results_ids(path):
    return sorted(tuple(map(int, row[:3])) for row in list(csv.reader(path.read_text().splitlines()))[1:])


@pytest.mark.parametrize("options", [["bop"], ["bop", "--validation", "0.4"], ["bop-results"]])
def test_export_round_trip_keeps_pose_on_its_scan(tmp_path, cli, create_project, options):
    scans = create_project({"day1/000001": 0, "day2/000001": 1, "day2/b": 0}, unlabelled=["day1/000000", "day2/a"])
    cli("export", scans, "--out", tmp_path / "out", "--format", *options)
    cli("import", tmp_path / "copy", tmp_path / "out", "--cad", tmp_path / "cad")
    assert len(read_poses(scans)) == 3
    assert read_poses(tmp_path / "copy") == read_poses(scans)


def test_export_keeps_bop_ids_in_both_formats(tmp_path, cli, create_project):
    scans = create_project({"test/000048/depth/000007": 0, "test/000050/depth/000003": 1})
    cli("export", scans, "--format", "bop", "--out", tmp_path / "dataset")
    cli("export", scans, "--format", "bop-results", "--out", tmp_path / "results")
    assert (tmp_path / "dataset/test/000048/depth/000007.png").exists()
    assert read_dataset_ids(tmp_path / "dataset") == [(48, 7, 2), (50, 3, 2)]
    assert read_results_ids(tmp_path / "results/scanmend_scans-test.csv") == [(48, 7, 2), (50, 3, 2)]


def test_export_of_one_scene_imports_only_to_that_scene(tmp_path, cli, create_project):
    scans = create_project({"test/000001/depth/000000": 0, "test/000002/depth/000000": 1})
    cli("export", scans / "test/000002", "--format", "bop", "--out", tmp_path / "out")
    cli("import", tmp_path / "copy", tmp_path / "out", "--cad", tmp_path / "cad")
    assert list(read_poses(tmp_path / "copy")) == ["test/000002/depth/000000"]


def test_export_results_match_exported_dataset(tmp_path, cli, create_project):
    scans = create_project({"b": 0, "c": 1}, unlabelled=["a"])
    cli("export", scans, "--format", "bop", "--out", dataset := tmp_path / "dataset")
    cli("export", scans, "--format", "bop-results", "--out", tmp_path / "results")
    results = tmp_path / "results/scanmend_scans-train.csv"
    assert read_dataset_ids(dataset) == read_results_ids(results)
    cli("import", dataset, dataset, "--approve")
    output = cli("evaluate", dataset, "--task", "poses", "--model", results, "--json").out
    assert [row["adds_recall"] for row in json.loads(output)["items"]] == [1, 1]


def test_export_omits_unused_meshes(tmp_path, cli, create_project):
    cli("export", create_project({"a": 0}), "--format", "bop", "--out", tmp_path / "out")
    assert [path.name for path in (tmp_path / "out").glob("models/*.ply")] == ["obj_000002.ply"]
    assert not any("prototype" in path.read_text() for path in (tmp_path / "out").rglob("*.json"))


@pytest.mark.parametrize("export_format", ["bop", "bop-results"])
def test_export_separates_splits_that_share_ids(tmp_path, cli, create_project, export_format):
    scans = create_project({"test/000001/depth/000000": 0, "train/000001/depth/000000": 1})
    cli("export", scans, "--format", export_format, "--out", tmp_path / "out")
    cli("import", tmp_path / "copy", tmp_path / "out", "--cad", tmp_path / "cad")
    assert read_poses(tmp_path / "copy") == read_poses(scans)


def test_export_bop_follows_toolkit_visibility(tmp_path, cad_directory, cli):
    scans = write_scan(tmp_path / "scans", "a")
    depth, ids = render_brackets(POSES)
    depth[(ids == 1) & (np.indices(ids.shape)[1] % 2 == 0)] = 0
    depth[:, 160:] = 0.4  # hides the second bracket
    np.save(scans / "a.npy", depth)
    cli("import", scans, write_poses(tmp_path / "labels", "a"), "--cad", cad_directory, "--approve")
    cli("export", scans, "--format", "bop", "--out", dataset := tmp_path / "bop")
    scene = dataset / "train/000000"
    assert np.array_equal(read_png(scene / "mask_visib/000000_000000.png") > 0, ids == 1)
    visible, hidden = json.loads((scene / "scene_gt_info.json").read_text())["0"]
    rows, columns = np.nonzero(ids == 1)
    assert visible["bbox_visib"] == visible["bbox_obj"] == [columns.min(), rows.min(), np.ptp(columns), np.ptp(rows)]
    assert (visible["visib_fract"], visible["px_count_valid"]) == (1, np.count_nonzero(depth[ids == 1]))
    assert (hidden["visib_fract"], hidden["bbox_obj"]) == (0, [-1] * 4)
    targets = json.loads((dataset / "test_targets_bop19.json").read_text())
    assert targets == [{"scene_id": 0, "im_id": 0, "obj_id": 1, "inst_count": 1}]
    camera = json.loads((dataset / "camera.json").read_text())
    assert (camera["width"], camera["height"], camera["cy"], camera["depth_scale"]) == (320, 240, CAMERA.cy, 0.1)
    vertices = trimesh.load(dataset / "models_eval/obj_000001.ply", process=False).metadata["_ply_raw"]["vertex"][
        "data"
    ]
    normals = np.column_stack([vertices[name] for name in ("nx", "ny", "nz")])
    assert np.allclose(normals, create_bracket_mesh().face_normals.repeat(3, axis=0))


def test_export_bop_writes_poses_masks_and_models(tmp_path, labelled_directory, cli):
    cli("export", labelled_directory, "--format", "bop", "--out", dataset := tmp_path / "bop")
    [table] = dataset.rglob("scene_gt.json")
    for row, pose in zip(json.loads(table.read_text())["0"], POSES, strict=True):
        assert row["cam_t_m2c"] == pytest.approx(1000 * pose[:3, 3])
        assert row["cam_R_m2c"] == pytest.approx(pose[:3, :3].ravel(), abs=1e-6)
    expected_mask = render_brackets(POSES)[1] == 2
    info = json.loads(table.with_name("scene_gt_info.json").read_text())["0"][1]
    assert info["px_count_visib"] == pytest.approx(expected_mask.sum(), rel=0.03)
    assert compute_iou(read_png(table.with_name("mask_visib") / "000000_000001.png"), expected_mask) > 0.96
    assert json.loads((dataset / "models/models_info.json").read_text())["1"]["size_x"] == pytest.approx(80)

    cli("import", table.parent, table.parent, "--approve")
    cli("export", table.parent, "--format", "bop-results", "--out", tmp_path / "results")
    results = tmp_path / "results/scanmend_bop-train.csv"
    result = cli("evaluate", table.parent, "--task", "poses", "--model", results, "--json")
    assert json.loads(result.out)["mean"]["average_recall"] == 1


def test_evaluate_scores_only_target_images(tmp_path, cli, create_project):
    scans = create_project({"test/000001/depth/000000": 0, "test/000001/depth/000001": 1})
    (scans / "test_targets_bop19.json").write_text('[{"scene_id": 1, "im_id": 1, "obj_id": 2, "inst_count": 1}]')
    result = json.loads(cli("evaluate", scans, "--task", "poses", "--model", tmp_path / "labels", "--json").out)
    assert [row["name"] for row in result["items"]] == ["test/000001/depth/000001.npy"]
