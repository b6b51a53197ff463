import numpy as np
import pytest
import trimesh
from brackets import CAMERA, create_resting_pose

from scanmend import Scan
from scanmend.app.tasks.poses.layer import Pose
from scanmend.app.tasks.poses.mesh_library import open_mesh_library
from scanmend.app.tasks.poses.prediction import PosePrediction
from scanmend.app.tasks.registry import get_task


@pytest.mark.parametrize(("degrees", "is_wrong"), [(180, False), (90, True)])
def test_find_disagreements_reports_wrong_pose_up_to_symmetry(tmp_path, degrees, is_wrong):
    trimesh.creation.box((45, 70, 20)).export(tmp_path / "brick.stl")
    library = open_mesh_library(tmp_path / "brick.stl")
    scan = Scan.from_depth(np.full((2 * round(CAMERA.cy), 2 * round(CAMERA.cx)), 2000, np.uint16), CAMERA)
    truth, prediction = (
        PosePrediction.from_poses(scan, library, [Pose("brick", create_resting_pose(0, 0, angle))], 0.5)
        for angle in (0, degrees)
    )
    disagreements = get_task("poses").metrics.find_disagreements(scan, truth.values, truth.metadata, prediction, ())
    assert ("wrong pose" in [disagreement.kind for disagreement in disagreements]) == is_wrong
