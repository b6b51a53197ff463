from dataclasses import replace

import numpy as np
import pytest

from scanmend import Camera
from scanmend.app.core.parts import Box3D
from scanmend.app.editing.gizmo import Gizmo, Handle
from scanmend.app.editing.orbit_camera import OrbitCamera
from scanmend.app.editing.rigid_transforms import compute_euler_angles
from scanmend.app.editing.screen_projection import ImageProjection, OrbitProjection, project_point

BOX = Box3D(np.array([0.0, 0, 0.5]), np.array([0.2, 0.15, 0.1]), np.eye(3))
IMAGE = ImageProjection(Camera(500.0, 500.0, 320.0, 240.0), 2, (-100, 30))
ORBIT = OrbitCamera(BOX.centre, 0.8, (0.3, 0.3), np.eye(3), 2, np.array([0.0, 0, -1])).rotate_view(0.5, -0.8)
PROJECTIONS = [IMAGE, OrbitProjection(ORBIT, 800, 600), OrbitProjection(replace(ORBIT, is_orthographic=True), 800, 600)]


@pytest.mark.parametrize("projection", PROJECTIONS)
def test_compute_transform_follows_pointer(projection):
    gizmo = Gizmo(BOX, projection)

    def locate_offset(*offset):
        return project_point(projection, BOX.centre + offset)

    start = gizmo.handles[Handle("arrow", 0)][-1]
    end = start + locate_offset(0.01, 0, 0) - locate_offset(0, 0, 0)
    assert gizmo.pick_handle(start + 2) == Handle("arrow", 0)
    assert gizmo.compute_transform(Handle("arrow", 0), start, end)[:3, 3] == pytest.approx((0.01, 0, 0), abs=3e-4)
    rotation = gizmo.compute_transform(Handle("ring", 2), locate_offset(0.05, 0, 0), locate_offset(0.05, 0.05, 0))
    assert compute_euler_angles(rotation) == pytest.approx((0, 0, 45), abs=0.01)
    assert rotation[:3] @ (*BOX.centre, 1) == pytest.approx(BOX.centre)
    translation = gizmo.compute_transform(Handle("plane"), locate_offset(0, 0, 0), locate_offset(0, 0, 0) + 40)
    assert locate_offset(*translation[:3, 3]) == pytest.approx(locate_offset(0, 0, 0) + 40, abs=0.01)


def test_compute_transform_edge_on_ring_moves_near_side_with_pointer():
    gizmo = Gizmo(BOX, IMAGE)
    assert Handle("arrow", 2) not in gizmo.handles
    rotation = gizmo.compute_transform(Handle("ring", 1), np.zeros(2), np.array([20.0, 0]))
    assert (rotation[:3, :3] @ (0, 0, -1))[0] == pytest.approx(np.sin(20 / 52), abs=0.01)


def test_compute_box_keeps_opposite_face():
    gizmo, handle = Gizmo(BOX, IMAGE, is_resizable=True), Handle("face", 0, -1)
    (start,) = gizmo.handles[handle]
    assert gizmo.pick_handle(start) == handle
    corners = gizmo.compute_box(handle, start, start - np.array([40, 0])).corners  # 20 mm at this depth and zoom
    assert (corners[:, 0].min(), corners[:, 0].max()) == pytest.approx((-0.12, 0.1), abs=1e-4)
    assert gizmo.compute_box(handle, start, start + np.array([4000, 0])).size[0] == pytest.approx(0.001)
