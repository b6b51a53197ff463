import numpy as np
from scenes import SHAPE, create_block_ids, create_blocks_depth

from scanmend import Camera, Scan
from scanmend.app.core.rectification import rectify_labels, rectify_scan, restore_labels
from scanmend.app.tasks.parts.baselines import segment_by_clustering

CAMERA = Camera(200, 200, 80, 60, (-0.42, 0.16, 0.002, 0, 0))


def test_rectify_scan_keeps_plane_flat():
    normal = np.array([0.6, 0, 0.8])
    scan = Scan.from_depth(1 / (CAMERA.unproject_depth(np.ones(SHAPE, np.float32)) @ normal), CAMERA)
    rectified = rectify_scan(scan)
    assert not rectified.camera.distortion and rectified.valid.sum() > scan.valid.sum()
    assert np.percentile(np.abs(rectified.points[rectified.valid] @ normal - 1), 95) < 1e-4


def test_rectify_scan_adds_no_points_across_edges():
    depths = np.unique(np.rint(1000 * rectify_scan(Scan.from_depth(create_blocks_depth(), CAMERA)).depth))
    assert depths.tolist() == [0, 600, 850, 900, 1000]


def test_restore_labels_inverts_rectify_labels():
    scan = Scan.from_depth(create_blocks_depth(), CAMERA)
    assert np.count_nonzero(restore_labels(scan, rectify_labels(scan, create_block_ids())) != create_block_ids()) < 20


def test_rectify_scan_returns_undistorted_scan():
    scan = Scan.from_depth(create_blocks_depth(), CAMERA.pinhole)
    assert rectify_scan(scan) is scan


def test_clustering_removes_tilted_floor_of_distorted_scan():
    floor_depth = 1 / (CAMERA.unproject_depth(np.ones(SHAPE, np.float32)) @ (0.6, 0, 0.8))
    scan = Scan.from_depth(floor_depth * np.where(create_block_ids() == 1, 0.9, 1), CAMERA)
    assert np.count_nonzero((segment_by_clustering(scan, min_height=0.7).values > 0) != (create_block_ids() == 1)) < 50
