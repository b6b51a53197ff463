"""The files of a store's snapshots: a manifest for each, and shared packs of label files.

Each label file is copied into a pack once, and is found by its checksum. Nothing is ever modified, and nothing relies
on hard links. docs/formats.md gives the layout.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from scanmend.app.core.authors import get_author, get_timestamp
from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.core.fingerprint import Fingerprint
from scanmend.app.core.format_version import check_version
from scanmend.app.project import settings
from scanmend.app.project.label_file import LabelFile
from scanmend.app.project.label_record import decode_identity, encode_identity
from scanmend.app.project.migrations import migrate_settings
from scanmend.app.utils.atomic_write import write_bytes

VERSION = 1
_NAME_PATTERN = re.compile(r"\w[\w.+-]{0,79}")
_MAX_PACK_BYTES = 32 * 2**20
"""Hosts of git repositories reject much larger files."""


@dataclass(frozen=True)
class FrozenRecord:
    """A record as it is in a snapshot."""

    source_name: str
    fingerprint: Fingerprint
    checksums: Mapping[str, str]
    """The checksum of the label file of each layer."""
    notes: Mapping[str, Any]
    """The JSON of each note file by name."""


@dataclass(frozen=True)
class Manifest:
    """The content of a snapshot. A store is named by its root directory, relative to that of the snapshot's store."""

    records: Mapping[tuple[str, str], FrozenRecord]
    """By store and key."""
    settings: Mapping[str, settings.Settings]
    """By store."""


class SnapshotDirectory:
    """The snapshots in `store_directory`."""

    def __init__(self, store_directory: Path) -> None:
        self.path = store_directory / "snapshots"
        self.pack_directory = self.path / "packs"
        self._pending_files: dict[str, bytes] = {}
        self._pending_size = 0

    def list_names(self) -> list[str]:
        """Return the names of the snapshots, sorted."""
        return sorted(path.stem for path in self.path.glob("*.json"))

    def require_unused_name(self, name: str) -> None:
        """Raise `ScanmendError` unless a new snapshot can have `name`."""
        if not _NAME_PATTERN.fullmatch(name):
            raise ScanmendError(
                f"The snapshot name {name!r} is invalid. Use up to 80 letters, digits and underscores, "
                "and after the first character also . + and -"
            )
        if name.casefold() in map(str.casefold, self.list_names()):
            raise ScanmendError(f"The snapshot {name} exists, and cannot be changed. Choose another name.")

    def read_manifest(self, name: str) -> Manifest:
        """Read the snapshot `name`, or raise `ScanmendError`."""
        if name not in (names := self.list_names()):
            advice = f"Choose from {', '.join(names)}." if names else "The project has no snapshots."
            raise ScanmendError(f"There is no snapshot {name!r}. {advice}")
        path = self.path / f"{name}.json"
        with wrap_read_errors(path):
            stored = _read_json(path)
            check_version(path, stored["settings_version"], settings.VERSION)
            records = {
                (entry["store"], entry["key"]): FrozenRecord(
                    *decode_identity(entry["item"]), entry["layers"], entry["notes"]
                )
                for entry in stored["records"]
            }
            tables = {
                root: migrate_settings(table, stored["settings_version"]) for root, table in stored["settings"].items()
            }
            return Manifest(records, {root: settings.Settings.model_validate(table) for root, table in tables.items()})

    def write_manifest(self, name: str, manifest: Manifest) -> None:
        """Write the pending label files, and then the new snapshot `name`. The caller holds the settings lock."""
        self.require_unused_name(name)
        self._write_pack()
        records = [
            {
                "store": root,
                "key": key,
                "item": encode_identity(record.source_name, record.fingerprint),
                "layers": record.checksums,
                "notes": record.notes,
            }
            for (root, key), record in manifest.records.items()
        ]
        content = {
            "version": VERSION,
            "author": get_author(),
            "time": get_timestamp(),
            "settings_version": settings.VERSION,
            "settings": {root: table.model_dump() for root, table in manifest.settings.items()},
            "records": records,
        }
        write_bytes(self.path / f"{name}.json", json.dumps(content).encode())

    def add_label_file(self, file: LabelFile) -> None:
        """Copy `file` into a pack, unless one has it already."""
        if file.checksum not in self._locations and file.checksum not in self._pending_files:
            content = self._pending_files[file.checksum] = file.read_bytes()
            self._pending_size += len(content)
            if self._pending_size > _MAX_PACK_BYTES:
                self._write_pack()

    def open_label_file(self, checksum: str) -> LabelFile:
        """Return the packed label file with `checksum`."""
        if checksum not in self._locations:
            raise ScanmendError(
                f"No pack in {self.pack_directory} has the label file {checksum}. Restore that directory."
            )
        path, span = self._locations[checksum]
        file = LabelFile.from_path(path, span)
        if file.checksum != checksum:
            raise ScanmendError(f"{path} is damaged at byte {span[0]}.", path=path)
        return file

    @cached_property
    def _locations(self) -> dict[str, tuple[Path, tuple[int, int]]]:
        """The pack, offset and size of each label file by checksum."""
        locations: dict[str, tuple[Path, tuple[int, int]]] = {}
        for index_path in sorted(self.pack_directory.glob("*.json")):
            if (path := index_path.with_suffix(".pack")).exists():
                with wrap_read_errors(index_path):
                    spans = _read_json(index_path)["files"]
                    locations |= {checksum: (path, (offset, size)) for checksum, (offset, size) in spans.items()}
        return locations

    def _write_pack(self) -> None:
        if not self._pending_files:
            return
        spans, offset = {}, 0
        for checksum, content in self._pending_files.items():
            spans[checksum] = offset, len(content)
            offset += len(content)
        path = self.pack_directory / f"{hashlib.sha256(' '.join(spans).encode()).hexdigest()[:16]}.pack"
        write_bytes(path, b"".join(self._pending_files.values()))
        write_bytes(path.with_suffix(".json"), json.dumps({"version": VERSION, "files": spans}).encode())
        self._locations.update((checksum, (path, span)) for checksum, span in spans.items())
        self._pending_files, self._pending_size = {}, 0


def _read_json(path: Path) -> Any:
    stored = json.loads(path.read_bytes())
    check_version(path, stored["version"], VERSION)
    return stored
