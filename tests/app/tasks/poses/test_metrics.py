import json

import trimesh
from brackets import CAMERA, POSES, create_resting_pose, render_brackets, write_poses

from scanmend import Scan
from scanmend.app.tasks.poses.layer import Pose
from scanmend.app.tasks.poses.mesh_library import open_mesh_library
from scanmend.app.tasks.poses.metrics import count_matches_by_object


def test_evaluate_matches_only_best_estimates(tmp_path, labelled_directory, cli):
    def evaluate_poses(poses):
        options = "--task", "poses", "--model", write_poses(tmp_path / "estimates", "a", poses), "--json"
        return json.loads(cli("evaluate", labelled_directory, *options).out)["mean"]

    assert set(evaluate_poses(POSES).values()) == {1}
    scores = evaluate_poses([POSES[0], create_resting_pose(0, 0.1, 60), POSES[1]])
    assert {name: round(value, 2) for name, value in scores.items()} == {
        "adds_recall": 0.5,
        "adds_precision": 0.33,
        "mssd_recall": 0.5,
        "mspd_recall": 0.5,
        "vsd_recall": 0.5,
        "average_recall": 0.5,
    }


def test_count_matches_accepts_symmetric_pose(tmp_path):
    trimesh.creation.box((20, 40, 70)).export(tmp_path / "brick.stl")
    scan, library = Scan.from_depth(render_brackets(POSES)[0], CAMERA), open_mesh_library(tmp_path / "brick.stl")
    ground_truth = [Pose("brick", create_resting_pose(0, 0, 0))]
    symmetric, asymmetric = (
        count_matches_by_object(scan, library, ground_truth, [Pose("brick", create_resting_pose(0, 0, degrees))])
        for degrees in (180, 90)
    )
    assert symmetric["brick"].mssd == symmetric["brick"].mspd == 1
    assert asymmetric["brick"].mssd < 0.7
