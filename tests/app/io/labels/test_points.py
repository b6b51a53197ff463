import shutil

import numpy as np
import open3d as o3d
import trimesh
from label_samples import ARTEFACTS, create_complex_parts, import_exported_labels
from pypcd4 import PointCloud
from scenes import OUTLIER, SHAPE, create_blocks_depth, create_blocks_scan, create_mask, read_png, write_labels

from scanmend import read_scan


def test_export_pcd_keeps_raster_order(cli, labelled_directory, tmp_path):
    cli("export", labelled_directory, "--format", "pcd", "--out", tmp_path / "out")
    cloud = PointCloud.from_path(tmp_path / "out/a.labelled.pcd")
    assert (cloud.metadata.height, cloud.metadata.width) == SHAPE
    np.testing.assert_array_equal(cloud.pc_data["artefact"], ARTEFACTS.ravel())
    np.testing.assert_array_equal(cloud.pc_data["label"], create_complex_parts().ravel())
    np.testing.assert_allclose(np.nan_to_num(cloud.pc_data["z"]), create_blocks_depth().ravel(), rtol=1e-6)
    np.testing.assert_array_equal(import_exported_labels(cli, tmp_path).get("artefacts"), ARTEFACTS)


def test_export_cleaned_ply_invalidates_artefacts(cli, labelled_directory, tmp_path):
    cli("export", labelled_directory, "--format", "ply", "--clean", "--out", tmp_path / "out")
    path, expected = tmp_path / "out/a.cleaned.ply", create_blocks_depth() * (ARTEFACTS != 255)
    np.testing.assert_allclose(np.asarray(o3d.io.read_point_cloud(str(path)).points)[:, 2], expected.ravel(), rtol=1e-6)
    assert len(trimesh.load(path, process=False).vertices) == expected.size
    np.testing.assert_allclose(read_scan(path).depth, expected / 1000, rtol=1e-6)


def test_export_unorganized_cloud_keeps_order_units_and_fields(cli, tmp_path):
    order = np.random.default_rng(0).permutation(np.flatnonzero(create_blocks_depth()))
    table = np.column_stack([1000 * create_blocks_scan().get_points_at(order), order])
    table = np.vstack([table, table[0] * (1, 1, 1, 0)])
    (tmp_path / "in").mkdir()
    np.savetxt(tmp_path / "in/a.csv", table, delimiter=",", header="x,y,z,tag", comments="")
    write_labels(tmp_path / "in", "a", artefacts=create_mask(OUTLIER))
    cli("export", tmp_path / "in", "--format", "pcd", "--out", tmp_path / "out")
    cloud = PointCloud.from_path(tmp_path / "out/a.labelled.pcd")
    np.testing.assert_array_equal(cloud.numpy(("x", "y", "z", "tag")), table)
    assert cloud.pc_data["artefact"].tolist() == create_mask(OUTLIER).ravel()[[*order, order[0]]].tolist()


def test_export_cleaned_depth_keeps_values_and_camera(cli, labelled_directory, tmp_path):
    cli("export", labelled_directory, "--format", "depth", "--out", tmp_path / "out")
    np.testing.assert_array_equal(read_png(tmp_path / "out/a.cleaned.png"), create_blocks_depth() * (ARTEFACTS != 255))
    assert read_scan(tmp_path / "out/a.cleaned.png").camera == create_blocks_scan().camera


def test_export_cloud_requires_intrinsics(cli, labelled_directory, tmp_path):
    shutil.move(labelled_directory / "intrinsics.json", tmp_path)
    assert (
        "--intrinsics" in cli("export", labelled_directory, "--format", "ply", "--out", tmp_path / "out", status=1).err
    )
    cli("export", labelled_directory, "--format", "ply", "--out", tmp_path / "out", "--intrinsics", "200,200,80,60")
