import numpy as np
from pose_scenes import get_bracket_template
from steel_pins import get_pin_template

from scanmend.inference.poses.near_symmetries import find_flips, find_near_symmetries


def test_find_flips_skips_asymmetric_mesh_and_surface_of_revolution():
    assert len(find_near_symmetries(get_pin_template())) >= 36
    for template in (get_bracket_template(), get_pin_template()):
        np.testing.assert_allclose(find_flips(template), [np.eye(4)], atol=1e-9)
