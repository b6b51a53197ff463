import numpy as np
import pytest
import trimesh


@pytest.mark.parametrize("file_name", ["m.ply", "m.OBJ", "m.stl"])
def test_mesh_single_scan_lies_on_surface(cli, scan_directory, tmp_path, file_name):
    cli("mesh", scan_directory / "a.png", "--out", tmp_path / file_name, "--model", "components", "--detail", 6)
    depths = trimesh.load_mesh(tmp_path / file_name).vertices[:, 2]
    assert np.median(np.abs(depths[:, None] - (1, 0.9, 0.85)).min(axis=1)) < 0.003
    assert depths.min() > 0.75


def test_mesh_trim_reduces_area(cli, scan_directory, tmp_path):
    areas = []
    for trim in (0, 2):
        cli(
            "mesh", scan_directory / "a.png", "--out", tmp_path / "m.ply", "--filter=none", "--detail=5", "--trim", trim
        )
        areas.append(trimesh.load_mesh(tmp_path / "m.ply").area)
    assert areas[1] < 0.9 * areas[0]
