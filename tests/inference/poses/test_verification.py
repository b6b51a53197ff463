import brackets
import numpy as np
from pose_scenes import POSE, build_scene, get_bracket_template, render_scene

from scanmend.inference.poses import feature_indices as ix
from scanmend.inference.poses.verification import PoseVerifier


def compute_score(scene, pose=POSE):
    return PoseVerifier(scene).score_poses(0, get_bracket_template(), [pose])[0].score


def test_score_poses_accepts_holes_and_rejects_free_space():
    depth, instance_ids = brackets.render_brackets([POSE])
    rows, columns = np.nonzero(instance_ids)
    removed = tuple(indices[columns > np.median(columns)] for indices in (rows, columns))
    instance_ids[removed] = depth[removed] = 0
    assert compute_score(build_scene(depth.copy(), instance_ids)) > 0.5
    depth[removed] = brackets.FLOOR_DEPTH

    assert compute_score(build_scene(depth, instance_ids)) < 0.25


def test_score_poses_rejects_shifted_and_invisible_poses():
    scene = render_scene()

    assert compute_score(scene) > 0.8
    assert compute_score(scene, brackets.create_resting_pose(-0.04, 0.025, 10)) < 0.1
    assert compute_score(scene, brackets.create_resting_pose(5, 0, 10)) < 0.001
    assert compute_score(scene, np.eye(4)) < 0.001


def test_compute_logits_rejects_pose_mostly_outside_image():
    features = np.zeros((1, ix.FEATURE_COUNT))
    features[0, ix.OUTSIDE] = 0.95
    features[0, ix.SURFACE_FEATURE_COUNT : ix.FIRST_END_FEATURE] = (ix.FEATURE_SIGNS > 0)[
        ix.SURFACE_FEATURE_COUNT : ix.FIRST_END_FEATURE
    ]

    assert PoseVerifier(render_scene()).compute_logits(get_bracket_template(), POSE[None], features)[0] < -1
