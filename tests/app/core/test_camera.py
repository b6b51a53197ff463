import cv2
import numpy as np
import pytest

from scanmend import Camera, Scan

SHAPE = (241, 323)
LENSES = {
    "barrel": Camera(300, 305, 158.3, 121.7, (-0.42, 0.16, 0.002, -0.003, 0)),
    "pincushion": Camera(2240, 2239, 306.3, 15.5, (0.13, 0.15, 0.0001, 0.0002, 0.01)),
    "rational": Camera(170, 170, 160, 120, (6.08, 4.375, -0.00005, 0.00006, 0.236, 6.409, 6.418, 1.22)),
}
ROWS, COLUMNS = np.indices(SHAPE)
PIXELS = np.dstack([COLUMNS, ROWS])


def project_with_opencv(camera, points):
    flat = points.reshape(-1, 3).astype(float)
    pixels = cv2.projectPoints(flat, np.zeros(3), np.zeros(3), camera.matrix, np.array(camera.distortion))[0]
    return pixels.reshape(*points.shape[:-1], 2)


@pytest.mark.parametrize("name", LENSES)
def test_unproject_and_project_match_opencv(name):
    camera, depth = LENSES[name], np.full(SHAPE, 0.7, np.float32)
    exact_points = camera.unproject_pixels(COLUMNS, ROWS, depth)
    assert np.abs(project_with_opencv(camera, exact_points) - PIXELS).max() < 0.002
    assert np.abs(project_with_opencv(camera, camera.unproject_depth(depth)) - PIXELS).max() < 0.03
    assert np.abs(camera.project_points(exact_points) - PIXELS).max() < 0.002


def test_project_keeps_distant_rays_outside_image():
    camera = Camera(300, 300, 160, 120, (-0.3, 0, 0, 0))
    point = np.array([1.8, 0, 1])
    assert 0 < project_with_opencv(camera, point)[0] < SHAPE[1]
    assert camera.project_points(point)[0] > SHAPE[1]


def test_camera_with_zero_coefficients_equals_pinhole():
    assert Camera(1, 1, 0, 0, (0,) * 14) == Camera(1, 1, 0, 0)
    assert Camera(1, 1, 0, 0, (0.1, 0, 0, 0)) == Camera.from_parameters([1, 1, 0, 0, 0.1, *[0] * 7])


@pytest.mark.parametrize("coefficients", [(0.1, 0.2), (np.nan, 0, 0, 0), (0, 0, 3, 0), (*[0] * 8, 0.1, 0, 0, 0)])
def test_camera_rejects_invalid_coefficients(coefficients):
    with pytest.raises(ValueError, match="coefficients"):
        Camera(1, 1, 0, 0, coefficients)


@pytest.mark.parametrize("parameters", [(0, 1, 0, 0), (1e-40, 1, 0, 0), (1, 1, 1e300, 0), (1, 1, 0, np.nan)])
def test_camera_rejects_parameters_that_overflow(parameters):
    with pytest.raises(ValueError, match="positive focal lengths"):
        Camera(*parameters)


def test_scale_and_crop_keep_distortion():
    camera, point = LENSES["barrel"], np.array([0.4, -0.3, 1])
    assert camera.scale_intrinsics(2).project_points(point) == pytest.approx(
        2 * project_with_opencv(camera, point) + 0.5
    )
    scan = Scan.from_depth(np.ones(SHAPE, np.float32), camera)
    assert np.abs(scan.crop_region(slice(7, 30), slice(5, 40)).points - scan.points[7:30, 5:40]).max() < 1e-4
