import numpy as np
import pytest
from scenes import create_blocks_depth, write_png

from scanmend import read_scan

MATRIX = "0 -1 0 1\n1 0 0 2\n0 0 1 3\n0 0 0 1\n"
IDENTITY = "1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"
POSE_FILES = {
    "b.pose.txt": MATRIX,
    "pose/b.txt": MATRIX.replace(" ", ",").replace("\n", "\r\n"),
    "trajectory.log": f"0 0 1\n{IDENTITY}1 1 2\n{MATRIX}",
    "poses.txt": "1 0 0 0 0 1 0 0 0 0 1 0\n0 -1 0 1 1 0 0 2 0 0 1 3\n",
    "set.conf": "camera 0 0 0 0 0 0 1\nbmesh a.ply 0 0 0 0 0 0 1\nbmesh b.ply 1 2 3 0 0 -0.70710678 0.70710678\n",
    "set.aln": f"2\na.ply\n#\n{IDENTITY}scans\\b.ply\n#\n{MATRIX}0\n",
}


@pytest.mark.parametrize("name", POSE_FILES)
def test_find_pose_returns_camera_to_world(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(POSE_FILES[name].encode())
    write_png(tmp_path / "a.png", create_blocks_depth())
    pose = read_scan(write_png(tmp_path / "b.png", create_blocks_depth())).pose
    np.testing.assert_allclose(pose @ (1, 0, 0, 1), (1, 3, 3, 1), atol=1e-6)


def test_invalid_pose_fails_only_commands_that_need_it(cli, scan_directory):
    (scan_directory / "a.pose.txt").write_text(MATRIX.replace("-1", "-7"))
    assert read_scan(scan_directory / "a.png").pose is None
    assert "a.pose.txt: a pose is a rotation" in cli("label", scan_directory, status=1).err
