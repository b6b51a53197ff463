import pytest
from brackets import compute_pose_distance_mm
from pose_scenes import POSE, get_bracket_template, render_scene

from scanmend.inference.poses.config import ProposalConfig
from scanmend.inference.poses.proposals import propose_poses

WITHOUT_VOTING = {"reference_count_range": (0, 0)}
WITHOUT_MASK_ALIGNMENT = {"max_views_per_mask": 0}


@pytest.mark.parametrize("options", [WITHOUT_VOTING, WITHOUT_MASK_ALIGNMENT], ids=["mask-alignment", "voting"])
def test_propose_poses_finds_pose_with_either_method(options):
    poses = propose_poses(get_bracket_template(), render_scene(), 1, config=ProposalConfig(**options))

    assert len(poses) and compute_pose_distance_mm(poses[0], POSE) < 5


def test_propose_poses_returns_nothing_with_both_methods_disabled():
    config = ProposalConfig(**WITHOUT_VOTING, **WITHOUT_MASK_ALIGNMENT)

    assert propose_poses(get_bracket_template(), render_scene(), 1, config=config).shape == (0, 4, 4)


def test_propose_poses_suppresses_duplicates():
    poses = propose_poses(get_bracket_template(), render_scene(), 1, config=ProposalConfig())

    assert sum(compute_pose_distance_mm(pose, POSE) < 4 for pose in poses) == 1
