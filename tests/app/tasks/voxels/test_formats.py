import shutil

import h5py
import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal
from objects import CENTRE, GRID_EDGE_LENGTH, create_camera_poses, create_ground_truth_grid, render_image, write_binvox
from scenes import read_png, write_png

from scanmend import Project
from scanmend.app.io.meshes.grids import read_voxel_grid


def test_export_mesh_removes_fragment_and_decimates(cli, set_directory, tmp_path):
    grid = create_ground_truth_grid()
    grid[30, 30, 30] = True
    cli("import", set_directory.parent, write_binvox(tmp_path / "thing.binvox", grid))
    options = ("--smooth-iterations", 5, "--max-triangles", 400)
    output = cli("export", set_directory, "--format", "stl", "--out", tmp_path / "out", *options)
    mesh = trimesh.load_mesh(tmp_path / "out/thing.stl")
    assert "removed 1 disconnected fragment" in output.out
    assert (mesh.body_count, len(mesh.faces), mesh.is_watertight) == (1, 400, True)
    assert mesh.volume == pytest.approx(grid.mean() * GRID_EDGE_LENGTH**3, rel=0.08)


@pytest.mark.parametrize("export_format", ["binvox", "npy", "hdf5", "obj", "stl", "ply"])
def test_export_preserves_imported_axes_and_bounds(cli, set_directory, tmp_path, export_format):
    expected = create_ground_truth_grid()
    cli("import", set_directory.parent, write_binvox(tmp_path / "any name.binvox", expected))
    cli("export", set_directory, "--format", export_format, "--out", tmp_path / "out")
    [path] = (tmp_path / "out").glob("thing*")
    if export_format in ("obj", "stl", "ply"):
        mesh = trimesh.load_mesh(path)
        assert mesh.is_watertight
        assert mesh.volume == pytest.approx(expected.mean() * GRID_EDGE_LENGTH**3)
        expected_offset = ((np.argwhere(expected).mean(axis=0) + 0.5) / 32 - 0.5) * GRID_EDGE_LENGTH
        assert_allclose(mesh.center_mass, CENTRE + expected_offset)
    elif export_format == "hdf5":
        with h5py.File(path) as file:
            assert_array_equal(file["voxels"], expected)
            assert_array_equal(file["pictures/002"], render_image(create_camera_poses()[2]))
    else:
        assert_array_equal(np.load(path) if export_format == "npy" else read_voxel_grid(path)[0], expected)


def test_export_preserves_corrected_mask_after_adding_image(cli, set_directory, tmp_path):
    corrected_mask = render_image(create_camera_poses()[3])[..., 3] * (np.arange(160) < 90)
    write_png(tmp_path / "masks/thing/3.foreground.png", corrected_mask.astype(np.uint8))
    cli("import", set_directory, tmp_path / "masks")
    (set_directory / "thing_par.txt").unlink()
    shutil.copy(set_directory / "5.png", set_directory / "0 and a half.png")
    project = Project(set_directory)
    image_set = project.read_set(project.image_sets[0])
    image_index = [photo.path.name for photo in image_set.photos].index("3.png")
    assert_array_equal(image_set.get_mask(image_index), corrected_mask)
    cli("export", set_directory, "--format", "png", "--out", tmp_path / "out")
    assert_array_equal(read_png(tmp_path / "out/thing/3.foreground.png"), corrected_mask)
