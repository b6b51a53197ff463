import numpy as np
import pytest
from PIL import Image
from scenes import create_blocks_depth, write_png

from scanmend import read_scan

EXIF_ORIENTATION_TAG = 0x0112
STORAGE_TRANSFORMS = {
    1: lambda image: image,
    2: np.fliplr,
    3: lambda image: image[::-1, ::-1],
    4: np.flipud,
    5: np.transpose,
    6: np.rot90,
    7: lambda image: image[::-1, ::-1].T,
    8: lambda image: np.rot90(image, -1),
}


@pytest.mark.parametrize("orientation", STORAGE_TRANSFORMS)
def test_read_scan_applies_exif_orientation(tmp_path, orientation):
    exif, expected = Image.Exif(), (create_blocks_depth() < 1000) * np.uint8(255)
    exif[EXIF_ORIENTATION_TAG] = orientation
    Image.fromarray(STORAGE_TRANSFORMS[orientation](expected)).save(tmp_path / "a.color.jpg", exif=exif, quality=95)
    scan = read_scan(write_png(tmp_path / "a.png", create_blocks_depth()))
    np.testing.assert_array_equal(scan.picture > 127, expected > 0)
