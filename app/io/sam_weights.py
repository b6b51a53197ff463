"""The weights of Segment Anything 2.1 (SAM), from the model hub or from a directory that the user selects."""

import io
import json
import os
import sys
import threading
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs

from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.utils.atomic_write import write_bytes
from scanmend.app.utils.parallel import get_inference_thread_count

if TYPE_CHECKING:
    from scanmend.inference.sam.model import Sam
    from scanmend.inference.sam.runtime import GraphCompiler

HUB_NAME = "facebook/sam2.1-hiera-tiny"
HUB_REVISION = "de431c4043854a71d8101e17995dfe596bf101a5"
"""A commit hash, so that the weights cannot change and a cached copy needs no request."""
DOWNLOAD_MEGABYTES = 156
DIRECTORY_VARIABLE = "SCANMEND_SAM"
_CONFIG_NAME = "config.json"
_WEIGHTS_NAME = "model.safetensors"
_load_lock = threading.Lock()


class SamUnavailableError(ScanmendError):
    """The weights are not on this machine, and could not be downloaded."""


def find_sam() -> Path | None:
    """Return the directory of the weights, or None if they are not downloaded. It never uses the network."""
    if configured_directory := os.environ.get(DIRECTORY_VARIABLE):
        return _require_complete(Path(configured_directory).expanduser())
    if _get_setting_path().is_file() and _is_complete(
        saved_directory := Path(os.fsdecode(_get_setting_path().read_bytes()))
    ):
        return saved_directory
    # The layout of the cache is documented, and importing the client's own look-up would delay every start.
    from huggingface_hub.constants import HF_HUB_CACHE

    snapshot_directory = Path(HF_HUB_CACHE, f"models--{HUB_NAME.replace('/', '--')}", "snapshots", HUB_REVISION)
    return snapshot_directory if _is_complete(snapshot_directory) else None


def set_sam_directory(directory: Path) -> None:
    """Validate the weights in `directory`, and save it as the default for the window and for commands."""
    _load_cached_sam(_require_complete(directory), _get_device_name())
    _get_setting_path().parent.mkdir(parents=True, exist_ok=True)
    write_bytes(_get_setting_path(), os.fsencode(directory.resolve()))


def download_sam(on_progress: Callable[[int, int], None] | None = None) -> Path:
    """Download the weights into the model hub's cache, and return their directory.

    `on_progress` receives the downloaded and total byte counts, and may raise to cancel.
    """
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError
    from huggingface_hub.utils import httpx
    from tqdm import tqdm

    class CallbackProgressBar(tqdm):  # type: ignore[misc]
        def __init__(self, **settings: Any) -> None:
            super().__init__(total=settings.get("total"), initial=settings.get("initial", 0), file=io.StringIO())

        def update(self, n: float = 1) -> None:
            self.n += n
            if on_progress:
                on_progress(int(self.n), self.total or DOWNLOAD_MEGABYTES * 10**6)

    # The model is public, so the user's hub token is not sent.
    download = partial(hf_hub_download, HUB_NAME, revision=HUB_REVISION, token=False)
    try:
        download(_CONFIG_NAME, tqdm_class=CallbackProgressBar)
        return Path(download(_WEIGHTS_NAME, tqdm_class=CallbackProgressBar if on_progress else None)).parent
    except (OSError, EntryNotFoundError, httpx.HTTPError) as error:
        raise SamUnavailableError(
            f"{HUB_NAME} could not be downloaded from the model hub. Check the connection, or copy its "
            f"{_CONFIG_NAME} and {_WEIGHTS_NAME} to a directory and set {DIRECTORY_VARIABLE} to that directory."
        ) from error


def load_sam(directory: Path | None = None) -> Sam:
    """Load SAM from `directory`, once per process. It runs on the device that `SCANMEND_DEVICE` names, or the CPU.

    Without `directory`, missing weights are downloaded, with a notice on standard error. The window calls `find_sam`
    first, and asks for confirmation.
    """
    with _load_lock:
        directory = find_sam() if directory is None else _require_complete(directory)
        if directory is None:
            print(f"Downloading {HUB_NAME} ({DOWNLOAD_MEGABYTES} MB) from the model hub.", file=sys.stderr, flush=True)
            directory = download_sam()
        return _load_cached_sam(directory, _get_device_name())


@lru_cache(maxsize=1)
def _load_cached_sam(directory: Path, device_name: str) -> Sam:
    import safetensors.numpy

    from scanmend.inference.sam.config import SamConfig
    from scanmend.inference.sam.model import Sam

    compile_graph = _create_graph_compiler(device_name)
    with wrap_read_errors(directory / _WEIGHTS_NAME):
        # The published file also contains the video layers, which are ignored.
        tensors = safetensors.numpy.load_file(directory / _WEIGHTS_NAME)
    with wrap_read_errors(directory / _CONFIG_NAME):
        config = SamConfig.from_json(json.loads((directory / _CONFIG_NAME).read_bytes()))
    with wrap_read_errors(directory / _WEIGHTS_NAME):
        return Sam(tensors, config, compile_graph)


def _get_device_name() -> str:
    return os.environ.get("SCANMEND_DEVICE") or "cpu"


def _create_graph_compiler(device_name: str) -> GraphCompiler:
    if device_name == "cpu":
        from scanmend.inference.sam.runtime import compile_with_onnx_runtime

        return partial(compile_with_onnx_runtime, thread_count=get_inference_thread_count())
    from scanmend.inference.networks.devices import select_device
    from scanmend.inference.sam.torch_runtime import compile_with_torch

    return partial(compile_with_torch, device=select_device())


def _get_setting_path() -> Path:
    return platformdirs.user_config_path("scanmend") / "sam-folder.txt"


def _is_complete(directory: Path) -> bool:
    return (directory / _CONFIG_NAME).is_file() and (directory / _WEIGHTS_NAME).is_file()


def _require_complete(directory: Path) -> Path:
    if not _is_complete(directory):
        raise ScanmendError(
            f"{directory} is not a SAM directory: it needs the {_CONFIG_NAME} and {_WEIGHTS_NAME} of {HUB_NAME}.",
            path=directory,
        )
    return directory
