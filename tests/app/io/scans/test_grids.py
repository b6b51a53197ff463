import cv2
import numpy as np
import pytest
from scan_files import DEPTH_METRES
from scenes import CAMERA

from scanmend import ScanmendError, read_scan


def test_read_npy_rejects_excessive_shape(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)})
    with pytest.raises(ScanmendError, match="limit"):
        read_scan(tmp_path / "a.npy")


def test_read_npy_rejects_pickle(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[{}, {}]], object))
    with pytest.raises(ScanmendError, match="pickle"):
        read_scan(tmp_path / "a.npy")


@pytest.mark.parametrize("dtype", ["U1", "S1", "c8", "M8[s]", [("z", "f4")]], ids=str)
def test_read_npy_rejects_non_real_dtype(tmp_path, dtype):
    np.save(tmp_path / "a.npy", np.zeros((20, 20), dtype))
    with pytest.raises(ScanmendError, match="not real numbers"):
        read_scan(tmp_path / "a.npy")


def test_read_depth_image_accepts_float_xyz_tiff(tmp_path):
    points = CAMERA.unproject_depth(DEPTH_METRES)
    content = cv2.imencode(".tiff", points[..., ::-1], [cv2.IMWRITE_TIFF_COMPRESSION, 1])[1]
    (tmp_path / "a.tiff").write_bytes(content.tobytes())
    np.testing.assert_allclose(read_scan(tmp_path / "a.tiff").points, points)
