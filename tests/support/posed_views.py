"""A small posed sequence whose artefacts are known by construction."""

import numpy as np
from scenes import OUTLIER, SHAPE, write_camera


def write_wall_views(directory, view_count=5):
    """Write views v0, v1, ... of a wall at 1 m from cameras 5 cm apart. `OUTLIER` differs in depth in each."""
    write_camera(directory)
    for index in range(view_count):
        depth = np.ones(SHAPE, np.float32)
        depth[OUTLIER] = 0.6 + 0.05 * index
        pose = np.eye(4)
        pose[0, 3] = 0.05 * index
        np.save(directory / f"v{index}.npy", depth)
        np.savetxt(directory / f"v{index}.pose.txt", pose)
    return directory
