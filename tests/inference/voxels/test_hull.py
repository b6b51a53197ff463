import numpy as np
import pytest

from scanmend.inference.voxels.hull import compute_hull_distance
from scanmend.inference.voxels.views import CameraSource, Views

PROJECTION = np.array([[100.0, 0, 0, 0], [0, 100, 0, 0], [0, 0, 1, 0]])


def compute_distance(first_mask_column, point_column):
    """Return the hull distance of a point at depth 1, where a pixel is 0.01 wide. The mask ends at column 39."""
    image = np.zeros((60, 60, 4), np.uint8)
    image[20:40, first_mask_column:40] = 255
    views = Views([image], PROJECTION[None], CameraSource.CALIBRATED)
    return compute_hull_distance(views, np.array([[point_column / 100, 0.3, 1]]))[0]


def test_compute_hull_distance_is_signed_and_in_world_units():
    assert [compute_distance(20, column) for column in (49, 35)] == pytest.approx([0.095, -0.045], abs=0.01)


def test_compute_hull_distance_retains_truncated_object_outside_image():
    assert compute_distance(0, -50) < 0 < compute_distance(2, -50)
