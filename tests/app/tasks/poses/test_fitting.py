from types import SimpleNamespace

import numpy as np
import pytest
from steel_pins import (
    CAMERA,
    NO_SEGMENTS,
    SHAPE,
    compute_end_error_pixels,
    create_pin_pose,
    get_pin_template,
    render_pins,
)

from scanmend.app.tasks.poses.fitting import PoseFitter
from scanmend.app.tasks.poses.layer import Pose
from scanmend.inference.poses.symmetries import Symmetries

FIRST, SECOND = create_pin_pose(0, -4, 0), create_pin_pose(4, 3.5, 180)


@pytest.fixture(scope="module")
def fitter():
    return PoseFitter(render_pins([FIRST, SECOND]), NO_SEGMENTS)


@pytest.fixture
def mesh():
    symmetries = Symmetries(np.zeros((0, 4, 4)), np.array([[(0, 0, 1.0), (0, 0, 0)]]))
    return SimpleNamespace(name="pin", template=get_pin_template(), is_container=False, symmetries=symmetries)


def test_assess_pose_tells_right_from_wrong(fitter, mesh):
    neighbours = [(mesh, Pose("pin", SECOND, 7))]

    def assess_pose(pose):
        return fitter.assess_pose(mesh, Pose("pin", pose), neighbours)[1:]

    assert assess_pose(FIRST) == ("good", ())
    assert assess_pose(create_pin_pose(-4, -4, 0)) == assess_pose(create_pin_pose(0, -6.5, 0)) == ("bad", ())
    assert assess_pose(create_pin_pose(0, 1, 0)) == assess_pose(SECOND) == ("bad", (7,))


def test_fit_at_pixel_and_in_box_find_part_without_points(fitter, mesh):
    column, row = CAMERA.project_points(SECOND[:3, 3]).astype(int)
    box = np.zeros(SHAPE, bool)
    box[58:77, 70:130] = True

    assert compute_end_error_pixels(fitter.fit_at_pixel([mesh], row * SHAPE[1] + column).pose, SECOND) < 3
    assert compute_end_error_pixels(fitter.fit_in_mask([mesh], box).pose, FIRST) < 3


def test_fit_at_pixel_drops_mesh_on_empty_floor(fitter, mesh):
    pose = fitter.fit_at_pixel([mesh], 20 * SHAPE[1] + 40)

    assert np.linalg.norm(CAMERA.project_points(pose.pose[:3, 3]) - (40, 20)) < 32
    assert fitter.assess_pose(mesh, pose).grade == "bad"


def test_refine_pose_avoids_neighbour(fitter, mesh):
    rough_pose = Pose("pin", create_pin_pose(2, 1, 172, height_mm=15))

    assert compute_end_error_pixels(fitter.refine_pose(mesh, rough_pose).pose, SECOND) < 3
    neighbours = [(mesh, Pose("pin", SECOND, 7))]
    assert not fitter.assess_pose(mesh, fitter.refine_pose(mesh, rough_pose, neighbours), neighbours).colliding_ids


def test_find_alternative_poses_offers_flip_first(fitter, mesh):
    neighbours = [(mesh, Pose("pin", SECOND, 7))]

    alternatives = fitter.find_alternative_poses(mesh, Pose("pin", create_pin_pose(0, -4, 180)), neighbours)

    assert compute_end_error_pixels(alternatives[0].pose, FIRST) < 3
    assert not any(fitter.assess_pose(mesh, pose, neighbours).colliding_ids for pose in alternatives)
