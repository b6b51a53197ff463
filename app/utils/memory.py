"""Allocator settings for a process that continually allocates and frees arrays of a few megabytes."""

import atexit
import ctypes
import gc
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
_GC_THRESHOLDS = 50_000, 20, 100
_START_UP_OBJECT_COUNT = 500_000
"""More than the number of container objects that a command or the window creates by its imports."""


def configure_allocator() -> None:
    """Raise the garbage collection thresholds and, on glibc, keep freed memory for reuse."""
    # Imports create many long-lived objects, and scanning them for cycles blocks all threads.
    gc.set_threshold(_START_UP_OBJECT_COUNT, *_GC_THRESHOLDS[1:])
    gc.callbacks.append(_restore_gc_thresholds)
    atexit.register(gc.freeze)  # The interpreter would scan them all several more times while it exits.
    # By default glibc unmaps each freed array, so the next allocation incurs page faults again.
    # Arrays above the mmap threshold are still unmapped, or fragmentation would raise peak memory.
    if sys.platform == "linux" and hasattr(ctypes.CDLL(None), "mallopt"):
        for option, value in ((_MMAP_THRESHOLD, 5 << 20), (_TRIM_THRESHOLD, 32 << 20), (_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)


def freeze_start_up_objects() -> None:
    """Exempt all existing objects from garbage collection, so that no collection pauses long."""
    gc.freeze()
    gc.set_threshold(*_GC_THRESHOLDS)


def _restore_gc_thresholds(_phase: str, _statistics: object) -> None:
    gc.set_threshold(*_GC_THRESHOLDS)
