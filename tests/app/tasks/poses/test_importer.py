import json

import numpy as np
import pytest
from brackets import POSES, create_bracket_mesh, render_brackets, write_cad, write_scan
from scenes import load_stored_labels, write_png


def format_row(scene_id, pose, score=0.9):
    rotation, translation = (" ".join(map(str, array.ravel())) for array in (pose[:3, :3], 1000 * pose[:3, 3]))
    return f"{scene_id},0,1,{score},{rotation},{translation},-1\n"


def write_scene(directory, pose):
    (directory / "depth").mkdir(parents=True)
    write_scan(directory / "depth", "000000", [pose])
    row = {"obj_id": 1, "cam_R_m2c": pose[:3, :3].ravel().tolist(), "cam_t_m2c": (1000 * pose[:3, 3]).tolist()}
    (directory / "scene_gt.json").write_text(json.dumps({0: [row]}))
    return directory


@pytest.fixture
def evaluate_rows(tmp_path, cli):
    """Evaluate results rows on a BOP split whose scenes 1 and 2 show `POSES[0]` and `POSES[1]`."""
    (tmp_path / "models").mkdir()
    create_bracket_mesh().export(tmp_path / "models/obj_000001.ply")
    (tmp_path / "models/models_info.json").write_text('{"1": {"diameter": 100}}')
    for scene_id, pose in enumerate(POSES, 1):
        write_scene(tmp_path / f"test/{scene_id:06d}", pose)
    cli("import", tmp_path / "test", tmp_path / "test", "--approve")

    def evaluate_results(directory, *rows):
        (tmp_path / "results.csv").write_text("".join(rows))
        options = "--task", "poses", "--model", tmp_path / "results.csv", "--json"
        return json.loads(cli("evaluate", tmp_path / directory, *options).out)["mean"]["adds_recall"]

    return evaluate_results


def test_import_results_uses_scene_id(evaluate_rows):
    assert evaluate_rows("test/000002", format_row(1, POSES[0]), format_row(2, POSES[1])) == 1
    assert evaluate_rows("test/000002", format_row(1, POSES[1])) == 0


def test_import_results_counts_image_without_rows_as_miss(evaluate_rows):
    assert evaluate_rows("test", format_row(1, POSES[0])) == 0.5


@pytest.mark.parametrize(("low_score", "high_score"), [(0, 0.01), (-7, -3), (20, 300)])
def test_import_results_uses_scores_only_for_ordering(evaluate_rows, low_score, high_score):
    rows = format_row(1, POSES[1], low_score), format_row(1, POSES[0], high_score), format_row(2, POSES[1], low_score)
    assert evaluate_rows("test", *rows) == 1


def test_import_ground_truth_reads_mesh_names_from_classes_file(tmp_path, cli):
    scene = write_scene(tmp_path / "export/train/000000", POSES[0])
    (tmp_path / "export/classes.json").write_text('{"1": "bracket"}')
    cli("import", scene, scene, "--cad", write_cad(tmp_path / "cad"))
    assert load_stored_labels(scene, "depth/000000").metadata["poses"].classes == {1: "bracket"}


def test_import_ground_truth_rejects_renumbered_export(tmp_path, cli):
    scene = write_scene(tmp_path / "export/train/000000", POSES[0])
    write_png(scene / "depth/000000.png", np.rint(1000 * render_brackets(POSES[:1])[0]).astype(np.uint16))
    (tmp_path / "export/classes.json").write_text('{"1": "bracket"}')
    options = tmp_path / "export", "--cad", write_cad(tmp_path / "cad")
    cli("import", write_scan(tmp_path / "same", "000000", POSES[:1]), *options)
    error = cli("import", write_scan(tmp_path / "other", "000000", POSES[1:]), *options, status=1).err
    assert "is not the depth image of 000000.npy" in error
