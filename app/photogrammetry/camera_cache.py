"""The disk cache of estimated cameras."""

import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import platformdirs

from scanmend.app.core.errors import ScanmendError
from scanmend.app.utils.atomic_write import write_json
from scanmend.app.utils.parallel import parallel_map_strict

_CACHE_VERSION = 5


def compute_digest(arrays: Iterable[np.ndarray]) -> str:
    """Return a hexadecimal hash of the content of `arrays`."""
    digests = parallel_map_strict(lambda array: hashlib.sha256(array.tobytes()).digest(), list(arrays))
    return hashlib.sha256(b"".join(digests)).hexdigest()[:32]


def load_or_compute(key: str, compute_content: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Return the JSON content that is cached under `key`, or else cache the result of `compute_content`."""
    path = platformdirs.user_cache_path("scanmend") / "cameras" / f"{_CACHE_VERSION}-{key}.json"
    with suppress(OSError, ValueError):
        return dict(json.loads(path.read_bytes()))
    content = compute_content()
    with suppress(ScanmendError):  # a failed cache write only costs time
        write_json(path, content, sync=False)
    return content
