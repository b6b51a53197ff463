"""The numba decorator of functions that only kernels call."""

from collections.abc import Callable
from typing import Any, cast

import numba


def kernel_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` into each calling kernel, without an entry point for Python.

    LLVM then removes the reference counting of its arrays, and no code is compiled to unbox a template or a scene.
    """
    options: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(fastmath=True, error_model="numpy", **options)(function))
