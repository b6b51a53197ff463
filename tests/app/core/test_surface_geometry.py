import numpy as np
import pytest

from scanmend import Camera, Scan
from scanmend.app.core.surface_geometry import compute_normals, fit_plane

SHAPE = (241, 323)
ROWS, COLUMNS = np.indices(SHAPE)


def test_fit_plane_and_compute_normals_correct_distortion():
    camera, normal = Camera(300, 305, 158.3, 121.7, (-0.42, 0.16, 0.002, -0.003, 0)), np.array([0.36, 0.48, 0.8])
    depth = 1 / (camera.unproject_pixels(COLUMNS, ROWS, np.ones(SHAPE, np.float32)) @ normal)
    scan = Scan.from_depth(depth, camera)
    assert np.abs(scan.points @ normal - 1).max() < 1e-4
    assert fit_plane(scan, np.arange(depth.size), 3)[1] == pytest.approx(normal, abs=1e-4)
    assert np.degrees(np.arccos((-compute_normals(scan) @ normal).clip(max=1))).max() < 1
