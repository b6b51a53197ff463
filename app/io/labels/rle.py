"""COCO's run-length masks. Runs are in column-major order, and the first is background."""

from typing import Any

import numpy as np

_MAX_RUN_BITS = 35
"""The limit on the bits of one run length. No scan has that many pixels."""


def encode_rle(pixels: np.ndarray, shape: tuple[int, int]) -> dict[str, Any]:
    """Encode the flat indices `pixels` of an image of `shape`. The time does not depend on the image's size."""
    from pycocotools import mask

    indices = np.sort(pixels % shape[1] * shape[0] + pixels // shape[1])
    breaks = np.flatnonzero(np.diff(indices) > 1)
    edges = np.column_stack([indices[np.append(0, breaks + 1)], indices[np.append(breaks, -1)] + 1]).ravel()
    counts = np.trim_zeros(np.diff(edges, prepend=0, append=shape[0] * shape[1]), "b")
    rle = mask.frPyObjects({"size": list(shape), "counts": counts.tolist()}, *shape)
    return {"size": list(shape), "counts": rle["counts"].decode()}


def decode_rle(counts: str | bytes | list[int], shape: tuple[int, int]) -> np.ndarray:
    """Return flat indices. pycocotools is not used, as it leaves memory uninitialised if the runs are too short."""
    runs = (
        _decompress_runs(counts.encode() if isinstance(counts, str) else counts)
        if isinstance(counts, str | bytes)
        else counts
    )
    height, width = shape
    if not isinstance(runs, list) or not all(
        isinstance(run, int | float) and run >= 0 and run % 1 == 0 for run in runs
    ):
        raise ValueError("a mask's run lengths must be non-negative integers")
    if sum(runs) != height * width:
        raise ValueError(f"a mask's runs add up to {sum(runs):,} pixels, but its image has {height * width:,}")
    lengths = np.array(runs, np.int64)
    background_offsets = np.cumsum(lengths[::2])[: len(lengths) // 2].repeat(lengths[1::2])
    columns, rows = np.divmod(np.arange(len(background_offsets)) + background_offsets, height)
    return rows * width + columns


def _decompress_runs(text: bytes) -> list[int]:
    """Each character has five bits and a continuation flag. From the fourth on, run i is relative to run i - 2."""
    runs: list[int] = []
    value = bit_count = 0
    for character in text:
        code = character - ord("0")
        if not 0 <= code < 64 or bit_count >= _MAX_RUN_BITS:
            raise ValueError(f"a mask's runs have the invalid character {chr(character)!r} or an overlong value")
        value |= (code & 31) << bit_count
        bit_count += 5
        if not code & 32:
            signed = value - (1 << bit_count) if code & 16 else value
            runs.append(signed + (runs[-2] if len(runs) > 2 else 0))
            value = bit_count = 0
    if bit_count:
        raise ValueError("a mask's runs are truncated")
    return runs
