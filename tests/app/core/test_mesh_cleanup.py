import numpy as np
import pytest
import trimesh

from scanmend import MeshOptions, ScanmendError
from scanmend.app.core.mesh_cleanup import IndexedMesh, clean_mesh


def create_box(extents, x):
    return trimesh.creation.box(extents).apply_translation((x, 0, 0))


@pytest.mark.parametrize(
    ("options", "keep_largest", "expected_volume"),
    [(MeshOptions(), False, 1003.5), (MeshOptions(keep_fragments=True), False, 1003.625), (MeshOptions(), True, 1000)],
)
def test_clean_mesh_removes_only_components_of_small_volume_and_size(options, keep_largest, expected_volume):
    body, fragment = create_box((10, 10, 10), 0), create_box((0.5, 0.5, 0.5), 6)
    rod, small_part = create_box((0.125, 0.125, 8), 7), create_box((1.5, 1.5, 1.5), 30)
    source = trimesh.util.concatenate([fragment, body, rod, small_part])
    mesh, notes = clean_mesh(IndexedMesh(source.vertices, source.faces), options, keep_largest=keep_largest)
    assert trimesh.Trimesh(mesh.vertices, mesh.faces).volume == pytest.approx(expected_volume)
    assert bool(notes) != options.keep_fragments


def test_clean_mesh_smooths_without_shrinking():
    sphere = trimesh.creation.icosphere(4)
    noisy_vertices = sphere.vertices * np.random.default_rng(0).normal(1, 0.02, (len(sphere.vertices), 1))
    mesh, _ = clean_mesh(IndexedMesh(noisy_vertices, sphere.faces), MeshOptions(smooth_iterations=30))
    radii = np.linalg.norm(mesh.vertices, axis=1)
    assert radii.std() < 0.007
    assert radii.mean() == pytest.approx(1, abs=0.003)


def test_clean_mesh_decimates_with_shape_and_colours():
    sphere = trimesh.creation.icosphere(3, radius=0.001)
    colours = np.rint(128 + 1e5 * sphere.vertices).astype(np.uint8)
    mesh, _ = clean_mesh(IndexedMesh(sphere.vertices, sphere.faces, colours), MeshOptions(max_triangles=300))
    result = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    assert 290 <= len(mesh.faces) <= 300
    assert result.is_watertight
    assert result.volume == pytest.approx(sphere.volume, rel=0.03)
    assert np.abs(mesh.colours - (128 + 1e5 * mesh.vertices)).max() < 15


@pytest.mark.parametrize("arguments", [{"smooth_iterations": -1}, {"max_triangles": 3}])
def test_mesh_options_rejects_value_out_of_range(arguments):
    with pytest.raises(ScanmendError, match=next(iter(arguments))):
        MeshOptions(**arguments)
