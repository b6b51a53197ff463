"""The binvox format: a run-length encoded cubic grid, in which y varies fastest, then z, then x."""

import math
import re
from pathlib import Path

import numpy as np

from scanmend.inference.voxels.views import GridBounds

MAX_RESOLUTION = 256
"""The maximum number of voxels along each axis."""
_MAX_RUN_LENGTH = 255
"""A run is stored as two bytes: its value and its length."""


def read_binvox(path: Path) -> tuple[np.ndarray, GridBounds | None]:
    """Read the N x N x N boolean occupancy of `path`, indexed by x, y and z, and its bounds if the file states them."""
    content = path.read_bytes()
    header = re.match(rb"#binvox +\d.{0,2000}?\ndata *\r?\n", content, re.S)
    if not header:
        raise ValueError("the file has no binvox header")
    fields = {tokens[0]: tokens[1:] for line in header[0].splitlines() if (tokens := line.decode("latin-1").split())}
    resolution = check_grid_shape([int(size) for size in fields["dim"]])
    runs = np.frombuffer(content, np.uint8, offset=header.end())
    if len(runs) % 2 or runs[1::2].sum(dtype=np.int64) != resolution**3:
        raise ValueError(f"the run lengths do not sum to {resolution**3:,} voxels; the file is truncated or corrupt")
    occupancy_xzy = np.repeat(runs[::2] > 0, runs[1::2]).reshape((resolution,) * 3)
    occupancy = np.ascontiguousarray(occupancy_xzy.transpose(0, 2, 1))
    if "scale" not in fields:
        return occupancy, None
    (edge_length,) = map(float, fields["scale"])
    x, y, z = map(float, fields.get("translate", ("0", "0", "0")))
    if not (edge_length > 0 and math.isfinite(edge_length + x + y + z)):
        raise ValueError(f"scale must be positive and translate finite, not {edge_length} and {x, y, z}")
    return occupancy, GridBounds(np.array([x, y, z]) + edge_length / 2, edge_length)


def check_grid_shape(shape: list[int] | tuple[int, ...]) -> int:
    """Return the resolution of `shape`. Raise `ValueError` unless it is a cube of at most `MAX_RESOLUTION`."""
    if len(shape) != 3 or len(set(shape)) > 1 or not 0 < shape[0] <= MAX_RESOLUTION:
        raise ValueError(
            f"the grid has shape {tuple(shape)}, but must be a cube of at most {MAX_RESOLUTION} voxels per axis"
        )
    return shape[0]


def encode_binvox(occupancy: np.ndarray, grid_bounds: GridBounds) -> bytes:
    """Encode N x N x N `occupancy`, indexed by x, y and z, that spans `grid_bounds`."""
    is_occupied = occupancy.transpose(0, 2, 1).ravel() > 0
    run_starts = np.union1d(np.flatnonzero(np.diff(is_occupied)) + 1, np.arange(0, len(is_occupied), _MAX_RUN_LENGTH))
    runs = np.column_stack([is_occupied[run_starts], np.diff(run_starts, append=len(is_occupied))]).astype(np.uint8)
    resolution = len(occupancy)
    corner = " ".join(f"{value:.12g}" for value in grid_bounds.centre - grid_bounds.side / 2)
    header = f"#binvox 1\ndim {resolution} {resolution} {resolution}\n"
    header += f"translate {corner}\nscale {grid_bounds.side:.12g}\ndata\n"
    return header.encode() + runs.tobytes()
