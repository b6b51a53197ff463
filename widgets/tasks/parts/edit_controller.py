"""The edit controller of the parts layer."""

import numpy as np

from scanmend.app.core.parts import DEFAULT_CLASS, is_part
from scanmend.app.tasks.parts.editor import PartEditor
from scanmend.inference.label_values import UNKNOWN_PART
from scanmend.widgets.session.documents import PointDocument
from scanmend.widgets.session.editing import EditController, EditSession
from scanmend.widgets.tools.options import MARK_UNKNOWN
from scanmend.widgets.tools.tool import Option

PART_CLASS = Option("part_class", "Class", DEFAULT_CLASS)
"""The class of new parts."""
PROTECT_PARTS = Option("protect", "Protect other parts", False)


class PartEditController(EditController):
    """Paints into the most recently selected part, or into a new part if nothing is selected."""

    def __init__(self, editing: EditSession) -> None:
        super().__init__(editing)
        self._last_clicked_id = 0

    def create_editor(self, document: PointDocument) -> PartEditor:
        return self.editing.create_editor(PartEditor, scan=document.sample)

    def paint_pixels(self, editor: PartEditor, indices: np.ndarray, *, erase: bool, commit: bool) -> None:
        editing = self.editing
        protect = PROTECT_PARTS.get_value(editing)
        pixels = editor.include_fragments(indices) if commit else indices
        if erase:
            editor.erase_pixels(pixels, editing.selection[-1] if protect and editing.selection else None)
        elif MARK_UNKNOWN.get_value(editing):
            editor.paint_pixels(pixels, UNKNOWN_PART, protect=protect)
        else:
            if not editing.selection:
                editing.set_selection([editor.find_unused_id()])
            editor.paint_pixels(pixels, editing.selection[-1], PART_CLASS.get_value(editing), protect=protect)

    def apply_mask(self, editor: PartEditor, mask: np.ndarray, *, is_correction: bool) -> None:
        """Replace the mask of the part that `mask` overlaps by at least half of both areas, or else create a part."""
        pixels = np.flatnonzero(mask)
        existing_ids = editor.values.ravel()[pixels]
        overlap_counts = np.bincount(existing_ids[is_part(existing_ids)], minlength=1)
        part_id = self._last_clicked_id if is_correction else int(overlap_counts.argmax())
        if not is_correction and (
            not part_id or 2 * overlap_counts[part_id] < max(len(pixels), len(editor.find_pixels([part_id])))
        ):
            part_id = editor.find_unused_id()
        previous_pixels = editor.find_pixels([part_id])
        editor.erase_pixels(previous_pixels[~mask.ravel()[previous_pixels]])
        editor.paint_pixels(editor.include_fragments(pixels), part_id, PART_CLASS.get_value(self.editing))
        self._last_clicked_id = part_id
        self.editing.set_selection([part_id])

    def trim_grown_region(self, region: np.ndarray, seed: int, *, is_connected: bool) -> np.ndarray:
        editor = self.editing.get_editor(PartEditor)
        return editor.exclude_other_parts(region, seed, connected=is_connected)

    def finalise_edit(self, editor: PartEditor) -> None:
        editor.remove_empty_parts()

    def set_class(self, name: str) -> None:
        """Set the class of the selected parts, and of parts created later, to `name`."""
        editing = self.editing
        editing.apply_selection_edit(
            PartEditor, lambda editor, part_ids: editor.set_class(part_ids, name), retained_count=len(editing.selection)
        )
        editing.set_option(PART_CLASS.name, name)
