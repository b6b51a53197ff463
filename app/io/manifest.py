"""Manifests record which files of an output directory Scanmend wrote, and for which item."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path, PurePath
from typing import Any, Self

from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.utils.atomic_write import write_json

MANIFEST_DIRECTORY = ".scanmend-written"
VERSION = 2


@dataclass(frozen=True, order=True)
class ItemIdentity:
    """The item that an output was made from. It consists of hashes, so that shared outputs reveal no paths."""

    path: str
    """Matches after the item's content changes."""
    content: str
    """Of the item's stem and content. Matches after its directory moves."""
    project: str = ""
    """Of the project directory, for an export."""

    def is_same_item(self, other: Self) -> bool:
        return self.path == other.path or self.content == other.content


@dataclass(frozen=True)
class ManifestEntry:
    """The files of one item. With no `item`, they belong to the whole output, as a dataset's index file does."""

    item: ItemIdentity | None = None
    contents: tuple[str, ...] = ()
    """What an export wrote for the item, such as the layer names."""
    files: Mapping[str, str] = field(default_factory=dict)
    """The SHA-256 of each file, by its path relative to the output directory."""


def hash_text(text: str | Path) -> str:
    """Return a short digest of `text`, so that a manifest reveals no paths."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def identify_item(path: Path, stem: str, content_hash: str, project_hash: str = "") -> ItemIdentity:
    """Return the identity of the item at `path`, whose outputs are named after `stem`."""
    return ItemIdentity(hash_text(path.resolve()), hash_text(f"{stem}/{content_hash}"), project_hash)


def get_manifest_path(directory: Path, kind: str, name: str = "") -> Path:
    """Return the manifest of the outputs of one `kind`, such as `export.png` or `parts`, and one file or stem."""
    return directory / MANIFEST_DIRECTORY / f"{kind}.{hash_text(name)}.json"


def get_version_1_manifest_path(directory: Path, kind: str, name: str = "") -> Path:
    """Return the path that version 1 used. It did not distinguish the variants of a `kind`, which follow a dot."""
    return directory / MANIFEST_DIRECTORY / f"{kind.partition('.')[0]}-{hash_text(name)}.json"


def read_manifest(path: Path) -> list[ManifestEntry]:
    """Return no entries if `path` does not exist."""
    if not path.exists():
        return []
    with wrap_read_errors(path):
        match json.loads(path.read_bytes()):
            case {"version": int(version)} if version > VERSION:
                raise ScanmendError(
                    f"{path} has version {version}, and this Scanmend reads up to {VERSION}. "
                    "Upgrade, or choose another output directory."
                )
            case {"version": 1, "files": dict(files)}:
                # An interrupted commit left a file's old hash and its new one.
                stored_entries = [{"files": {name: files[name][index] for name in files}} for index in (0, -1)]
            case {"version": 2, "entries": list(stored_entries)}:
                pass
            case _:
                raise ValueError("the file is not an output manifest of version 1 or 2")
        return [_parse_entry(stored_entry) for stored_entry in stored_entries]


def _parse_entry(stored_entry: dict[str, Any]) -> ManifestEntry:
    for name in stored_entry["files"]:
        if PurePath(name).anchor or ".." in PurePath(name).parts:
            raise ValueError(f"the file {name!r} is outside the output directory")
    item = ItemIdentity(**stored_entry["item"]) if stored_entry.get("item") else None
    return ManifestEntry(item, tuple(stored_entry.get("contents", ())), dict(stored_entry["files"]))


def write_manifest(path: Path, entries: Iterable[ManifestEntry]) -> None:
    """Write `entries` in a reproducible order, or delete `path` if there are none."""
    ordered = sorted(entries, key=lambda entry: (entry.item or ItemIdentity("", ""), entry.contents))
    if ordered:
        write_json(path, {"version": VERSION, "entries": [asdict(entry) for entry in ordered]}, sync=False)
    else:
        path.unlink(missing_ok=True)


def list_exported_files(directory: Path) -> set[str]:
    """Return the relative paths of the exports in `directory`. Predictions are recognised by their names instead."""
    names = set[str]()
    for path in (
        *directory.glob(f"{MANIFEST_DIRECTORY}/export[-.]*.json"),
        *directory.glob(f"{MANIFEST_DIRECTORY}/file[-.]*.json"),
    ):
        try:
            names.update(name for entry in read_manifest(path) for name in entry.files)
        except ScanmendError:
            continue  # The directory must still open. The next write to it reports the error.
    return names
