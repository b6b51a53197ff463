from types import SimpleNamespace

import numpy as np
import pytest
from brackets import POSES

from scanmend.app.tasks.poses.fitting import FitAssessment
from scanmend.app.tasks.poses.layer import Pose
from scanmend.app.tasks.poses.mesh_library import open_mesh_library
from scanmend.app.tasks.poses.reversal import assess_with_reversal


@pytest.mark.parametrize(("reversed_score", "expected_grade"), [(0.5, "good"), (0.81, "good"), (0.95, "uncertain")])
def test_assess_with_reversal_flags_better_reversed_pose(cad_directory, reversed_score, expected_grade):
    def assess_pose(_mesh, pose, _neighbours):
        is_reversed = np.allclose(pose.pose[:3, 0], -POSES[0][:3, 0], atol=0.5)
        return FitAssessment(reversed_score if is_reversed else 0.8, "good", ())

    mesh, fitter = open_mesh_library(cad_directory)["bracket"], SimpleNamespace(assess_pose=assess_pose)
    assert assess_with_reversal(fitter, mesh, Pose("bracket", POSES[0]), []) == (0.8, expected_grade, ())
