import json

import numpy as np
from brackets import POSES, compute_pose_distance_mm, write_cad, write_scan
from scenes import load_stored_labels

from scanmend import Project, load_model
from scanmend.app.project.settings import WorkArea
from scanmend.app.tasks.poses.task import POSE_TASK


def test_predict_omits_pose_outside_work_area(tmp_path):
    with Project(write_scan(tmp_path / "scans", "a"), cad=write_cad(tmp_path / "cad")) as project:
        # The box covers the left half of the floor, which has only the first bracket.
        project.set_work_areas([WorkArea(centre=(-0.15, 0, 0.6), size=(0.3, 0.5, 0.3), axes=np.eye(3).tolist())])
        (pose,) = load_model("poses", project=project).predict(project.read(project.items[0]))
    assert compute_pose_distance_mm(pose.pose, POSES[0]) < 2


def test_mesh_settings_apply_to_prediction_scores_and_export(tmp_path, labelled_directory, cli):
    def predict_poses(*assignments):
        cli("cell", labelled_directory, *(f"--mesh=bracket.{assignment}" for assignment in assignments))
        project = Project(labelled_directory)
        scan, labels = project.read(project.items[0]), load_stored_labels(labelled_directory, "a")
        prediction = load_model("poses", project=project).predict(scan)
        return prediction, POSE_TASK.metrics.compute_class_scores(scan, None, labels.metadata["poses"], prediction)

    def export_poses(name):
        cli("export", labelled_directory, "--task", "poses", "--format", "poses", "--out", tmp_path / name)
        rows = json.loads((tmp_path / name / "a.poses.json").read_text())
        return {(row["object"], row["name"], row["pick_order"]) for row in rows}

    prediction, scores = predict_poses("name=Angle", "threshold=1")
    assert len(prediction.hypotheses) >= 2 and not len(prediction) and not prediction.values.any()
    assert export_poses("renamed") == {("bracket", "Angle", 1), ("bracket", "Angle", 2)}
    assert scores == {"Angle": 0}
    prediction, scores = predict_poses("threshold=", "enabled=off", "role=container")
    assert not len(prediction) and scores == {}
    assert export_poses("container") == {("bracket", "Angle", None)}
