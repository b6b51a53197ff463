"""Atomic file writes: a file has either its old content or its complete new content."""

import json
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scanmend.app.core.errors import ScanmendError, format_cause

_RETRY_DELAYS_SECONDS = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8)


def replace_file(temporary_path: Path, path: Path) -> None:
    """Rename `temporary_path` to `path`, retrying while a virus scanner or a viewer on Windows has it open."""
    for delay in _RETRY_DELAYS_SECONDS:
        try:
            temporary_path.replace(path)
        except PermissionError:
            time.sleep(delay)
        else:
            return
    temporary_path.replace(path)


@contextmanager
def _stage_replacement(path: Path) -> Iterator[Path]:
    """Yield a hidden temporary path, which atomically replaces `path` unless the block raises."""
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary_path
            replace_file(temporary_path, path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise ScanmendError(f"Cannot write {path}: {format_cause(error)}", path=path) from error


def write_bytes(path: Path, content: bytes | memoryview, *, sync: bool = True) -> None:
    """Write `content` to `path` atomically. `sync` adds an fsync, which reproducible outputs do not need."""
    with _stage_replacement(path) as temporary_path, temporary_path.open("wb") as file:
        file.write(content)
        if sync:
            file.flush()
            os.fsync(file.fileno())


def encode_json(content: object) -> bytes:
    """Encode `content` as indented JSON with a final newline."""
    return (json.dumps(content, indent=1) + "\n").encode()


def write_json(path: Path, content: object, *, sync: bool = True) -> None:
    """Write `content` to `path` as JSON, as `write_bytes` does."""
    write_bytes(path, encode_json(content), sync=sync)
