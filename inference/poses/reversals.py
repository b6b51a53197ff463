"""Decide which way round a nearly symmetric part lies from its contour, where its points are too few to tell."""

import numpy as np

from scanmend.inference.poses.contour_refinement import refine_against_contours
from scanmend.inference.poses.hypotheses import FINE_CONTOUR_SEARCH, FINE_ICP, make_flips
from scanmend.inference.poses.icp import refine_against_points
from scanmend.inference.poses.occupancy import Hypothesis, Occupancy
from scanmend.inference.poses.template import Template
from scanmend.inference.poses.verification import PoseVerifier

_CONTOUR_LOGIT = 8
"""Poses are ranked by their logit plus this multiple of the logarithm of their contour score."""
_MIN_RELATIVE_SCORE = 0.7
"""A reversed pose with less than this fraction of the instance's contour score is not considered."""


def settle_reversal(
    template: Template, verifier: PoseVerifier, instance: Hypothesis, occupancy: Occupancy
) -> np.ndarray:
    """Return the 4 x 4 pose of `instance`, or a pose with the longest axis reversed if that fits better.

    The score alone hardly separates the two, since a small head changes few of its features.
    """
    scene, maps = verifier.scene, verifier.get_maps(template)
    poses = instance.pose @ np.array([np.eye(4), *make_flips(template, (np.pi,))])
    contour_scores = refine_against_contours(template, scene, maps, occupancy, poses, *FINE_CONTOUR_SEARCH)
    # Each direction has two rolls about the longest axis.
    forward_index, reversed_index = contour_scores.reshape(2, 2).argmax(axis=1) + np.array([0, 2])
    if contour_scores[reversed_index] <= _MIN_RELATIVE_SCORE * contour_scores[forward_index]:
        return instance.pose
    poses = poses[[forward_index, reversed_index] * 2]
    refine_against_points(template, scene, poses[2:], *FINE_ICP)
    contour_scores = refine_against_contours(template, scene, maps, occupancy, poses, 0.0, 0, 1)
    options = verifier.score_poses(instance.mesh_index, template, poses, occupancy)
    # Both directions are shaded almost alike, so the shading would add only the noise of its alignment.
    logits = [option.logit for option in options] - verifier.compute_shading_logits(template, poses)
    best_index = np.argmax(logits + _CONTOUR_LOGIT * np.log(contour_scores + 1e-9))
    return verifier.align_shading(template, poses[[best_index]])[0] if best_index % 2 else instance.pose
