"""Reference values and writers for scan files in several formats."""

import sys

import h5py
import numpy as np
import pytest
from scenes import create_blocks_depth, create_blocks_scan

from scanmend import Project

DEPTH_METRES = (create_blocks_depth() / 1000).astype(np.float32)
POINTS = create_blocks_scan().points.reshape(-1, 3)
VALID_POINTS = POINTS[POINTS.any(axis=1)]
LATIN_1_NAME = "pi\udce8ce"
"""The Latin-1 bytes of "pièce", as Python decodes them in a file name."""
requires_byte_file_names = pytest.mark.skipif(sys.platform != "linux", reason="other systems reject non-UTF-8 names")


def encode_xyz_ply(points, *comments, encoding="binary_little_endian", extra_header=(), extra_body=b""):
    lines = ["ply", f"format {encoding} 1.0", *comments, f"element vertex {len(points)}"]
    lines += [f"property float {axis}" for axis in "xyz"]
    body = points.astype(">f4" if "big" in encoding else "<f4").tobytes()
    if encoding == "ascii":
        body = "".join(f"{x} {y} {z}\n" for x, y, z in points).encode()
    return "\n".join([*lines, *extra_header, "end_header\n"]).encode() + body + extra_body


def write_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file[name] = array


def read_only_scan(directory):
    """Read the scan of a project that must contain exactly one item."""
    project = Project(directory)
    [item] = project.items
    return project.read(item)
