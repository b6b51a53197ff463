import numpy as np
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from scanmend.app.core.voxel_surface import extract_manifold_surface


@given(st.integers(0, 1000), st.sampled_from([0.1, 0.5, 0.9]))
def test_solid_surface_is_watertight_for_any_grid(seed, occupied_fraction):
    grid = np.random.default_rng(seed).random((6, 6, 6)) < occupied_fraction
    mesh = trimesh.Trimesh(*extract_manifold_surface(grid, smooth=False))
    assert mesh.is_watertight and mesh.volume >= grid.sum() - 1e-6
