"""Run a network's subgraphs with ONNX Runtime, so that prediction does not spend seconds importing torch."""

import hashlib
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import platformdirs

from scanmend import inference
from scanmend.app.core.errors import ScanmendError
from scanmend.app.utils.atomic_write import write_bytes
from scanmend.app.utils.parallel import get_inference_thread_count
from scanmend.inference.networks.onnx_subgraph import OnnxSubgraph, name_inputs_by_index

if TYPE_CHECKING:
    from scanmend.inference.networks.base import Network

_CACHE_VERSION = 2
"""Increment this when `export_subgraph` changes its output."""
_LOG_ERRORS_ONLY = 3
_PROVIDERS_BY_DEVICE_TYPE = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "mps": "CoreMLExecutionProvider",
}


class OnnxSubgraphRunner:
    """A `SubgraphRunner` that exports each subgraph on its first use, and stores it in the user's cache.

    `network_id` must identify the weights and the architecture. `load_network` is only called on a cache miss.
    """

    def __init__(self, task_name: str, network_id: str, load_network: Callable[[], Network]) -> None:
        source_directory = Path(inference.__file__).parent
        source_paths = (
            *sorted((source_directory / task_name).rglob("*.py")),
            *sorted((source_directory / "networks").glob("*.py")),
        )
        source_code = b"".join(path.read_bytes() for path in source_paths)
        cache_key = hashlib.sha256(f"{_CACHE_VERSION} {network_id}".encode() + source_code).hexdigest()[:24]
        self._cache_directory = platformdirs.user_cache_path("scanmend") / "steps" / cache_key
        self._load_network = load_network
        self._sessions: dict[str, Any] = {}
        self._session_lock = threading.Lock()

    @property
    def is_cached(self) -> bool:
        """Whether a subgraph of this network has been exported before."""
        return self._cache_directory.is_dir()

    def preload_sessions(self) -> None:
        """Load the cached subgraphs on a thread. That releases the GIL, so it overlaps with the predictor's imports."""
        threading.Thread(target=self._load_cached_sessions, name="sessions").start()

    def _load_cached_sessions(self) -> None:
        for path in self._cache_directory.glob("*.onnx"):
            with self._session_lock, suppress(Exception):  # A corrupt file is exported again when it is needed.
                if path.stem not in self._sessions:
                    self._sessions[path.stem] = create_session(path.read_bytes())

    def __call__(self, name: str, /, *inputs: np.ndarray) -> tuple[np.ndarray, ...]:
        if name not in self._sessions:
            with self._session_lock:
                if name not in self._sessions:
                    self._sessions[name] = self._load_session(name, inputs)
        return run_session(self._sessions[name], name_inputs_by_index(inputs))

    def _load_session(self, name: str, example_inputs: tuple[np.ndarray, ...]) -> Any:
        path = self._cache_directory / f"{name}.onnx"
        with suppress(Exception):  # A missing or corrupt file is exported again.
            return create_session(path.read_bytes())
        from scanmend.app.models.onnx_export import export_subgraph

        content = export_subgraph(self._load_network(), OnnxSubgraph.from_positional_inputs(name, example_inputs))
        with suppress(ScanmendError):  # An unwritable cache only costs time.
            write_bytes(path, content)
        return create_session(content)


def create_session(content: bytes, device_name: str = "cpu") -> Any:
    """Create an ONNX Runtime session for the serialised graph `content`, on a device such as "cpu" or "cuda:1"."""
    import onnxruntime

    device_type, _, device_index = device_name.partition(":")
    provider = _PROVIDERS_BY_DEVICE_TYPE.get(device_type)
    unusable_device_error = ScanmendError(
        f"ONNX Runtime cannot use the device {device_name}. Select cpu, or for cuda install onnxruntime-gpu in place "
        "of onnxruntime."
    )
    if provider not in onnxruntime.get_available_providers():
        raise unusable_device_error
    provider_options = {"device_id": device_index} if device_type == "cuda" and device_index else {}

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = get_inference_thread_count()
    options.enable_cpu_mem_arena = False  # The arena would retain the memory of the largest scan.
    options.enable_mem_pattern = False  # One block for all tensors would be mapped, and page-faulted, in each run.
    options.log_severity_level = _LOG_ERRORS_ONLY
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # The runtime would also accept its own format, whose references to other files are not checked.
    options.add_session_config_entry("session.load_model_format", "ONNX")
    session = onnxruntime.InferenceSession(content, options, [(provider, provider_options)])
    if provider not in session.get_providers():  # The runtime falls back to the CPU if a driver is missing.
        raise unusable_device_error
    return session


def run_session(session: Any, inputs: Mapping[str, np.ndarray]) -> tuple[np.ndarray, ...]:
    """Run an exported subgraph on `inputs`, which are keyed by name.

    Inputs that the exporter dropped as unused are ignored.
    """
    feeds = {tensor.name: inputs[tensor.name] for tensor in session.get_inputs()}
    return tuple(session.run(None, feeds))
