import brackets
import numpy as np
import pytest

from scanmend.inference.geometry.rasteriser import render_faces
from scanmend.inference.voxels.alignment import detect_turntable, refine_estimated_cameras
from scanmend.inference.voxels.views import crop_object, make_orbit_cameras

VIEW_COUNT = 8
AZIMUTHS = np.pi / 2 + np.radians([0, 44, 90, 134, 180, 224, 270, 314])
ELEVATION, DISTANCE, FOCAL_LENGTH = 0.4, 2.0, 200


def render_views(azimuths):
    """Return RGBA silhouettes of the bracket, and their projections."""
    triangles = (brackets.create_bracket_mesh().triangles - brackets.create_bracket_mesh().bounds.mean(axis=0)) / 110
    intrinsics = np.array([[FOCAL_LENGTH, 0, 64], [0, FOCAL_LENGTH, 64], [0, 0, 1.0]])
    projections = intrinsics @ make_orbit_cameras(
        azimuths, np.full(VIEW_COUNT, ELEVATION), np.full(VIEW_COUNT, DISTANCE)
    )
    masks = [render_faces(triangles, projection, (128, 128))[0] >= 0 for projection in projections]
    return [np.dstack([mask * np.uint8(255)] * 4) for mask in masks], projections


def compute_angle_errors(projections, expected):
    """Return the error, in degrees, in the angle between the optical axes of each pair of cameras."""
    angles = [np.arccos((cameras[:, 2, :3] @ cameras[:, 2, :3].T).clip(-1, 1)) for cameras in (projections, expected)]
    return np.degrees(np.abs(angles[0] - angles[1]))


def test_refine_estimated_cameras_reduces_elevation_error():
    images, expected = render_views(AZIMUTHS)
    crops = [crop_object(image) for image in images]
    log_probabilities = np.full((VIEW_COUNT, VIEW_COUNT, 180), -20.0)
    relative_bins = np.rint(np.degrees(AZIMUTHS - AZIMUTHS[:, None]) / 2).astype(int) % 180
    np.put_along_axis(log_probabilities, relative_bins[..., None], 0, axis=2)
    elevations = ELEVATION + 0.06 * (-1) ** np.arange(VIEW_COUNT)
    cameras = [
        [elevation, *(transform @ (64, 64, 1))[:2], np.log(transform[0, 0] * FOCAL_LENGTH / DISTANCE), 1 / DISTANCE]
        for elevation, (_, transform, _) in zip(elevations, crops, strict=True)
    ]
    initial = make_orbit_cameras(AZIMUTHS, elevations, np.full(VIEW_COUNT, DISTANCE))

    refined = refine_estimated_cameras(log_probabilities, np.array(cameras), images, crops)

    assert compute_angle_errors(refined, expected).mean() < 0.85 * compute_angle_errors(initial, expected).mean()


@pytest.mark.parametrize("direction", [1, -1])
def test_detect_turntable_recovers_cameras(direction):
    revolution_fractions = np.arange(VIEW_COUNT) / VIEW_COUNT
    images, expected = render_views(direction * 2 * np.pi * revolution_fractions)

    assert compute_angle_errors(detect_turntable(images, revolution_fractions), expected).max() < 3


def test_detect_turntable_rejects_shuffled_views():
    images, _ = render_views(AZIMUTHS[[0, 3, 1, 6, 2, 7, 5, 4]])

    assert detect_turntable(images, np.arange(VIEW_COUNT) / VIEW_COUNT) is None
