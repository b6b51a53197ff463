from steel_pins import NO_SEGMENTS, compute_end_error_pixels, create_pin_pose, get_pin_template, render_pins

from scanmend.app.tasks.poses.observation import build_observation
from scanmend.inference.poses.reversals import settle_reversal
from scanmend.inference.poses.verification import PoseVerifier


def test_settle_reversal_returns_true_direction():
    expected, template = create_pin_pose(0, 0, 30), get_pin_template()
    verifier = PoseVerifier(build_observation(render_pins([expected]), NO_SEGMENTS))

    for instance in verifier.score_poses(0, template, [expected, create_pin_pose(0, 0, 210)]):
        pose = settle_reversal(template, verifier, instance, verifier.empty_occupancy)
        assert compute_end_error_pixels(pose, expected) < 3
