"""Write the files of a record. Callers hold the record's lock.

No function deletes a version before the file that supersedes it is on disk, so a kill at any point loses nothing.
"""

import hashlib
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.fingerprint import Fingerprint
from scanmend.app.core.labels import Labels, SavedLayer
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import FOREGROUND
from scanmend.app.project.history_file import write_history
from scanmend.app.project.label_file import VERSION, LabelFile, encode_label_file
from scanmend.app.project.label_header import Header
from scanmend.app.project.label_record import ITEM_FILENAME, encode_identity, read_record
from scanmend.app.project.label_store import LabelStore
from scanmend.app.project.layer_version import MIGRATED_INFIX, LayerVersion
from scanmend.app.project.revisions import (
    DELETED_DIGEST,
    Ancestry,
    compute_digest,
    derive_ancestry,
    extend_ancestry,
    truncate_ancestry,
)
from scanmend.app.utils.atomic_write import write_bytes, write_json


class StaleLabelsError(ScanmendError):
    """Another process saved a layer after these labels were read, and saving them would discard its change."""


class RecordWriter:
    """Writes the record `key` of `store`. `record` is its state before the writes, or None if it did not exist."""

    def __init__(self, store: LabelStore, key: str) -> None:
        self._store, self._key = store, key
        self._directory = store.get_record_directory(key)
        store.check_output_directory(self._directory)
        self.record = read_record(store, key)

    def write_identity(self, source_name: str, content: Fingerprint) -> None:
        """Record that the item is at `source_name`, relative to the store's root directory, and has `content`."""
        record = self.record
        if record is None or (record.source, record.fingerprint) != (self._store.root / source_name, content):
            self._write_identity_file(source_name, content)

    def write_labels(self, source_name: str, labels: Labels, *, keep_conflicts: bool = False) -> None:
        """Write the layers that were changed since `labels` was read, and its undo history.

        If another process has also changed one of them, raise `StaleLabelsError` before anything is written. With
        `keep_conflicts`, that process's version becomes a conflict instead.
        """
        if self.record:
            self.record.require_intact()
        metadata = {layer: labels.record_inputs(layer, entry) for layer, entry in labels.metadata.items()}
        layers = dict.fromkeys([*metadata, *labels.saved_layers])
        digests = {layer: compute_digest(labels.get(layer), metadata.get(layer)) for layer in layers}
        changed = [layer for layer in layers if self._is_changed(labels, layer, digests[layer], metadata.get(layer))]
        stale = [layer for layer in changed if self._is_stale(labels, layer, digests[layer])]
        if stale and not keep_conflicts:
            raise StaleLabelsError(
                f"The {' and '.join(stale)} labels of {source_name} were changed by someone else after they were read. "
                "Read them again, and repeat the change.",
                layers=stale,
            )
        self.write_identity(source_name, labels.fingerprint)
        for layer in changed:
            stored, base = self._find_version(layer), labels.saved_layers.get(layer)
            parent = stored.ancestry if stored else ()
            if stored and layer in stale:
                self.write_conflict(stored)
                parent = truncate_ancestry(parent, base.digest) if base else ()
            is_only_converted = base is not None and base.converted_digest == digests[layer]
            if base and base.converted_digest and not is_only_converted:
                # The edit must supersede the version that another copy has only converted.
                parent = extend_ancestry(base.converted_digest, parent)
            entry = _attribute_direct_change(metadata.get(layer), stored, labels, digests[layer])
            content = encode_layer(labels, layer, entry, extend_ancestry(digests[layer], parent), source_name)
            write_file = self._write_migrated_layer if is_only_converted else self.write_layer
            labels.saved_layers[layer] = SavedLayer(digests[layer], write_file(layer, content).checksum)
        if labels.undo_stack or labels.redo_stack or (self.record and self.record.label_files):
            self._write_history(labels, digests)
        if changed:
            self.delete_superseded_files()

    def write_layer(self, layer: str, content: bytes) -> LabelFile:
        """Make the label file `content` the current version of `layer`."""
        write_bytes(self._directory / f"{layer}.h5", content)
        return LabelFile.from_path(self._directory / f"{layer}.h5")

    def write_conflict(self, version: LayerVersion, content: bytes | None = None) -> None:
        """Store `version` next to the current version of its layer. `content` replaces its file."""
        path = self._directory / f"{version.layer}.conflict-{version.ancestry[-1]}.h5"
        write_bytes(path, content or version.encode_file())

    def write_note(self, name: str, content: bytes) -> None:
        """Add the note file `name`, which another copy of the project has written."""
        write_bytes(self._directory / name, content)

    def append_undo_steps(self, previous: Labels) -> None:
        """Store the history of the `previous` labels, with a further step for each layer that was replaced since."""
        digests = {layer: saved.digest for layer, saved in previous.saved_layers.items()}
        record = read_record(self._store, self._key)
        for layer, version in record.versions.items() if record else ():
            metadata, old_metadata = version.metadata, previous.metadata.get(layer)
            has_same_layout = version.file.header.shape == previous.shape and (
                not metadata or not old_metadata or metadata.tiles == old_metadata.tiles
            )
            if has_same_layout and version.digest != digests.get(layer, DELETED_DIGEST):
                values = version.read_arrays()[0]
                if values is None:
                    previous.clear_layer(layer)
                else:
                    previous.assign_layer(layer, values, metadata, keep_approval=True)
                previous.commit_step()
                digests[layer] = version.digest
        self._write_history(previous, digests)

    def migrate_files(self) -> None:
        """Give each layer of a file of format 1 to 3 its own file, with the same content and ancestry."""
        if (record := self.record) is None:
            return
        labels = record.read_labels()
        self._write_history(labels, {layer: saved.digest for layer, saved in labels.saved_layers.items()})
        source_name = self._store.get_relative_name(record.source)
        for layer in labels.saved_layers.keys() - record.heads.keys():  # it was deleted, and remains in the history
            self._write_migrated_layer(
                layer,
                encode_layer(
                    replace(labels, fingerprint=record.label_files[0].header.fingerprint),
                    layer,
                    None,
                    derive_ancestry([DELETED_DIGEST]),
                    source_name,
                ),
            )
        for layer, (current, *conflicts) in record.heads.items():
            for version in conflicts:
                if version.file.is_legacy:
                    self.write_conflict(version)
            if current.file.is_legacy:
                self._write_migrated_layer(layer, current.encode_file())
        if record.fingerprint:
            self._write_identity_file(source_name, record.fingerprint)
        for file in record.label_files:
            if file.is_legacy:
                file.path.unlink()

    def supersede_versions(self, version: LayerVersion, others: Sequence[LayerVersion]) -> None:
        """Make the content of `version` current, in a revision that also derives from `others`."""
        ancestry = extend_ancestry(version.digest, version.ancestry, *(other.ancestry for other in others))
        self.write_layer(version.layer, version.encode_file(ancestry))

    def delete_superseded_files(self) -> None:
        """Delete the label files that contain neither a current version nor a conflict."""
        record = read_record(self._store, self._key)
        if record is None or record.errors or record.fingerprint is None:
            return
        live_files = {version.file for heads in record.heads.values() for version in heads}
        for file in record.label_files:
            if file not in live_files:
                if not (self._directory / ITEM_FILENAME).exists():
                    self._write_identity_file(self._store.get_relative_name(record.source), record.fingerprint)
                file.path.unlink()

    def move_record(self, store: LabelStore, key: str) -> None:
        """Move all files to the unused record `key` of another `store`."""
        destination, history_path = store.get_record_directory(key), store.get_history_path(key)
        for directory in (destination, history_path.parent):
            store.check_output_directory(directory)
        for directory in (self._directory, destination.parent, history_path.parent):
            directory.mkdir(parents=True, exist_ok=True)
        if (legacy_path := self._store.get_legacy_path(self._key)).exists():
            legacy_path.rename(self._directory / f"legacy-{legacy_path.stat().st_mtime_ns}.h5")
        shutil.rmtree(destination, ignore_errors=True)  # an unused record has at most temporary files
        shutil.move(self._directory, destination)
        if (old_history_path := self._store.get_history_path(self._key)).exists():
            shutil.move(old_history_path, history_path)

    def _write_migrated_layer(self, layer: str, content: bytes) -> LabelFile:
        """Write the converted label file `content` under a name that no edit of `layer` in another copy has.

        git would otherwise report a conflict between the conversion and that edit.
        """
        path = self._directory / f"{layer}{MIGRATED_INFIX}{hashlib.sha256(content).hexdigest()[:8]}.h5"
        write_bytes(path, content)
        return LabelFile.from_path(path)

    def _write_history(self, labels: Labels, digests: Mapping[str, str]) -> None:
        path = self._store.get_history_path(self._key)
        self._store.check_output_directory(path.parent)
        write_history(path, labels, digests)

    def _write_identity_file(self, source_name: str, content: Fingerprint) -> None:
        write_json(self._directory / ITEM_FILENAME, {"version": VERSION, **encode_identity(source_name, content)})

    def _find_version(self, layer: str) -> LayerVersion | None:
        return self.record.versions.get(layer) if self.record else None

    def _is_changed(self, labels: Labels, layer: str, digest: str, metadata: LayerMetadata | None) -> bool:
        """Return whether `layer`, which has `digest` and `metadata`, has a change that the record lacks."""
        stored, base = self._find_version(layer), labels.saved_layers.get(layer)
        is_edited = base is None or base.digest != digest
        if stored is None:
            return is_edited or bool(base and base.checksum)
        if stored.digest == digest:  # then at most the fingerprints of its inputs were renewed
            labels.saved_layers[layer] = SavedLayer(digest, base.checksum if base else "")
            if not metadata or not stored.metadata or metadata == stored.metadata:
                return False
            is_same_file = base is not None and base.checksum == stored.file.checksum
            return is_same_file or metadata.reviewed_at > stored.metadata.reviewed_at
        if base and base.converted_digest == digest:
            return stored.digest == base.digest
        # An unedited layer that the record never had was read from another project.
        return is_edited or bool(metadata and base and base.checksum and not truncate_ancestry(stored.ancestry, digest))

    def _is_stale(self, labels: Labels, layer: str, digest: str) -> bool:
        stored, base = self._find_version(layer), labels.saved_layers.get(layer)
        base_digests = (base.digest, base.converted_digest) if base else (DELETED_DIGEST,)
        return stored is not None and stored.digest not in (digest, *base_digests)


def encode_layer(
    labels: Labels, layer: str, metadata: LayerMetadata | None, ancestry: Ancestry, source_name: str | None = None
) -> bytes:
    """Return the label file of `layer` in `labels`, with `metadata` and `ancestry`."""
    orphaned_masks = labels.orphaned_masks if layer == FOREGROUND.name else {}
    header = Header(
        source_name, labels.fingerprint, labels.shape, {layer: metadata}, list(orphaned_masks), ancestry[-1]
    )
    return encode_label_file(header, labels.get(layer), ancestry[:-1], orphaned_masks)


def add_labels(store: LabelStore, name: str, labels: Labels) -> None:
    """Write the labels of the newly generated item `name`. No other process can be editing it, so it is not locked."""
    store.prepare_writing()
    RecordWriter(store, store.find_unused_key(name)).write_labels(name, replace(labels, saved_layers={}))


def _attribute_direct_change(
    metadata: LayerMetadata | None, stored: LayerVersion | None, labels: Labels, digest: str
) -> LayerMetadata | None:
    """Return `metadata`, with the current user as its author if the layer was changed without an `Edit`."""
    previous = stored and stored.metadata
    if not (metadata and stored and previous) or stored.digest == digest:
        return metadata
    has_same_times = (metadata.modified_at, metadata.reviewed_at) == (previous.modified_at, previous.reviewed_at)
    is_converted = (metadata.tiles, labels.shape) != (previous.tiles, stored.file.header.shape)
    return metadata.record_authors(previous, is_redrawn=True) if has_same_times and not is_converted else metadata
