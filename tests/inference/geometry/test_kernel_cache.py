import subprocess
import sys

import numpy as np

from scanmend.inference.geometry.kernel_cache import KernelCache
from scanmend.inference.geometry.kernels import find_root


def test_save_overload_keeps_signatures_apart_if_index_was_outdated(tmp_path, monkeypatch):
    """Each of two processes reads the index before the other has written it."""
    files = KernelCache(find_root.py_func)._cache_file
    monkeypatch.setattr(files, "_cache_path", str(tmp_path))
    monkeypatch.setattr(files, "_index_path", str(tmp_path / "index"))
    files.save("float32", "float32 code")
    first_index = files._load_index()
    files.flush()
    files.save("float64", "float64 code")
    files._save_index(first_index)
    assert (files.load("float32"), files.load("float64")) == ("float32 code", None)


def test_load_overload_does_not_import_compiler():
    assert find_root(np.array([0, 0, 1]), 2) == 0  # This fills the cache.
    code = """if True:
        import sys, numpy
        from scanmend.inference.geometry.kernels import find_root
        print(find_root(numpy.array([0, 1, 1]), 2), len(find_root.stats.cache_hits), "scipy.linalg" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["1", "1", "False"]


def test_compile_links_to_kernel_from_cache():
    assert find_root(np.array([0, 0, 1]), 2) == 0  # This fills the cache.
    code = """if True:
        import numba, numpy
        from scanmend.inference.geometry.kernels import find_root
        find_root(numpy.array([0]), 0)
        find_last_root = numba.njit(lambda parents: find_root(parents, len(parents) - 1))
        print(find_last_root(numpy.array([0, 1, 1, 2])), len(find_root.stats.cache_hits))
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["1", "1"]
