import numpy as np
import pytest

from scanmend.app.core.labels import Labels
from scanmend.app.core.voxel_grid import UNIT_CUBE
from scanmend.app.tasks.voxels.editor import VoxelEditor
from scanmend.app.tasks.voxels.prediction import VoxelPrediction

GRID_SHAPE = (32, 32, 32)


@pytest.fixture
def editor():
    return VoxelEditor(Labels((8, 8)), "voxels", VoxelPrediction(np.zeros(GRID_SHAPE, np.float32), 0.5, UNIT_CUBE))


def test_paint_voxels_with_mirror_fills_reflection(editor):
    editor.paint_voxels(np.ravel_multi_index(([1], [2], [3]), GRID_SHAPE), erase=False, mirror_axis=1)
    assert np.argwhere(editor.values).tolist() == [[1, 2, 3], [1, 29, 3]]


def test_mirror_half_replaces_opposite_half(editor):
    editor.paint_voxels(np.ravel_multi_index(([1, 20], [2, 5], [3, 5]), GRID_SHAPE), erase=False)
    editor.mirror_half(0, 4)
    assert np.argwhere(editor.values).tolist() == [[1, 2, 3], [30, 2, 3]]
