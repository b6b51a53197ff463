"""Swap the two ends of a pose, and detect a pose whose ends are swapped."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from scanmend.app.editing.rigid_transforms import make_axis_rotation
from scanmend.app.tasks.poses.layer import Pose
from scanmend.app.tasks.poses.mesh_library import CadMesh
from scanmend.app.tasks.poses.mesh_shape import load_shape

if TYPE_CHECKING:
    from scanmend.app.tasks.poses.fitting import FitAssessment, Neighbours, PoseFitter

_MIN_ODDS_RATIO = 1.25
"""The reversed pose must be this much more likely, so that sampling noise does not flag a symmetric part."""


def reverse_pose(mesh: CadMesh, pose: Pose) -> Pose:
    """Return `pose` rotated by 180° about the short axis of `mesh` that is nearest to the optical axis."""
    box = load_shape(mesh).compute_posed_box(pose.pose)
    axis = box.axes[:, 1 + int(np.abs(box.axes[2, 1:]).argmax())]
    return replace(pose, pose=make_axis_rotation(box.centre, np.pi * axis) @ pose.pose)


def assess_with_reversal(fitter: PoseFitter, mesh: CadMesh, pose: Pose, neighbours: Neighbours) -> FitAssessment:
    """Assess `pose`, and grade it uncertain instead of good if it fits better with its ends swapped.

    A reversed pin covers nearly the same pixels, so its score alone can be high.
    """
    assessment = fitter.assess_pose(mesh, pose, neighbours)
    if assessment.grade != "good":
        return assessment
    score, reversed_score = assessment.score, fitter.assess_pose(mesh, reverse_pose(mesh, pose), neighbours).score
    is_reversed = reversed_score * (1 - score) > _MIN_ODDS_RATIO * score * (1 - reversed_score)
    return assessment._replace(grade="uncertain") if is_reversed else assessment
