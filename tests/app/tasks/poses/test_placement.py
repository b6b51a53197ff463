import numpy as np
import pytest
import trimesh
from brackets import CAMERA, FLOOR_DEPTH, SHAPE

from scanmend import Scan
from scanmend.app.tasks.poses import placement
from scanmend.app.tasks.poses.mesh_library import open_mesh_library


@pytest.fixture
def library(tmp_path):
    """A bin, and a 60 mm pin whose head is at the origin and whose axis is oblique in its file."""
    trimesh.creation.box((300, 200, 100)).export(tmp_path / "bin.stl")
    boxes = [[(0, -8, -8), (6, 8, 8)], [(6, -4, -4), (60, 4, 4)]]
    pin = trimesh.util.concatenate([trimesh.creation.box(bounds=np.array(box, float)) for box in boxes])
    pin.apply_transform(trimesh.transformations.rotation_matrix(2.5, (0, 0, 1))).export(tmp_path / "pin.stl")
    return open_mesh_library(tmp_path)


@pytest.fixture
def scan():
    """A floor with the hole that a shiny pin leaves."""
    depth = np.full(SHAPE, FLOOR_DEPTH, np.float32)
    depth[100:140, 157:163] = 0
    return Scan.from_depth(depth, CAMERA, depth_scale=1)


@pytest.mark.parametrize(("xy", "expected_names"), [((160, 120), ["pin"]), ((60, 60), ["bin", "pin"])])
def test_select_plausible_meshes_by_surface_width(scan, library, xy, expected_names):
    width = placement.measure_surface_width(scan, np.array(xy, float))
    assert [mesh.name for mesh in placement.select_plausible_meshes([*library.values()], width)] == expected_names


def test_lay_mesh_in_depth_hole_rests_on_floor(scan, library):
    pose = placement.lay_mesh(scan, library["pin"], np.array([160.0, 120]), np.array([0.0, -1])).pose
    assert pose[:3, 3] == pytest.approx((0, 0.03, FLOOR_DEPTH - 0.008), abs=5e-4)  # the head is at the start
    assert np.linalg.det(pose) == pytest.approx(1)


def test_lay_mesh_without_points(library):
    scan = Scan.from_depth(np.zeros(SHAPE, np.float32), CAMERA, depth_scale=1)
    assert placement.lay_mesh(scan, library["pin"], np.zeros(2), np.ones(2)).pose[2, 3] == pytest.approx(1, abs=0.05)
