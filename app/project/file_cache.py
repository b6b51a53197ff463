"""A persistent cache of values that are computed from files."""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.fingerprint import Fingerprint, compute_fingerprint, compute_stamp, stat_files
from scanmend.app.project.label_header import decode_fingerprint, encode_fingerprint
from scanmend.app.utils.atomic_write import write_bytes

_VERSION = 3
MIN_FILE_AGE_SECONDS = 2
"""A younger file could change again within the timestamp resolution of its file system."""


class FileCache:
    """An entry is valid while the file system reports its files as unchanged."""

    def __init__(self, path: Path) -> None:
        self._stored_entries: dict[str, Any] = {}
        self._used_entries: dict[str, Any] = {}
        with suppress(OSError, ValueError, KeyError, TypeError):  # a lost cache only costs time
            stored = json.loads(path.read_bytes())
            if stored["version"] == _VERSION:
                self._stored_entries = dict(stored["entries"])

    def get_value(self, files: Sequence[Path], compute: Callable[[], Any], parameters: object) -> Any:
        """Return the JSON-serialisable result of `compute`, which must depend only on `files` and `parameters`."""
        key = compute_stamp(files, parameters)
        if key in self._used_entries:
            return self._used_entries[key]
        is_stable = all(time.time() - stat.st_ctime > MIN_FILE_AGE_SECONDS for stat in stat_files(files))
        result = self._stored_entries[key] if key in self._stored_entries else compute()
        if is_stable:
            self._used_entries[key] = result
        return result

    def get_fingerprint(self, files: Sequence[Path], *, is_image_set: bool) -> Fingerprint:
        """Return the content fingerprint of `files`. For an image set, it includes each image's hash."""
        if not files:
            return Fingerprint()
        return decode_fingerprint(
            self.get_value(
                files, lambda: encode_fingerprint(compute_fingerprint(files, is_image_set=is_image_set)), is_image_set
            )
        )

    def save_entries(self, path: Path) -> None:
        """Write the entries that were requested. Dropping the others keeps the file from growing with every edit."""
        entries = dict(self._used_entries)
        if entries != self._stored_entries:
            self._stored_entries = entries
            with suppress(ScanmendError):
                write_bytes(path, json.dumps({"version": _VERSION, "entries": entries}).encode(), sync=False)
