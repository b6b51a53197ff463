from pathlib import Path

import pytest

from scanmend import ScanmendError
from scanmend.app.utils.atomic_write import write_bytes


def test_write_bytes_keeps_old_content_on_failure(tmp_path, monkeypatch):
    def raise_disk_full(_descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "a.bin"
    path.write_bytes(b"old")
    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(ScanmendError, match="No space left") as raised:
        write_bytes(path, b"new")
    assert (raised.value.path, path.read_bytes(), list(tmp_path.iterdir())) == (path, b"old", [path])


def test_write_bytes_retries_locked_rename(tmp_path, monkeypatch):
    pending_errors = [PermissionError()]

    def replace_unless_locked(source, target, replace=Path.replace):
        if pending_errors:
            raise pending_errors.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    write_bytes(tmp_path / "a.bin", b"new")
    assert (tmp_path / "a.bin").read_bytes() == b"new"
