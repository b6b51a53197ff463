import numpy as np
import pytest

from scanmend.inference.geometry.rasteriser import render_faces

TRIANGLE = np.array([[-0.5, -0.5, 1], [3, -0.5, 1], [-0.5, 3, 1]])


@pytest.mark.parametrize(("depths", "expected_index"), [((2, 4, -1), 0), ((-1, 4, 2), 2)])
def test_render_faces_selects_nearest_triangle_in_front_of_camera(depths, expected_index):
    face_indices, inverse_depth = render_faces(np.multiply.outer(depths, TRIANGLE), np.eye(3, 4), (4, 4))

    is_covered = np.add.outer(range(4), range(4)) <= 2
    np.testing.assert_array_equal(face_indices, np.where(is_covered, expected_index, -1))
    np.testing.assert_allclose(inverse_depth, is_covered / 2)
