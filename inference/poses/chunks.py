"""Spread one array's work over the cores, so that a search for a single mesh uses them all."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np


def map_chunks[Result](
    function: Callable[[np.ndarray], Result], items: np.ndarray, min_chunk_size: int
) -> list[Result]:
    """Return `function` of each of some consecutive views of `items`. It must release the GIL to gain any speed."""
    chunk_count = min(os.process_cpu_count() or 1, len(items) // min_chunk_size)
    if chunk_count < 2:
        return [function(items)]
    with ThreadPoolExecutor(chunk_count) as executor:
        return list(executor.map(function, np.array_split(items, chunk_count)))
