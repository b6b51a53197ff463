import numpy as np
import pytest
import tray
import trimesh


def test_mesh_recovers_concavity_and_colour(tmp_path, cli):
    output_path = tmp_path / "tray.ply"
    cli("mesh", tray.write_tray_photos(tmp_path / "tray"), "--out", output_path, "--detail", 7)
    mesh = trimesh.load_mesh(output_path)
    assert mesh.is_watertight and mesh.is_winding_consistent and mesh.volume > 0
    centre_vertices = mesh.vertices[(np.abs(mesh.vertices[:, [0, 2]]) < 0.08).all(axis=1)]
    assert centre_vertices[:, 1].max() == pytest.approx(tray.FLOOR_HEIGHT, abs=0.02)
    assert np.median(mesh.visual.vertex_colors[:, :3], axis=0) == pytest.approx((146, 92, 34), abs=15)
