import numpy as np

from scanmend import Camera
from scanmend.app.tasks.poses.rasterisation import compute_pixel_bounds, rasterise_window


def test_rasterise_window_bends_straight_edges():
    camera, shape = Camera(200, 200, 160, 120, (-0.3, 0.08, 0, 0, 0)), (240, 320)
    vertices = np.array([(-0.6, -0.5, 1), (0.6, -0.5, 1), (0.6, 0.5, 1), (-0.6, 0.5, 1)])
    start, stop = compute_pixel_bounds(camera, shape, vertices)
    face_indices, inverse_depth = rasterise_window(camera, vertices[[(0, 1, 2), (0, 2, 3)], :], start, stop)
    silhouette = np.zeros(shape, bool)
    silhouette[start[1] : stop[1], start[0] : stop[0]] = face_indices >= 0
    distance_outside = (np.abs(camera.unproject_depth(np.ones(shape, np.float32))[..., :2]) - (0.6, 0.5)).max(
        axis=2
    ) * 200
    assert silhouette[distance_outside < -0.2].all() and not silhouette[distance_outside > 0.2].any()
    assert np.allclose(inverse_depth[face_indices >= 0], 1)
