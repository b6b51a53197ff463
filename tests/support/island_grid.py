"""A voxel grid with two connected components."""

import numpy as np
from objects import create_ground_truth_grid

ISLAND = np.s_[24:27, 22:25, 22:25]


def create_island_grid():
    """Return the boolean 32 x 32 x 32 ground truth of `objects`, with a disconnected cube at `ISLAND`."""
    grid = create_ground_truth_grid()
    grid[ISLAND] = True
    return grid
