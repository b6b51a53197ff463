import numpy as np
import pytest

from scanmend.app.project.near_duplicates import compute_thumbnail, find_near_duplicates


def create_bin_depth(part_corners, seed=0, part_size=30):
    """Return a noisy 480 x 640 scan of a fixed bin at 1 m, with 30 mm high parts at the (y, x) `part_corners`."""
    rng = np.random.default_rng(seed)
    depth = np.full((480, 640), 1, np.float32)
    depth[20:460, 20:620] = 0.8
    depth[60:420, 60:580] = 0.99
    for y, x in part_corners:
        depth[y : y + part_size, x : x + part_size] = 0.96
    depth += rng.normal(0, 0.001, depth.shape).astype(np.float32)
    return depth * (rng.random(depth.shape) > 0.03)


def find_pairs(*depth_images):
    return {tuple(sorted(pair)) for pair in find_near_duplicates([compute_thumbnail(depth) for depth in depth_images])}


@pytest.mark.parametrize("shift", [0, 1, 6])
def test_find_near_duplicates_tolerates_noise_and_small_shift(shift):
    corners = [(100, 100), (200, 300)]
    shifted = np.roll(create_bin_depth(corners, seed=1), shift, axis=1)
    assert find_pairs(create_bin_depth(corners), create_bin_depth([(300, 450)]), shifted) == {(0, 2)}


def test_find_near_duplicates_separates_single_parts_in_fixed_bin():
    assert find_pairs(*(create_bin_depth([(100 + 40 * index, 90 + 60 * index)], index) for index in range(7))) == set()


def test_find_near_duplicates_pairs_pile_with_one_part_removed():
    corners = [(y, x) for y in range(80, 380, 80) for x in range(80, 520, 90)]
    unrelated = [create_bin_depth([(120, 120 + 90 * index)], index) for index in range(4)]
    assert find_pairs(create_bin_depth(corners), create_bin_depth(corners[1:], seed=1), *unrelated) == {(0, 1)}
