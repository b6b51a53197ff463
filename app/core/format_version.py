"""Validation of the integer format version that every stored file contains."""

from pathlib import Path

from scanmend.app.core.errors import ScanmendError


def check_version(path: Path, file_version: int, max_version: int) -> None:
    """Raise `ScanmendError` if the `file_version` of `path` is newer than the supported `max_version`."""
    if file_version > max_version:
        raise ScanmendError(
            f"{path} was saved by a newer Scanmend (format version {file_version}; this release reads up to "
            f"{max_version}). Upgrade to open it.",
            path=path,
            file_version=file_version,
            max_version=max_version,
        )
