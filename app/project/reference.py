"""The reference: a depth image of the empty workcell."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.core.fingerprint import compute_stamp
from scanmend.app.core.scan import Scan

_SAME_SURFACE_TOLERANCE = 3.0
"""The maximum depth difference, in pixel widths, between two measurements of one surface."""


def estimate_reference(scans: Sequence[Scan]) -> np.ndarray:
    """Return the H x W depth of the empty workcell, from one scan of it or several `scans` of the filled workcell.

    With several, it is the farthest surface that two scans measure, since parts move and ghost points do not repeat.
    """
    if len(shapes := {scan.shape for scan in scans}) > 1:
        sizes = " and ".join(f"{width} x {height}" for height, width in sorted(shapes))
        raise ScanmendError(f"The scans of the workcell differ in size ({sizes}). Use scans from one camera.")
    if len(scans) == 1:
        return scans[0].depth
    sorted_depths = np.sort([scan.depth for scan in scans], axis=0)
    nearer, farther = sorted_depths[:-1], sorted_depths[1:]
    tolerance = nearer * np.float32(_SAME_SURFACE_TOLERANCE / scans[0].camera.focal_length)
    is_consistent = (nearer > 0) & (farther - nearer < tolerance)
    return ((nearer + farther) / 2 * is_consistent).max(axis=0)


def load_reference(path: Path) -> np.ndarray:
    """Return the read-only H x W depth in the NPY file `path`. It is cached until the file changes."""
    return _load_cached_reference(path, compute_stamp([path]))


@lru_cache(maxsize=2)
def _load_cached_reference(path: Path, _stamp: str) -> np.ndarray:
    with wrap_read_errors(path):
        depth: np.ndarray = np.load(path, allow_pickle=False)
    depth.setflags(write=False)
    return depth
