import numpy as np

from scanmend.inference.stereo import fusion

PROJECTION = np.array([[100.0, 0, 0, 0], [0, 100, 0, 0], [0, 0, 1, 100]])
"""About one pixel per voxel, looking along +z at a grid that starts at a depth of 100."""


def test_filter_consistent_depth_removes_unconfirmed_and_isolated_pixels():
    depths = [np.full((16, 16), 110, np.float32) for _ in range(3)]
    depths[0][:, 8:] = 115
    depths[0][8, 12] = 110

    filtered = fusion.filter_consistent_depth(depths, [PROJECTION] * 3, 0)

    assert (filtered[:, :8] == 110).all() and not filtered[:, 8:].any()


def test_compute_hull_field_restores_voxels_that_one_mask_excludes():
    mask = np.full((16, 16), 255, np.uint8)
    damaged = mask.copy()
    damaged[6:11, 6:11] = 0

    def compute_centre_distance(masks):
        return fusion.compute_hull_field(masks, [PROJECTION] * 3, 16, 3.0)[8, 8, 0]

    assert compute_centre_distance([mask, mask, damaged]) < 0 < compute_centre_distance([mask, damaged, damaged])


def test_fuse_depth_maps_puts_surface_at_measured_depth():
    solid = np.full((16, 16, 16), -3, np.float32)

    field = fusion.fuse_depth_maps(solid, solid, [np.full((20, 20), 107.5, np.float32)] * 4, [PROJECTION] * 4)

    assert (field[8, 8] > 0).tolist() == [True] * 8 + [False] * 8
