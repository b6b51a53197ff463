import brackets
import numpy as np
import pytest
from brackets import compute_pose_distance_mm
from pose_scenes import POSE, get_bracket_template, render_scene
from scipy.spatial.transform import Rotation
from steel_pins import NO_SEGMENTS, compute_end_error_pixels, create_pin_pose, get_pin_template, render_pins

from scanmend.app.tasks.poses.observation import build_observation
from scanmend.app.tasks.poses.task import DEFAULT_THRESHOLD
from scanmend.inference.poses import finder
from scanmend.inference.poses.config import AlternativeConfig, ContourConfig, SearchConfig
from scanmend.inference.poses.transforms import make_rotation_about

SMALL_SEARCH = SearchConfig(
    contour=ContourConfig(position_budget=2e7, match_budget=200, flipped_budget=30, proposal_budget=40)
)


def find_pins(scan, excluded_mask=None):
    scene = build_observation(scan, NO_SEGMENTS, excluded_mask)
    return [
        pin
        for pin in finder.find_poses([get_pin_template()], scene, config=SMALL_SEARCH)
        if pin.score > DEFAULT_THRESHOLD
    ]


def test_find_poses_returns_each_instance_once():
    instances = finder.find_poses([get_bracket_template()], render_scene(brackets.POSES), config=SMALL_SEARCH)

    assert len(instances) == len(brackets.POSES)
    for expected in brackets.POSES:
        assert min(compute_pose_distance_mm(instance.pose, expected) for instance in instances) < 1.5


def test_find_poses_corrects_flipped_proposal(monkeypatch):
    template = get_bracket_template()
    flipped = POSE @ make_rotation_about(template.centre, Rotation.from_rotvec(np.pi * template.axes[:, 2]).as_matrix())
    monkeypatch.setattr(finder, "generate_from_points", lambda *_, **__: [flipped])
    monkeypatch.setattr(finder, "generate_from_contours", lambda *_, **__: [])
    config = SearchConfig(alternative=AlternativeConfig(min_score=0, max_logit_deficit=np.inf), min_score=0)

    assert compute_pose_distance_mm(finder.find_poses([template], render_scene(), config=config)[0].pose, POSE) < 1.5


@pytest.mark.parametrize("is_grey", [False, True], ids=["colour", "grey"])
def test_find_poses_finds_parts_without_points(is_grey):
    touching = [create_pin_pose(-28, -20, 0), create_pin_pose(-24, -12.5, 180)]
    crossing = [create_pin_pose(25, 12, 30), create_pin_pose(28, 14, 110, height_mm=8.5)]

    pins = find_pins(render_pins([*touching, *crossing], is_grey=is_grey))

    assert len(pins) == 4
    for expected in (*touching, *crossing):
        assert min(compute_end_error_pixels(pin.pose, expected) for pin in pins) < 3


def test_find_poses_rejects_longer_rod_and_excluded_part():
    rod = create_pin_pose(0, -25, 5) @ np.diag([1, 1, 2.2, 1])
    excluded_mask = np.zeros((150, 200), bool)
    excluded_mask[75:, 100:] = True

    pins = find_pins(
        render_pins([rod, expected := create_pin_pose(-28, 20, 40), create_pin_pose(28, 20, 0)]), excluded_mask
    )

    assert [compute_end_error_pixels(pin.pose, expected) < 3 for pin in pins] == [True]
