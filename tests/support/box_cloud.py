"""A small point cloud without a grid, whose surfaces are known by construction."""

import numpy as np

FLOOR, BOX, GHOST = range(3)


def create_box_points():
    """Return shuffled points 1 cm apart, with the kind of each: a floor at z = 1, a box on it, and a ghost above."""
    x, y, z = np.mgrid[:61, :61, :36].reshape(3, -1)
    box_distances = np.maximum(np.abs(x - 30), np.abs(y - 30))
    is_floor = (z == 0) & (box_distances >= 10)
    is_box = ((box_distances == 10) & (z > 0) & (z <= 20)) | ((box_distances < 10) & (z == 20))
    is_ghost = (z == 35) & (x >= 3) & (x < 9) & (y >= 3) & (y < 9)
    random = np.random.default_rng(0)
    indices = random.permutation(np.flatnonzero(is_floor | is_box | is_ghost))
    points = np.column_stack([x, y, z + 100])[indices] / 100 + random.normal(0, 0.0003, (len(indices), 3))
    return points.astype(np.float32), (is_box * BOX + is_ghost * GHOST)[indices]
