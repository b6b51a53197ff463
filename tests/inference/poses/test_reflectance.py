import numpy as np
from steel_pins import NO_SEGMENTS, compute_end_error_pixels, create_pin_pose, get_pin_template, render_pins

from scanmend.app.tasks.poses.observation import build_observation
from scanmend.inference.poses.reflectance import learn_reflectance

EXAMPLES = np.array([create_pin_pose(-30, -25, 10), create_pin_pose(-30, 15, 100), create_pin_pose(25, -25, 230)])


def test_reflectance_separates_touching_pins():
    touching = [create_pin_pose(25, 15, 0), create_pin_pose(28, 20, 180)]
    scene, template = build_observation(render_pins([*EXAMPLES, *touching]), NO_SEGMENTS), get_pin_template()
    straddling, displaced = create_pin_pose(25, 17.5, 0), create_pin_pose(25, 14, 2)

    reflectance = learn_reflectance(template, scene, EXAMPLES)

    logits = reflectance.compute_logit_changes(template, scene, np.array([*touching, straddling]))
    assert min(logits[:2]) > 0
    assert logits[2] < -2
    [aligned] = reflectance.align_poses(template, scene, displaced[None])
    assert compute_end_error_pixels(aligned, touching[0]) < compute_end_error_pixels(displaced, touching[0]) / 2


def test_learn_reflectance_rejects_printed_parts():
    scene = build_observation(render_pins(EXAMPLES), NO_SEGMENTS)
    printed = np.random.default_rng(0).uniform(0, 255, scene.image.shape).astype(np.float32)

    assert learn_reflectance(get_pin_template(), scene._replace(image=printed), EXAMPLES) is None
