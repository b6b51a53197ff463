"""The coloured mesh respects a user's corrections of the voxels."""

import numpy as np
import pytest
import trimesh
from objects import (
    CENTRE,
    GRID_EDGE_LENGTH,
    GRID_ORIGIN,
    create_camera_poses,
    create_ground_truth_grid,
    write_image_set,
)

from scanmend import Project
from scanmend.app.core.voxel_grid import create_voxel_layer
from scanmend.inference.voxels.views import GridBounds

TOWER_BASE = 12


@pytest.mark.parametrize(
    ("origin", "tower_top", "expected_top"),
    [("drawn", TOWER_BASE, TOWER_BASE), ("drawn", 32, 32), ("imported", TOWER_BASE, 28)],
)
def test_mesh_height_follows_drawn_voxels(tmp_path, cli, origin, tower_top, expected_top):
    directory, occupancy = write_image_set(tmp_path / "thing", create_camera_poses(6)), create_ground_truth_grid()
    occupancy[:10, TOWER_BASE:, 6:14] = np.arange(TOWER_BASE, 32)[:, None] < tower_top
    with Project(directory) as project:
        project.replace_layers(
            project.image_sets[0],
            {"voxels": create_voxel_layer(occupancy, GridBounds(CENTRE, GRID_EDGE_LENGTH), origin)},
        )
    cli("mesh", directory, "--model", "hull", "--detail", 6, "--out", tmp_path / "mesh.ply")
    mesh = trimesh.load_mesh(tmp_path / "mesh.ply")
    assert mesh.is_watertight
    assert (mesh.bounds[1, 1] - GRID_ORIGIN[1]) * 32 / GRID_EDGE_LENGTH == pytest.approx(expected_top, abs=1.5)
