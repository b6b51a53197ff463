"""One stored version of a layer, and the selection of the current version among several."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.core.labels import Labels, SavedLayer
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import FOREGROUND
from scanmend.app.project.history_file import read_legacy_history
from scanmend.app.project.label_file import LabelFile, encode_label_file, read_json_dataset
from scanmend.app.project.label_header import Header
from scanmend.app.project.revisions import Ancestry, compute_digest, derive_ancestry, get_digest, is_superseded

MIGRATED_INFIX = ".migrated-"
"""It follows the layer's name in the file of a version that was converted and not edited."""


@dataclass(frozen=True, eq=False)
class LayerVersion:
    """The layer named `layer` in `file`."""

    file: LabelFile
    layer: str

    @property
    def metadata(self) -> LayerMetadata | None:
        """None if this version records the layer's deletion."""
        return self.file.header.metadata[self.layer]

    @property
    def precedence(self) -> tuple[bool, bool, bool]:
        """Of conflicting versions, the one with the highest is current. A conflict file has no true entry."""
        name = self.file.path.name
        return name == f"{self.layer}.h5", name.startswith(self.layer + MIGRATED_INFIX), self.file.is_legacy

    @cached_property
    def digest(self) -> str:
        """The hash of the content."""
        if self.file.is_legacy:
            return compute_digest(self.read_arrays()[0], self.metadata)
        return get_digest(self.file.header.revision)

    @cached_property
    def ancestry(self) -> Ancestry:
        """The revision ids. For formats 1 to 3, they are derived from the undo history."""
        if self.file.is_legacy:
            with wrap_read_errors(self.file.path):
                return derive_ancestry(self._replay_history())
        with self.file.open_datasets() as file:
            return [*read_json_dataset(file, "history/ancestors"), self.file.header.revision]

    def has_same_revision(self, other: LayerVersion) -> bool:
        """Return whether the headers show that `other` is the same version."""
        revision = self.file.header.revision
        return revision == other.file.header.revision and (bool(revision) or self.file.checksum == other.file.checksum)

    def is_superseded_by(self, other: LayerVersion) -> bool:
        """Return whether this version has no change that `other` lacks."""
        return self.has_same_revision(other) or is_superseded(self.ancestry, other.ancestry)

    def read_arrays(self) -> tuple[np.ndarray | None, dict[str, np.ndarray]]:
        """Return the layer's values, or None if it is deleted, and the orphaned masks that belong to it."""
        keys = self.file.header.orphaned_mask_keys if self.layer == FOREGROUND.name else []
        with self.file.open_datasets() as file:
            orphaned_masks = {key: file[f"spare_masks/{index}"][()] for index, key in enumerate(keys)}
            return file[self.layer][()] if self.metadata else None, orphaned_masks

    def encode_file(self, ancestry: Ancestry | None = None, **header_changes: object) -> bytes:
        """Return a label file of the current format with this content, and with `ancestry` if it is given."""
        if not self.file.is_legacy and ancestry is None and not header_changes:
            return self.file.read_bytes()
        *ancestor_ids, revision = ancestry or self.ancestry
        values, orphaned_masks = self.read_arrays()
        changes = {"metadata": {self.layer: self.metadata}, "orphaned_mask_keys": list(orphaned_masks)} | header_changes
        header = replace(self.file.header, revision=revision, **changes)  # type: ignore[arg-type]
        return encode_label_file(header, values, ancestor_ids, orphaned_masks)

    def _replay_history(self) -> list[str]:
        """Return the digest of each state of the layer: up to the present one, through any redo steps, and back."""
        labels = assemble_labels({self.layer: self})
        labels.undo_stack, labels.redo_stack = (
            [edit for edit in stack if edit.layer == self.layer] for stack in read_legacy_history(self.file)
        )
        present_index = len(labels.undo_stack)
        while labels.redo():
            pass
        digests = [compute_digest(labels.get(self.layer), labels.metadata.get(self.layer))]
        while labels.undo():
            digests.insert(0, compute_digest(labels.get(self.layer), labels.metadata.get(self.layer)))
        return [*digests, *reversed(digests[present_index:-1])]


def select_heads(versions: Iterable[LayerVersion]) -> list[LayerVersion]:
    """Return the `versions` of one layer that no other supersedes.

    The first is the current one: the first of `versions`, or the version that supersedes it. The others conflict.
    """
    heads: list[LayerVersion] = []
    for version in versions:
        if any(version.is_superseded_by(head) for head in heads):
            continue
        successors = [version if head.is_superseded_by(version) else head for head in heads]
        heads = list(dict.fromkeys([*successors, version]))
    return heads


def select_layout_header(versions: Mapping[str, LayerVersion]) -> Header | None:
    """Return the header whose shape and fingerprint describe `versions`. Only masks depend on an image set's layout."""
    ranked = sorted(versions.values(), key=lambda version: (version.layer != FOREGROUND.name, not version.metadata))
    return ranked[0].file.header if ranked else None


def assemble_labels(versions: Mapping[str, LayerVersion]) -> Labels:
    """Read `versions`, which are by layer name, as the labels of one item, without an undo history."""
    header = select_layout_header(versions)
    labels = Labels(header.shape, header.fingerprint) if header else Labels(())
    for layer, version in versions.items():
        values, orphaned_masks = version.read_arrays()
        labels.orphaned_masks |= orphaned_masks
        if values is not None and version.metadata:
            labels.values[layer], labels.metadata[layer] = values, version.metadata
        digest = compute_digest(values, version.metadata) if version.file.is_legacy else version.digest
        labels.saved_layers[layer] = SavedLayer(digest, version.file.checksum)
    return labels
