import json
from dataclasses import replace

import numpy as np
import pytest
from scan_files import DEPTH_METRES, write_hdf5
from scenes import CAMERA, SHAPE, create_blocks_depth, create_mask, write_labels, write_png

from scanmend import ScanmendError, read_scan

COEFFICIENTS = (-0.2, 0.05, 0.001, -0.002, 0.0)
DISTORTED_CAMERA = replace(CAMERA, distortion=COEFFICIENTS)


def write_archive(path, **arrays):
    (np.savez if path.suffix == ".npz" else write_hdf5)(path, depth=DEPTH_METRES, **arrays)
    return path


@pytest.mark.parametrize("name", ["a.npz", "a.h5"])
@pytest.mark.parametrize("key", ["distortion", "dist_coeffs", "distCoeffs", "dist", "D"])
def test_read_scan_uses_embedded_distortion(tmp_path, name, key):
    path = write_archive(tmp_path / name, K=CAMERA.matrix, **{key: np.array([COEFFICIENTS])})
    assert read_scan(path).camera == DISTORTED_CAMERA


@pytest.mark.parametrize(
    ("name", "arrays"),
    [
        ("a_rect.npz", {"distortion": COEFFICIENTS}),
        ("a.npz", {"dist": DEPTH_METRES}),
        ("a.h5", {"colour_camera/distortion": COEFFICIENTS}),
    ],
    ids=["rectified", "distance map", "other camera"],
)
def test_read_scan_ignores_inapplicable_distortion(tmp_path, name, arrays):
    assert read_scan(write_archive(tmp_path / name, K=CAMERA.matrix, **arrays)).camera == CAMERA


@pytest.mark.parametrize("name", ["a.npz", "a.h5"])
def test_read_scan_rejects_embedded_fisheye_lens(tmp_path, name):
    path = write_archive(tmp_path / name, K=CAMERA.matrix, D=COEFFICIENTS[:4], distortion_model="equidistant")
    with pytest.raises(ScanmendError, match="equidistant"):
        read_scan(path)


@pytest.mark.parametrize("camera", [DISTORTED_CAMERA, CAMERA, None], ids=["distorted", "pinhole", "nominal"])
def test_read_hdf5_restores_exported_camera(tmp_path, cli, camera):
    write_png(tmp_path / "scans/a.png", create_blocks_depth())
    if camera:
        (tmp_path / "scans/intrinsics.json").write_text(json.dumps(vars(camera)))
    write_labels(tmp_path / "scans", "a", artefacts=create_mask())
    cli("export", tmp_path / "scans", "--format", "hdf5", "--out", tmp_path / "output")
    scan = read_scan(tmp_path / "output/training-set.h5")
    assert (scan.camera if scan.is_calibrated else None) == camera
    np.testing.assert_allclose(scan.points, read_scan(tmp_path / "scans/a.png").points, atol=1e-6)


def test_read_hdf5_uses_blenderproc_camera_and_masks_background(tmp_path):
    camera_state = np.bytes_(json.dumps([{"cam_K": [[200, 0, 80], [0, 200, 60], [0, 0, 1]]}]))
    colours = np.full((*SHAPE, 3), (9, 8, 7), np.uint8)
    depth = np.where(DEPTH_METRES > 0, 30 * DEPTH_METRES, 1e10)
    path = tmp_path / "0.hdf5"
    write_hdf5(path, depth=depth, colors=colours, campose=camera_state, blender_proc_version=np.bytes_("2.7"))
    scan = read_scan(path)
    assert (scan.camera, scan.assumed, scan.picture[0, 0].tolist()) == (CAMERA, (), [9, 8, 7])
    np.testing.assert_allclose(scan.depth, 30 * DEPTH_METRES)
