import cv2
import numpy as np
import pytest
from scenes import SHAPE, create_blocks_depth, create_blocks_scan

from scanmend import read_scan
from scanmend.app.core.assumptions import AssumptionKind, find_assumption
from scanmend.app.io.scans.clouds import RawCloud, build_records
from scanmend.app.io.scans.pcd import encode_pcd
from scanmend.app.io.scans.ply import encode_ply

CONFIDENCE = np.random.default_rng(0).random(SHAPE, np.float32)


@pytest.mark.parametrize(
    ("name", "encode", "field"), [("a.ply", encode_ply, "Confidence32"), ("a.pcd", encode_pcd, "snr")]
)
def test_read_scan_with_confidence_field(tmp_path, name, encode, field):
    columns = dict(zip("xyz", create_blocks_scan().points.reshape(-1, 3).T, strict=True))
    (tmp_path / name).write_bytes(encode(RawCloud(build_records(columns | {field: CONFIDENCE.ravel()}), SHAPE)))
    np.testing.assert_array_equal(read_scan(tmp_path / name).confidence, CONFIDENCE)


def test_read_scan_with_phoxi_confidence_map(tmp_path):
    path = tmp_path / "a_IMG_DepthMap.tif"
    cv2.imwrite(str(path), create_blocks_depth().astype(np.float32))
    cv2.imwrite(str(tmp_path / "a_IMG_ConfidenceMap.tif"), CONFIDENCE)
    np.testing.assert_array_equal(read_scan(path).confidence, CONFIDENCE)
    (tmp_path / "a_IMG_ConfidenceMap.tif").write_bytes(b"truncated")
    assert read_scan(path).confidence is None


@pytest.mark.parametrize(
    ("confidence", "is_used"), [(CONFIDENCE, True), (CONFIDENCE[1:], False), (np.full(SHAPE, "a"), False)]
)
def test_read_scan_with_confidence_array(tmp_path, confidence, is_used):
    np.savez(tmp_path / "a.npz", depth=create_blocks_depth(), confidence=confidence)
    assert (read_scan(tmp_path / "a.npz").confidence is not None) == is_used


def test_attach_pose_records_error_of_invalid_file(scan_directory):
    (scan_directory / "a.pose.txt").write_text("1 2 3\n")
    scan = read_scan(scan_directory / "a.png")
    error = find_assumption(scan.assumptions, AssumptionKind.INVALID_POSE).error
    assert (scan.pose, error.path, error.__traceback__) == (None, scan_directory / "a.pose.txt", None)
