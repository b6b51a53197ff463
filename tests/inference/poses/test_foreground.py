import numpy as np
from steel_pins import NO_SEGMENTS, create_pin_pose, render_pins

from scanmend.app.tasks.poses.observation import build_observation
from scanmend.inference.poses.foreground import estimate_foreground, specialise_foreground


def test_specialise_foreground_removes_raised_object_of_other_colour():
    scan = render_pins([create_pin_pose(-30, -20, 0), create_pin_pose(-30, 20, 40)])
    depth, image, block = scan.depth.copy(), scan.picture.copy(), np.s_[50:90, 130:170]
    depth[block], image[block] = 0.49, (200, 30, 30)
    scene = build_observation(type(scan)(depth, scan.camera, image), NO_SEGMENTS)
    is_example = (depth == 0) & (np.arange(len(depth)) < 75)[:, None]
    maps = estimate_foreground(scene, 96)

    probability = specialise_foreground(scene, maps, is_example).probability

    assert maps.probability[block].mean() > 0.8
    assert probability[block].mean() < 0.3
    assert probability[(depth == 0) & ~is_example].mean() > 0.7
