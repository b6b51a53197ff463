"""numba decorators, and small compiled functions that feature extraction shares."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np

from scanmend.inference.geometry.kernel_cache import KernelCache

NO_POINT = cast(float, np.float32(1e9))
"""The log depth of a pixel without a point. It is so large that every distance test against it fails."""


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` with numba. The machine code is cached on disk, and releases the GIL while it runs."""
    kernel: Any = numba.njit(nogil=True, fastmath=True, error_model="numpy")(function)
    kernel._cache = KernelCache(function)  # `cache=True` sets this attribute to numba's own cache.
    kernel._compilation_chain_init_hook = lambda: None  # It would search all installed packages for numba extensions.
    return cast(Function, kernel)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` inline in its callers, for a helper whose call overhead would exceed its work."""
    return cast(Function, numba.njit(inline="always", fastmath=True, error_model="numpy")(function))


def compute_log_depth(depth: np.ndarray, focal_length: float) -> np.ndarray:
    """Convert H x W float32 `depth` to `focal_length * log(depth)`, with `NO_POINT` where `depth` is not positive.

    `focal_length` is in pixels. A difference of 1 in the result equals the width of a pixel at that depth, for any unit
    and resolution.
    """
    log_depths = np.maximum(depth, np.float32(1e-30))
    np.log(log_depths, out=log_depths)
    _scale_log_depth(log_depths, depth, np.float32(focal_length))
    return log_depths


@compiled
def _scale_log_depth(log_depths: np.ndarray, depth: np.ndarray, focal_length: np.float32) -> None:
    for y in range(depth.shape[0]):
        for x in range(depth.shape[1]):
            log_depths[y, x] = log_depths[y, x] * focal_length if depth[y, x] > 0 else NO_POINT


@compiled
def apply_softsign(value: float, scale: float) -> float:
    """Map `value` into the range -1 to 1 with the softsign function. A `value` equal to `scale` gives 0.5."""
    return value / (abs(value) + scale)


@compiled
def find_root(parents: np.ndarray, node: int) -> int:
    """Return the root of `node` in the union-find forest `parents`, with path halving."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@compiled
def merge_sets(parents: np.ndarray, first: int, second: int) -> None:
    """Merge the sets of nodes `first` and `second` in the union-find forest `parents`, under the lower root."""
    first, second = find_root(parents, first), find_root(parents, second)
    parents[max(first, second)] = min(first, second)
