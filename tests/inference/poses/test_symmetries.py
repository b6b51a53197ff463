import numpy as np
import trimesh
from pose_scenes import get_bracket_template

from scanmend.inference.poses.symmetries import find_symmetries
from scanmend.inference.poses.template import make_template


def find_mesh_symmetries(mesh):
    return find_symmetries(make_template(np.array(mesh.vertices), np.array(mesh.faces)))


def test_find_symmetries_of_asymmetric_mesh_is_empty():
    discrete, continuous = find_symmetries(get_bracket_template())

    assert (len(discrete), len(continuous)) == (0, 0)


def test_find_symmetries_of_cuboid_gives_three_flips():
    discrete, continuous = find_mesh_symmetries(trimesh.creation.box((0.02, 0.04, 0.07)))

    assert len(continuous) == 0
    assert sorted(np.diag(flip)[:3].round().tolist() for flip in discrete) == [[-1, -1, 1], [-1, 1, -1], [1, -1, -1]]


def test_find_symmetries_of_cone_gives_axis_of_revolution():
    discrete, continuous = find_mesh_symmetries(trimesh.creation.cone(0.02, 0.06, sections=64))

    assert len(discrete) == 0
    np.testing.assert_allclose(np.abs(continuous[:, 0]), [[0, 0, 1]], atol=1e-6)
