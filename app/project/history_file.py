"""The undo history of an item. It is local to one copy of a project, so that it never causes a merge conflict."""

import io
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from scanmend.app.core.edit import Edit
from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.core.format_version import check_version
from scanmend.app.core.labels import Labels
from scanmend.app.project.label_file import (
    DATASET_OPTIONS,
    VERSION,
    LabelFile,
    create_hdf5_file,
    open_hdf5_content,
    read_json_dataset,
    write_json_dataset,
)
from scanmend.app.project.label_header import decode_metadata, encode_metadata
from scanmend.app.project.migrations import migrate_metadata
from scanmend.app.project.revisions import DELETED_DIGEST
from scanmend.app.utils.atomic_write import write_bytes

if TYPE_CHECKING:
    import h5py

type Stacks = tuple[list[Edit], list[Edit]]
"""The undo stack and the redo stack."""


def write_history(path: Path, labels: Labels, digests: Mapping[str, str]) -> None:
    """Write the undo history of `labels`, whose layers have the content `digests`."""
    edits = [*labels.undo_stack, *labels.redo_stack]
    steps = [
        [
            edit.layer,
            len(edit.indices),
            *(entry and encode_metadata(entry) for entry in (edit.old_metadata, edit.new_metadata)),
        ]
        for edit in edits
    ]
    buffer = io.BytesIO()
    with create_hdf5_file(buffer) as file:
        file.attrs["version"] = VERSION
        description = {"done": len(labels.undo_stack), "steps": steps, "shape": labels.shape, "digests": dict(digests)}
        write_json_dataset(file, "history/steps", description)
        if any(len(edit.indices) for edit in edits):
            gaps = np.concatenate([edit.indices for edit in edits], dtype=np.int32)
            gaps[1:] -= gaps[:-1]
            for name, values in (
                ("gaps", gaps),
                ("old", np.concatenate([edit.old_values for edit in edits])),
                ("new", np.concatenate([edit.new_values for edit in edits])),
            ):
                file.create_dataset(f"history/{name}", data=values, **DATASET_OPTIONS)
    write_bytes(path, buffer.getbuffer(), sync=False)


def restore_history(path: Path, labels: Labels) -> None:
    """Give `labels` the steps in `path` of each layer that has not changed since. A damaged history is ignored."""
    with suppress(ScanmendError), wrap_read_errors(path), open_hdf5_content(path.read_bytes()) as file:
        check_version(path, int(file.attrs["version"]), VERSION)
        description = read_json_dataset(file, "history/steps")
        digests = {layer: saved.digest for layer, saved in labels.saved_layers.items()}

        def is_applicable(edit: Edit) -> bool:
            return bool(
                description["digests"].get(edit.layer, DELETED_DIGEST) == digests.get(edit.layer, DELETED_DIGEST)
            )

        stacks = _read_stacks(file, description, lambda stored: stored)
        labels.undo_stack, labels.redo_stack = (list(filter(is_applicable, stack)) for stack in stacks)
        if labels.undo_stack or labels.redo_stack:
            labels.shape = labels.shape or tuple(description["shape"])


def read_legacy_history(label_file: LabelFile) -> Stacks:
    """Return the history that a `label_file` of format 1 to 3 contains."""
    with label_file.open_datasets() as file:
        version, source_hash = int(file.attrs["version"]), label_file.header.fingerprint.hash
        description = read_json_dataset(file, "history/steps")
        return _read_stacks(file, description, lambda stored: migrate_metadata(stored, version, source_hash))


def _read_stacks(
    file: h5py.File, description: dict[str, Any], migrate: Callable[[dict[str, Any]], dict[str, Any]]
) -> Stacks:
    gaps, old, new = (file.get(f"history/{name}", np.zeros(0, np.int32))[()] for name in ("gaps", "old", "new"))
    indices = np.cumsum(gaps, dtype=np.int32).view(np.uint32)
    edits, start = [], 0
    for layer, pixel_count, *stored_metadata in description["steps"]:
        span = slice(start, start := start + pixel_count)
        old_metadata, new_metadata = (entry and decode_metadata(migrate(entry)) for entry in stored_metadata)
        edits.append(Edit(layer, indices[span], old[span], new[span], old_metadata, new_metadata))
    return edits[: description["done"]], edits[description["done"] :]
