"""Scans that count as different scenes."""

import numpy as np
from scenes import create_blocks_depth, write_camera, write_png


def create_distinct_depth(index):
    """Return the result of `create_blocks_depth` in millimetres, `index` times 20 mm farther from the camera."""
    return np.where(create_blocks_depth() > 0, create_blocks_depth() + 20 * index, 0).astype(np.uint16)


def write_distinct_scans(directory, names):
    """Write one scene for each of `names`, and return `names`."""
    write_camera(directory)
    for index, name in enumerate(names):
        write_png(directory / f"{name}.png", create_distinct_depth(index))
    return names
