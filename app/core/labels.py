"""An item's editable ground truth. Every change, undo and redo included, is an `Edit`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np

from scanmend.app.core.chunked import count_values, find_differences, gather_values, scatter_values
from scanmend.app.core.dependencies import Fingerprints, describe_input, list_input_keys
from scanmend.app.core.edit import Edit, merge_edits
from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.fingerprint import Fingerprint
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import find_layer_type
from scanmend.inference.label_values import UNKNOWN_PART

MAX_UNDO_STEPS = 200
_MAX_HISTORY_PIXELS = 4_000_000
"""The total over all undo steps, unless the item itself is larger. The newest step is retained at any size."""


@dataclass(frozen=True)
class SavedLayer:
    """The stored version that a layer in memory derives from."""

    digest: str
    """The hash of the layer's content when it was read or saved."""
    checksum: str
    """The checksum of its label file, or empty if it has none."""
    converted_digest: str = ""
    """The hash of the layer's content after it was converted on reading, or empty if it was not converted."""


@dataclass(eq=False)
class Labels:
    """The layers of one item, with one undo history."""

    shape: tuple[int, ...]
    fingerprint: Fingerprint = field(default_factory=Fingerprint)
    """The item's content when it was read."""
    values: dict[str, np.ndarray] = field(default_factory=dict)
    metadata: dict[str, LayerMetadata] = field(default_factory=dict)
    undo_stack: list[Edit] = field(default_factory=list)
    redo_stack: list[Edit] = field(default_factory=list)
    orphaned_masks: dict[str, np.ndarray] = field(default_factory=dict)
    """The orphaned masks of images that were removed from an image set, by image hash."""
    fingerprints: Fingerprints = field(default_factory=dict)
    """The item's other inputs when it was read. An input that is unavailable has no entry, and outdates nothing."""
    withheld: Mapping[str, LayerMetadata] = field(default_factory=dict)
    """The outdated layers that `select_current` removed."""
    saved_layers: dict[str, SavedLayer] = field(default_factory=dict)
    """Saving writes only the layers that differ from these, and updates this dict, which snapshots share."""
    before_next_edit: list[Callable[[], object]] = field(default_factory=list)
    """Each is called once, before any of `values` next changes in place."""
    _open_step: list[Edit] = field(default_factory=list)

    @property
    def outdated_layers(self) -> list[str]:
        """The layers, withheld or not, of which an input has changed since they were created or last approved."""
        return [layer for layer in (*self.metadata, *self.withheld) if self.list_changed_inputs(layer)]

    @property
    def has_open_step(self) -> bool:
        """Whether an undo step has edits that `commit_step` has not closed."""
        return bool(self._open_step)

    @property
    def overwritten_values(self) -> set[int]:
        """The non-zero pixel values that the open undo step has overwritten."""
        counts = (count_values(edit.old_values[edit.old_values != 0]) for edit in self._open_step)
        return {value for edit_counts in counts for value in np.flatnonzero(edit_counts).tolist()}

    def list_changed_inputs(self, layer: str) -> list[str]:
        """Describe each input of `layer` that differs from its recorded fingerprint."""
        metadata = self.metadata.get(layer) or self.withheld[layer]
        changed_inputs = [] if metadata.source_hash in ("", self.fingerprint.hash) else ["the source"]
        for key, fingerprint in metadata.dependencies.items():
            if self.fingerprints.get(key, fingerprint) != fingerprint:
                changed_inputs.append(describe_input(key))
        return changed_inputs

    def select_current(self) -> Labels:
        """Return the labels without their outdated layers. The pixel arrays are shared, not copied."""
        outdated = self.outdated_layers
        if not outdated:
            return self
        return replace(
            self,
            values={layer: values for layer, values in self.values.items() if layer not in outdated},
            metadata={layer: metadata for layer, metadata in self.metadata.items() if layer not in outdated},
            undo_stack=[edit for edit in self.undo_stack if edit.layer not in outdated],
            redo_stack=[edit for edit in self.redo_stack if edit.layer not in outdated],
            withheld={layer: self.metadata.get(layer) or self.withheld[layer] for layer in outdated},
            _open_step=[],
        )

    def describe_outdated(self, layer: str, item_name: str) -> str:
        """Return a message that names the changed inputs of the outdated `layer`."""
        return (
            f"{item_name} has outdated {layer} labels: {' or '.join(self.list_changed_inputs(layer))} has changed "
            "since it was labelled. Check them and approve them again."
        )

    def require_current(self, layer: str, item_name: str) -> None:
        """Raise `ScanmendError` if `layer` is outdated."""
        if layer in self.outdated_layers:
            raise ScanmendError(self.describe_outdated(layer, item_name))

    def record_inputs(self, layer: str, metadata: LayerMetadata) -> LayerMetadata:
        """Return `metadata` with a fingerprint for each input of `layer`.

        A recorded fingerprint is renewed only if `metadata.source_hash` is empty, so an edit leaves a layer outdated.
        """
        recorded, present = metadata.dependencies, self.fingerprints
        fingerprints = {**present, **recorded} if metadata.source_hash else {**recorded, **present}
        # The inputs of an unregistered layer are not known, so it retains those that it has.
        keys = list_input_keys(layer, metadata.classes.values()) if find_layer_type(layer) else recorded
        dependencies = {key: fingerprints[key] for key in keys if key in fingerprints}
        return replace(metadata, source_hash=metadata.source_hash or self.fingerprint.hash, dependencies=dependencies)

    def get(self, layer: str) -> np.ndarray | None:
        """Return the values of `layer`, or None if the item has no such labels."""
        return self.values[layer] if layer in self.metadata else None

    def set_pixels(
        self,
        layer: str,
        indices: np.ndarray,
        values: np.ndarray | int,
        metadata: LayerMetadata | None,
        *,
        keep_approval: bool = False,
    ) -> Edit:
        """Set the pixels at the flat `indices` to `values`, in the undo step that `commit_step` closes.

        Editing an approved layer makes it a draft, unless `keep_approval` is set or `metadata` is a new approval,
        which has an empty `source_hash`.
        """
        if self._open_step and self._open_step[0].layer != layer:
            self.commit_step()
        old_values = gather_values(self._get_flat_values(layer, metadata), indices)
        new_values = np.full_like(old_values, np.asarray(values, old_values.dtype))
        if (differs := old_values != new_values).all():  # masking is slow for millions of indices
            changed_indices = indices.astype(np.uint32)
        else:
            changed_indices = indices[differs].astype(np.uint32, copy=False)
            old_values, new_values = old_values[differs], new_values[differs]
        old_metadata = self.metadata.get(layer)
        if old_metadata and metadata and metadata.source_hash and metadata.status == "approved" and not keep_approval:
            is_unchanged = not len(changed_indices) and old_metadata.has_same_instances(metadata)
            metadata = replace(metadata, status=old_metadata.status if is_unchanged else "draft")
        if metadata:
            metadata = _attribute_edit(old_metadata, metadata, bool(len(changed_indices)), is_batch=keep_approval)
        new_metadata = metadata and self.record_inputs(layer, metadata)
        edit = self._apply_edit(Edit(layer, changed_indices, old_values, new_values, old_metadata, new_metadata))
        self._open_step.append(edit)
        return edit

    def assign_layer(
        self, layer: str, values: np.ndarray, metadata: LayerMetadata | None, *, keep_approval: bool = False
    ) -> Edit:
        """Replace all pixels of `layer`, as `set_pixels` does."""
        if layer in self.metadata and metadata and metadata.resolution != self.metadata[layer].resolution:
            self.clear_layer(layer)  # a step's indices refer to one grid, so a change of resolution takes two steps
            self.commit_step()
        if values.size != (old_values := self._get_flat_values(layer, metadata)).size:
            raise ValueError(f"labels of shape {values.shape} do not fit an item of shape {self.shape}")
        indices = find_differences(values.ravel(), old_values)
        return self.set_pixels(
            layer, indices, gather_values(values.ravel(), indices), metadata, keep_approval=keep_approval
        )

    def clear_layer(self, layer: str) -> Edit:
        """Remove `layer`."""
        values = self._get_flat_values(layer)
        return self.set_pixels(
            layer, find_differences(values, np.broadcast_to(values.dtype.type(0), values.shape)), 0, None
        )

    def commit_step(self) -> bool:
        """Close the undo step, and return whether it changed anything."""
        step, self._open_step = self._open_step, []
        if not step:
            return False
        edit = merge_edits(step, self._get_flat_values(step[0].layer))
        if edit.old_metadata == edit.new_metadata and np.array_equal(edit.old_values, edit.new_values):
            return False
        self.undo_stack = [*self.undo_stack[1 - MAX_UNDO_STEPS :], edit]
        max_pixel_count = max(_MAX_HISTORY_PIXELS, prod(self.shape))
        while len(self.undo_stack) > 1 and sum(len(entry.indices) for entry in self.undo_stack) > max_pixel_count:
            del self.undo_stack[0]
        self.redo_stack = []
        return True

    def undo(self) -> Edit | None:
        """Revert the newest undo step, and return the applied edit. Return None if there is no step."""
        self.commit_step()
        if not self.undo_stack:
            return None
        self.redo_stack.append(self.undo_stack.pop())
        return self._apply_edit(self.redo_stack[-1].invert())

    def redo(self) -> Edit | None:
        """Reapply the step that was last undone, and return its edit. Return None if there is no step."""
        self.commit_step()
        if not self.redo_stack:
            return None
        self.undo_stack.append(self.redo_stack.pop())
        return self._apply_edit(self.undo_stack[-1])

    def create_snapshot(self, *, share_values: bool = False) -> Labels:
        """Return a copy that later edits do not affect, or only in its pixel arrays if `share_values` is set."""
        return replace(
            self,
            values={
                layer: self.values[layer] if share_values else self.values[layer].copy() for layer in self.metadata
            },
            metadata={**self.metadata},
            undo_stack=[*self.undo_stack],
            redo_stack=[*self.redo_stack],
            orphaned_masks={**self.orphaned_masks},
            before_next_edit=[],
            _open_step=[],
        )

    def _get_flat_values(self, layer: str, metadata: LayerMetadata | None = None) -> np.ndarray:
        shape = (metadata.resolution,) * 3 if metadata and metadata.resolution else self.shape
        if layer not in self.values or (metadata and self.values[layer].shape != shape):
            layer_type = find_layer_type(layer)
            self.values[layer] = np.zeros(shape, layer_type.dtype if layer_type else np.uint16)
        return self.values[layer].reshape(-1)

    def _apply_edit(self, edit: Edit) -> Edit:
        while self.before_next_edit:
            self.before_next_edit.pop()()
        scatter_values(self._get_flat_values(edit.layer, edit.new_metadata), edit.indices, edit.new_values)
        if edit.new_metadata is None:
            self.metadata.pop(edit.layer, None)
        else:
            self.metadata[edit.layer] = edit.new_metadata
        return edit


def _attribute_edit(
    old: LayerMetadata | None, new: LayerMetadata, has_changed_pixels: bool, *, is_batch: bool
) -> LayerMetadata:
    """Return `new` with its authors. A batch edit that only renames classes, or copies a layer, retains the author."""
    if old is not None and old == new and not has_changed_pixels:
        return old
    if is_batch and new.author and (old is None or new.modified_at != old.modified_at):
        return new
    is_redrawn = has_changed_pixels or not (is_batch or (old and old.has_same_instances(new)))
    return new.record_authors(old, is_redrawn=is_redrawn)


def get_ground_truth(labels: Labels, layer: str) -> np.ndarray:
    """Return the pixels of `layer` as ground truth: the interior of a box without a mask is unknown."""
    values = labels.values[layer]
    if labels.metadata[layer].boxes:
        values = values.copy()
        for x, y, width, height in labels.metadata[layer].boxes.values():
            interior = values[y : y + height, x : x + width]
            interior[interior == 0] = UNKNOWN_PART
    return values
