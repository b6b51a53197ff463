import numpy as np
import pytest

from scanmend.inference.stereo.silhouettes import restore_silhouettes

PROJECTION = np.array([[1.0, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]])


@pytest.mark.parametrize(("view_count", "is_restored"), [(1, False), (2, True)])
def test_restore_silhouettes_requires_two_views(view_count, is_restored):
    field = np.full((16, 16, 16), 3, np.float32)
    field[5:11, 5:11, 8] = 1
    mask = field[..., 8] < 3

    restore_silhouettes(field, [mask] * view_count, [PROJECTION] * view_count)

    assert (field[8, 8, 8] < 0) == is_restored
