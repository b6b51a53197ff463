import numpy as np
import pytest
from scenes import SHAPE, create_blocks_depth, write_png

from scanmend import read_scan
from scanmend.app.io.sidecars import find_colour_image


@pytest.mark.parametrize(
    ("scan_name", "expected"), [("depth.png", "rgb.png"), ("Depth_07.png", "color_07.jpg"), ("depth_08.png", None)]
)
def test_find_colour_image_replaces_depth_in_name(tmp_path, scan_name, expected):
    for name in (scan_name, "rgb.png", "color_07.jpg"):
        (tmp_path / name).touch()
    assert find_colour_image(tmp_path / scan_name) == (expected and tmp_path / expected)


@pytest.mark.parametrize(("image_name", "is_paired"), [("1305031102.18.png", True), ("1305031102.20.png", False)])
def test_find_colour_image_limits_time_offset(tmp_path, image_name, is_paired):
    image_path = write_png(tmp_path / "rgb" / image_name, np.zeros((2, 2), np.uint8))
    assert find_colour_image(tmp_path / "depth/1305031102.16.png") == (image_path if is_paired else None)


@pytest.mark.parametrize(
    ("depth_name", "image_name"),
    [("x.depth.png", "x.color.png"), ("depth/7.png", "rgb/7.png"), ("X_Depth.png", "x_RGB.png")],
)
def test_read_scan_pairs_colour_image(tmp_path, depth_name, image_name):
    write_png(tmp_path / image_name, np.full((*SHAPE, 3), (1, 2, 3), np.uint8))
    assert read_scan(write_png(tmp_path / depth_name, create_blocks_depth())).picture[0, 0].tolist() == [3, 2, 1]
