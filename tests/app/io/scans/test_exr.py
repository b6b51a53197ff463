import numpy as np
import OpenEXR
from scan_files import DEPTH_METRES, LATIN_1_NAME, requires_byte_file_names

from scanmend import read_scan


def test_read_exr_selects_depth_pass_and_masks_background(tmp_path):
    depth = np.where(DEPTH_METRES > 0, DEPTH_METRES, np.float32(1e10))
    passes = {"View.Denoising Depth.Z": DEPTH_METRES * 3, "View.Depth.Z": depth}
    OpenEXR.File({"type": OpenEXR.scanlineimage}, passes).write(str(tmp_path / "a.exr"))
    assert np.array_equal(read_scan(tmp_path / "a.exr").depth, DEPTH_METRES)


@requires_byte_file_names
def test_read_exr_accepts_non_utf8_name(tmp_path):
    OpenEXR.File({}, {"Z": np.full((20, 30), 1.5, np.float32)}).write(str(tmp_path / "a.exr"))
    assert (read_scan((tmp_path / "a.exr").rename(tmp_path / f"{LATIN_1_NAME}.exr")).depth == 1.5).all()
