"""The disk cache of numba kernels. It differs from numba's own in load time, and in safety between processes."""

import hashlib
import pickle
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding as llvm
from numba.core.caching import CompileResultCacheImpl, FunctionCache, IndexDataCacheFile
from numba.core.environment import Environment, lookup_environment
from numba.core.runtime import _nrt_python  # type: ignore[attr-defined]

_EMPTY_BITCODE = llvm.parse_assembly("").as_bitcode()


def _rebuild_environment(module_name: str, constants: list[object], name: str) -> Any:
    """Restore the constants of a compiled function, without the globals of `module_name`.

    Only object mode reads globals. For `np.mean` alone, numba would import a module that loads SciPy's linear algebra.
    """
    environment = lookup_environment(name)
    if environment is None:
        Environment._memo[name] = environment = Environment({"__name__": module_name})
        environment.consts[:], environment.env_name = constants, name
    return environment


class _KernelUnpickler(pickle.Unpickler):
    def find_class(self, module_name: str, name: str) -> Any:
        return _rebuild_environment if name == "_rebuild_env" else super().find_class(module_name, name)


class _KernelFiles(IndexDataCacheFile):
    """The index and the data files of one kernel."""

    def save(self, key: object, data: object) -> None:
        """Store the machine code `data` under `key`, which identifies the signature and the CPU.

        numba numbers its data files, and writes the index first. Two processes that compile at once could therefore
        leave an index entry that points to another signature's code. Here the worst outcome is a lost entry.
        """
        digest = hashlib.sha256(repr((key, self._source_stamp, numba.__version__)).encode()).hexdigest()
        data_name = self._data_name(int(digest[:15], 16))
        self._save_data(data_name, data)
        self._save_index(self._load_index() | {key: data_name})

    def _load_data(self, name: str) -> Any:
        with Path(self._data_path(name)).open("rb") as file:
            return _KernelUnpickler(file).load()


class _KernelLoader(CompileResultCacheImpl):
    def rebuild(self, target_context: Any, payload: tuple[Any, ...]) -> Any:
        """Load the machine code in `payload`, and defer its bitcode until a caller is compiled and links to it.

        numba would parse the bitcode at once, only to list its symbols. That is most of the time of a load.
        """
        (name, kind, (object_code, bitcode)), descriptor, *fields = payload
        target_context.codegen()._engine._defined_symbols.add(descriptor.llvm_cpython_wrapper_name)
        library_state = name, kind, (object_code, _EMPTY_BITCODE)
        result = super().rebuild(target_context, (library_state, descriptor, *fields))
        result.library._get_module_for_linking = cache(partial(llvm.parse_bitcode, bitcode))
        return result


@cache
def _register_runtime_symbols() -> None:
    """Register the C functions of numba's runtime. Each kernel contains the rest, which numba would compile again."""
    for name, address in _nrt_python.c_helpers.items():
        llvm.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


class KernelCache(FunctionCache):
    """The cache of the kernel `function`."""

    _impl_class = _KernelLoader

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _KernelFiles(
            self.cache_path, self._impl.filename_base, self._impl.locator.get_source_stamp()
        )

    def load_overload(self, signature: object, target_context: Any) -> Any:
        """Return the cached compilation result for `signature`, or None.

        numba would first import and register all of its compiler's implementations, which takes longer than a
        prediction. Machine code needs only the runtime's symbols.
        """
        _register_runtime_symbols()
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, target_context)
