import numpy as np

from scanmend.app.simulation.randomisation.layouts import sample_layout
from scanmend.app.simulation.randomisation.mesh_pool import MeshPool
from scanmend.app.simulation.randomisation.procedural_objects import build_housing


def test_sample_layout_stacks_heap_inside_its_bin():
    layout = sample_layout(MeshPool(), {"heap": 1}, np.random.default_rng(3))

    centres = np.array([part.world_vertices.mean(axis=0) for part in layout.parts])
    bin_half_extents = np.abs(layout.background[0].world_vertices[:, :2]).max(axis=0)
    assert (np.abs(centres[:, :2]) < bin_half_extents).all()
    assert 0 < 2 * centres[:, 2].min() < centres[:, 2].max()


def test_sample_layout_lays_flat_parts_on_floor_of_tote():
    layout = sample_layout(MeshPool(), {"layer": 1}, np.random.default_rng(0))

    bounds = np.array([(part.world_vertices.min(axis=0), part.world_vertices.max(axis=0)) for part in layout.parts])
    assert np.allclose(bounds[:, 0, 2], 0)
    assert np.allclose(bounds[:, 1, 2], [part.extents.min() for part in layout.parts])
    assert (np.abs(bounds[..., :2]) < np.abs(layout.background[0].world_vertices[:, :2]).max(axis=0)).all()


def test_build_housing_has_pocket_below_its_rim():
    housing = build_housing(np.random.default_rng(1))

    top_heights = np.unique(housing.triangles_center[housing.face_normals[:, 2] > 0.99, 2].round(9))
    assert len(top_heights) == 2
    assert top_heights[0] > 0
