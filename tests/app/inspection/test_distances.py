import json
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scenes import CAMERA, LEFT, SHAPE, create_blocks_depth, write_block_scans, write_png
from scipy.spatial import KDTree

from scanmend import Camera, Scan
from scanmend.app.inspection.distances import compute_distances_to_mesh, compute_distances_to_scan


@given(st.integers(0, 1000), st.tuples(*[st.integers(1, 40)] * 4), st.sampled_from([0.001, 0.3]))
def test_to_scan_matches_kd_tree(seed, sizes, roughness):
    rng = np.random.default_rng(seed)
    depths = [(1 + roughness * rng.random(shape)) * (rng.random(shape) > 0.3) for shape in (sizes[:2], sizes[2:])]
    depths[1][0, 0] = 1
    scan, reference = (Scan.from_depth(depth, CAMERA) for depth in depths)
    expected = KDTree(reference.points[reference.valid]).query(scan.points[scan.valid])[0]
    assert np.abs(compute_distances_to_scan(scan, reference).known_distances) == pytest.approx(
        1000 * expected, abs=1e-3
    )


def test_compare_accepts_scan_and_posed_mesh(tmp_path, cli):
    scans, raised = write_block_scans(tmp_path / "scans", "a"), create_blocks_depth()
    raised[LEFT] -= 2
    write_png(scans / "b.png", raised)
    result = cli("compare", scans, scans / "a.png", "--out", tmp_path / "out", "--json")
    identical_summary, raised_summary = json.loads(result.out)
    assert identical_summary["max_mm"] == 0 and raised_summary["within"] == pytest.approx(
        1 - 1600 / raised_summary["points"]
    )
    rows = np.loadtxt(tmp_path / "out/b.distances.csv", delimiter=",", skiprows=1)
    assert rows[(rows[:, 0] == 59) & (rows[:, 1] == 60), 4:][0] == pytest.approx((898, 2), rel=0.01)

    trimesh.creation.box((1500, 1500, 20)).export(tmp_path / "plate.stl")
    np.savetxt(tmp_path / "pose.txt", trimesh.transformations.translation_matrix((0, 0, 1.013)))
    result = cli("compare", scans / "a.png", tmp_path / "plate.stl", "--pose", tmp_path / "pose.txt", "--json")
    assert (json.loads(result.out)[0]["median_mm"], json.loads(result.out)[0]["max_mm"]) == pytest.approx(
        (3, 403), rel=0.01
    )


def test_to_scan_uses_world_frame_when_posed():
    flat = replace(Scan.from_depth(np.ones(SHAPE), CAMERA), pose=np.eye(4))
    lowered = replace(flat, pose=trimesh.transformations.translation_matrix((0, 0, 0.002)))
    assert compute_distances_to_scan(flat, lowered).known_distances == pytest.approx(2, rel=0.01)


def test_compare_rejects_scan_without_calibration(tmp_path, cli):
    write_png(tmp_path / "a.png", create_blocks_depth())
    assert "true camera" in cli("compare", tmp_path, tmp_path / "a.png", status=1).err


@pytest.mark.parametrize(
    ("metres_per_unit", "origin_offset"),
    [(0.001, 0), (1, 0), (1, 50), (0.001, 50)],
    ids=["small_millimetres", "metres", "distant_metres", "distant_millimetres"],
)
def test_to_mesh_selects_unit_that_fits_scan(tmp_path, metres_per_unit, origin_offset):
    """The scan shows a 1.2 mm patch, 0.1 mm above a cube with 1.5 mm edges."""
    origin = trimesh.transformations.translation_matrix((origin_offset, 0, -0.1))
    scan = replace(Scan.from_depth(np.full((12, 12), 0.1), Camera(1000, 1000, 5.5, 5.5)), source_transform=origin)
    cube = trimesh.creation.box([0.0015] * 3).apply_translation((origin_offset, 0, 0.00085))
    cube.apply_scale(1 / metres_per_unit).export(tmp_path / "cube.obj")
    assert compute_distances_to_mesh(scan, tmp_path / "cube.obj").known_distances == pytest.approx(0.1, abs=0.005)


def test_compare_rejects_gltf_in_millimetres(tmp_path, cli):
    scans = write_block_scans(tmp_path / "scans", "a")
    trimesh.creation.box((80, 40, 20)).export(tmp_path / "part.glb")
    assert "80.0 m long" in cli("compare", scans / "a.png", tmp_path / "part.glb", status=1).err
