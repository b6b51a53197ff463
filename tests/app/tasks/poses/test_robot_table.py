import csv
import json

import pytest


def test_export_gives_poses_in_robot_frame(tmp_path, labelled_directory, cli):
    """The camera looks straight down from 600 mm, so the brackets stand upright on the robot's z = 0 plane."""
    export = "export", labelled_directory, "--out", tmp_path / "out", "--format"
    assert "cell --robot" in cli(*export, "robot", status=1).err
    (tmp_path / "matrix.txt").write_text("1 0 0 400\n0 -1 0 100\n0 0 -1 600\n0 0 0 1\n")
    cell = "cell", labelled_directory, "--robot", tmp_path / "matrix.txt"
    cli(*cell, status=2)
    assert "(400.0, 100.0, 600.0) mm and looks along (0.00, 0.00, -1.00)" in cli(*cell, "--robot-unit", "mm").out
    cli(*export, "robot")
    rows = {row["id"]: row for row in csv.DictReader((tmp_path / "out/a.robot.csv").read_text().splitlines())}
    values = [float(rows["1"][column]) for column in ("x_mm", "y_mm", "z_mm", "rx_deg", "ry_deg", "rz_deg", "qz")]
    assert values == pytest.approx([240, 50, 0, 0, 0, -10, -0.087156], abs=1e-5)
    cli(*export, "poses")
    robot_pose = json.loads((tmp_path / "out/a.poses.json").read_text())[0]["robot_pose"]
    assert [row[3] for row in robot_pose] == pytest.approx([0.24, 0.05, 0, 1])
