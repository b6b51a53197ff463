"""Array operations in chunks. Their int64 temporaries would otherwise exceed the memory of a large cloud's points."""

from collections.abc import Iterator

import numpy as np

_CHUNK_SIZE = 1 << 18


def iterate_chunks(length: int, chunk_size: int | None = None) -> Iterator[slice]:
    """Yield consecutive slices of `chunk_size` that cover `length` elements. The default size suits label arrays."""
    chunk_size = chunk_size or _CHUNK_SIZE
    return (slice(start, start + chunk_size) for start in range(0, length, chunk_size))


def count_values(values: np.ndarray, min_length: int = 0) -> np.ndarray:
    """Return `np.bincount` of the unsigned integers `values`, of any shape."""
    flat_values = values.ravel()
    counts = np.zeros(max(int(flat_values.max(initial=0)) + 1, min_length), np.int64)
    for chunk in iterate_chunks(len(flat_values)):
        counts += np.bincount(flat_values[chunk], minlength=len(counts))
    return counts


def find_differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the uint32 indices at which the flat arrays `first` and `second` differ."""
    differs = first != second
    indices, count = np.empty(np.count_nonzero(differs), np.uint32), 0
    for chunk in iterate_chunks(len(differs)):
        chunk_indices = np.flatnonzero(differs[chunk])
        indices[count : count + len(chunk_indices)] = chunk_indices + chunk.start
        count += len(chunk_indices)
    return indices


def gather_values(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return `values[indices]` for flat arrays. NumPy's own indexing is several times slower for 32-bit `indices`."""
    gathered = np.empty(len(indices), values.dtype)
    for chunk in iterate_chunks(len(indices)):
        gathered[chunk] = values.take(indices[chunk])
    return gathered


def scatter_values(values: np.ndarray, indices: np.ndarray, new_values: np.ndarray) -> None:
    """Assign `values[indices] = new_values` for flat arrays, as fast as `gather_values` reads them."""
    for chunk in iterate_chunks(len(indices)):
        values[indices[chunk].astype(np.intp)] = new_values[chunk]
