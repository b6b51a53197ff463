"""A scan of a bin on a table."""

import numpy as np
from scenes import create_blocks_depth, write_block_scans, write_png


def write_bin_scan(directory):
    """Write a bin of 0.40 x 0.31 x 0.1 m at 1 m depth, with one block inside and one outside. Return `directory`."""
    depth = np.full_like(create_blocks_depth(), 1000)
    depth[20:100, 55:155] = 900
    depth[25:95, 60:150] = 1000
    depth[50:75, 90:120] = depth[40:70, 10:35] = 950
    write_png(write_block_scans(directory, ()) / "a.png", depth)
    return directory
