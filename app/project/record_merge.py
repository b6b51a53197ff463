"""Merge the record of an item in another copy of a project into ours, layer by layer."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.core.fingerprint import Fingerprint
from scanmend.app.project.label_record import LabelRecord
from scanmend.app.project.layer_version import LayerVersion, select_heads
from scanmend.app.project.note_file import read_note_file
from scanmend.app.project.record_writer import RecordWriter
from scanmend.app.project.revisions import Ancestry, extend_ancestry

Preference = Literal["ours", "theirs"]


@dataclass
class RecordMerge:
    """The outcome for one item."""

    is_changed: bool = False
    conflicting_layers: list[str] = field(default_factory=list)
    errors: list[ScanmendError] = field(default_factory=list)
    """One for each of their files that was skipped."""


def is_merged(ours: LabelRecord, theirs: LabelRecord) -> bool:
    """Return whether the headers suffice to tell that `theirs` has nothing that `ours` lacks."""
    return set(theirs.note_names) <= set(ours.note_names) and all(
        layer in ours.versions and version.has_same_revision(ours.versions[layer])
        for layer, heads in theirs.heads.items()
        for version in heads
    )


class RecordMerger:
    """Merges `theirs` through `writer` into the record of an item that has `content` and is named `source_name`."""

    def __init__(self, writer: RecordWriter, source_name: str, content: Fingerprint, theirs: LabelRecord) -> None:
        self._writer, self._source_name, self._content, self._theirs = writer, source_name, content, theirs
        self._ours = writer.record
        self._result = RecordMerge()

    def merge_record(self, prefer: Preference | None) -> RecordMerge:
        """Take each layer that only they have changed, and all their notes. `prefer` decides a conflict."""
        ours = self._ours
        if ours:
            ours.require_intact()
        their_versions = {layer: heads for layer, heads in self._theirs.heads.items() if self._check_readable(heads)}
        plans = {layer: self._plan_layer(layer, heads, prefer) for layer, heads in their_versions.items()}
        # The labels before the merge are read first, so that replacing a layer can become an undo step.
        previous = ours.read_labels() if ours and any(plan[0] for plan in plans.values()) else None
        for layer, (content, conflicts) in plans.items():
            for version in conflicts:
                self._begin_change()
                self._writer.write_conflict(version, self._encode_version(version))
            if content:
                self._begin_change()
                self._writer.write_layer(layer, content)
        self._copy_notes()
        if self._result.is_changed:
            if previous:
                self._writer.append_undo_steps(previous)
            self._writer.delete_superseded_files()
        return self._result

    def _check_readable(self, heads: Sequence[LayerVersion]) -> bool:
        ours = self._ours.versions.get(heads[0].layer) if self._ours else None
        try:
            for version in heads:
                if not (ours and version.has_same_revision(ours)):
                    _ = version.ancestry  # reading it verifies the whole file
        except ScanmendError as error:
            self._result.errors.append(error)
            return False
        return True

    def _plan_layer(
        self, layer: str, their_heads: Sequence[LayerVersion], prefer: Preference | None
    ) -> tuple[bytes | None, list[LayerVersion]]:
        """Return the new file of `layer` if its current version changes, and their versions to add as conflicts."""
        our_heads = self._ours.heads.get(layer, ()) if self._ours else ()
        current, *conflicts = select_heads([*select_heads([*our_heads, *their_heads]), *their_heads])
        ancestry = None
        if prefer and not their_heads[0].is_superseded_by(current):
            rival = next(version for version in conflicts if their_heads[0].is_superseded_by(version))
            conflicts.remove(rival)
            current, loser = (current, rival) if prefer == "ours" else (rival, current)
            ancestry = extend_ancestry(current.digest, current.ancestry, loser.ancestry)
        open_versions = [version for version in their_heads[bool(ancestry) :] if not version.is_superseded_by(current)]
        if any(version.is_superseded_by(conflict) for conflict in conflicts for version in open_versions):
            self._result.conflicting_layers.append(layer)
        # A version that is current only as the first of several conflict files must stay so if another is added.
        is_in_place = current in our_heads[:1] and any(current.precedence)
        content = None if is_in_place and not ancestry else self._encode_version(current, ancestry)
        return content, [version for version in conflicts if version not in our_heads]

    def _encode_version(self, version: LayerVersion, ancestry: Ancestry | None = None) -> bytes:
        """Return the file of `version`. Renaming its images changes an image set's hash, so theirs is replaced."""
        their_content, metadata = self._theirs.fingerprint, version.metadata
        if (
            not metadata
            or not their_content
            or their_content.hash in (self._content.hash, "")
            or metadata.source_hash != their_content.hash
        ):
            return version.encode_file(ancestry)
        return version.encode_file(
            ancestry,
            metadata={version.layer: replace(metadata, source_hash=self._content.hash)},
            fingerprint=replace(version.file.header.fingerprint, hash=self._content.hash),
        )

    def _copy_notes(self) -> None:
        for name in set(self._theirs.note_names).difference(self._ours.note_names if self._ours else ()):
            path = self._theirs.directory / name
            try:
                read_note_file(path)
                with wrap_read_errors(path):
                    content = path.read_bytes()
            except ScanmendError as error:
                self._result.errors.append(error)
            else:
                self._begin_change()
                self._writer.write_note(name, content)

    def _begin_change(self) -> None:
        if not self._result.is_changed and self._ours is None:
            self._writer.write_identity(self._source_name, self._content)
        self._result.is_changed = True
