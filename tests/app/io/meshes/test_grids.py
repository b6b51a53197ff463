import numpy as np
import pytest
from fuzzing import count_rejected_mutations
from numpy.testing import assert_array_equal
from objects import (
    create_ground_truth_grid,
    get_box_corners,
    write_binvox,
)

from scanmend import ScanmendError
from scanmend.app.core.voxel_grid import UNIT_CUBE
from scanmend.app.io.meshes.binvox import encode_binvox
from scanmend.app.io.meshes.grids import read_voxel_grid


def test_read_voxel_grid_agrees_across_formats(tmp_path):
    import trimesh

    occupancy, bounds = read_voxel_grid(write_binvox(tmp_path / "a.binvox", create_ground_truth_grid()))
    assert_array_equal(occupancy, create_ground_truth_grid())
    assert (bounds.centre.tolist(), bounds.side) == ([11, -2, 6], 2)
    np.save(tmp_path / "a.npy", create_ground_truth_grid().astype(np.float32))
    assert_array_equal(read_voxel_grid(tmp_path / "a.npy")[0], create_ground_truth_grid())
    inset_boxes = [box + 0.002 * np.sign(box.mean(axis=0) - box) for box in get_box_corners()]
    trimesh.util.concatenate([trimesh.convex.convex_hull(box) for box in inset_boxes]).export(tmp_path / "a.stl")
    assert_array_equal(read_voxel_grid(tmp_path / "a.stl")[0], create_ground_truth_grid())


@pytest.mark.parametrize(
    "content", [b"", b"#binvox 1\ndim 4096 4096 4096\ndata\n", b"#binvox 1\ndim 2 2 2\ndata\n\x01\x07"]
)
def test_read_voxel_grid_rejects_invalid_binvox(tmp_path, content):
    (tmp_path / "a.binvox").write_bytes(content)
    with pytest.raises(ScanmendError, match=r"a\.binvox"):
        read_voxel_grid(tmp_path / "a.binvox")


def test_read_voxel_grid_handles_mutated_binvox(tmp_path):
    path, content = tmp_path / "a.binvox", encode_binvox(create_ground_truth_grid()[::4, ::4, ::4], UNIT_CUBE)
    assert count_rejected_mutations(path, content, lambda: read_voxel_grid(path))
