"""One change to a layer, and the merging of a gesture's changes into one undo step."""

from dataclasses import dataclass

import numpy as np

from scanmend.app.core.chunked import find_differences, gather_values, scatter_values
from scanmend.app.core.layer_metadata import LayerMetadata

_MAX_SORTED_FRACTION = 0.02
"""For a step that changes more of a layer, a pass over the layer is faster than sorting the indices."""


@dataclass(frozen=True, eq=False)
class Edit:
    """Flat pixel indices with their old and new values. Metadata of None means that the layer is absent."""

    layer: str
    indices: np.ndarray
    old_values: np.ndarray
    new_values: np.ndarray
    old_metadata: LayerMetadata | None
    new_metadata: LayerMetadata | None

    def invert(self) -> Edit:
        """Return the edit that reverts this one."""
        return Edit(self.layer, self.indices, self.new_values, self.old_values, self.new_metadata, self.old_metadata)


def merge_edits(step: list[Edit], values: np.ndarray) -> Edit:
    """Return one edit with the effect of the edits in `step`, after which their layer has the flat `values`."""
    first, last = step[0], step[-1]
    if len(step) == 1:
        return first
    later_count = sum(len(edit.indices) for edit in step[1:])
    if later_count < _MAX_SORTED_FRACTION * len(first.indices) and (first.indices[1:] > first.indices[:-1]).all():
        return _append_edit(first, merge_edits(step[1:], values))
    if all(np.array_equal(gather_values(values, edit.indices), edit.new_values) for edit in step[:-1]):
        # No edit has changed the result of another, so their indices are disjoint.
        return Edit(
            first.layer,
            np.concatenate([edit.indices for edit in step]),
            np.concatenate([edit.old_values for edit in step]),
            np.concatenate([edit.new_values for edit in step]),
            first.old_metadata,
            last.new_metadata,
        )
    if len(first.indices) + later_count > _MAX_SORTED_FRACTION * len(values):
        initial_values = values.copy()
        for edit in reversed(step):
            scatter_values(initial_values, edit.indices, edit.old_values)
        indices = find_differences(initial_values, values)
        old_values = gather_values(initial_values, indices)
    else:
        indices, first_positions = np.unique(np.concatenate([edit.indices for edit in step]), return_index=True)
        old_values = np.concatenate([edit.old_values for edit in step])[first_positions]
    return Edit(
        first.layer,
        indices.astype(np.uint32, copy=False),
        old_values,
        gather_values(values, indices),
        first.old_metadata,
        last.new_metadata,
    )


def _append_edit(first: Edit, second: Edit) -> Edit:
    """Return one edit with the effect of `first`, whose indices are ascending, and then of the smaller `second`."""
    positions = np.searchsorted(first.indices, second.indices).clip(max=len(first.indices) - 1)
    is_new = first.indices[positions] != second.indices
    new_values = np.concatenate([first.new_values, second.new_values[is_new]])
    new_values[positions[~is_new]] = second.new_values[~is_new]
    return Edit(
        first.layer,
        np.concatenate([first.indices, second.indices[is_new]]),
        np.concatenate([first.old_values, second.old_values[is_new]]),
        new_values,
        first.old_metadata,
        second.new_metadata,
    )
