import pytest
import trimesh
from objects import create_camera_poses, write_image_set


@pytest.mark.parametrize(("suffix", "up"), [(".stl", 2), (".obj", 2), (".glb", 1)])
def test_mesh_from_few_images_is_upright_and_scaled(tmp_path, cli, suffix, up):
    output_path = tmp_path / f"thing{suffix}"
    output = cli(
        "mesh",
        write_image_set(tmp_path / "thing", create_camera_poses(6)),
        "--out",
        output_path,
        "--detail",
        6,
        "--upright",
        "--size",
        80,
        "--largest",
    )
    mesh = trimesh.load_mesh(output_path)
    assert "the model's estimate" in output.out and mesh.is_watertight and mesh.body_count == 1
    assert mesh.extents.max() == pytest.approx(80) and mesh.bounds[0, up] == pytest.approx(0, abs=1e-4)
    assert mesh.center_mass[up] < 0.4 * mesh.extents[up]  # the slab is below the tower
