import numpy as np

from scanmend.inference.parts.scale import downsample_depth, select_stride, upsample_ids


def test_select_stride_follows_part_size():
    assert [select_stride(np.full(5, size**2), 3_000_000) for size in (10, 108, 180, 2000)] == [2, 3, 5, 8]


def test_downsample_depth_fills_only_one_pixel_holes():
    depth = np.ones((11, 11), np.float32)
    depth[2, 2] = depth[5:8, 5:8] = 0

    assert np.argwhere(downsample_depth(depth, 2) == 0).tolist() == [[3, 3]]


def test_upsample_ids_follows_depth_edge():
    depth = np.ones((4, 16), np.float32)
    depth[:, 5:] = 2

    ids = upsample_ids(depth[::4, ::4].astype(np.uint16), depth[::4, ::4].copy(), depth, 4)

    np.testing.assert_array_equal(ids, depth)
