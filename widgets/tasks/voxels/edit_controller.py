"""The edit controller of image sets."""

from dataclasses import replace

import numpy as np

from scanmend.app.core.edit import Edit
from scanmend.app.core.layer_metadata import ReviewStatus
from scanmend.app.core.layer_types import FOREGROUND
from scanmend.app.core.voxel_grid import OCCUPIED
from scanmend.app.editing import selection
from scanmend.app.editing.mask_editor import MaskEditor
from scanmend.app.tasks.voxels.editor import VoxelEditor
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.session.documents import Document, ImageSetDocument
from scanmend.widgets.session.editing import EditController
from scanmend.widgets.tasks.voxels.photo_viewer import PhotoViewer
from scanmend.widgets.tasks.voxels.settings import MIRROR, SLICE_AXIS

MASK_LAYER = FOREGROUND.name
"""The name of the layer that stores the images' foreground masks."""


class VoxelEditController(EditController):
    """Edits the foreground masks with `paint_pixels`, and the voxels with `paint_voxels`."""

    other_layers = (MASK_LAYER,)

    def __init__(self, context: AppContext, photo_viewer: PhotoViewer) -> None:
        super().__init__(context.editing)
        self._workspace = context.workspace
        self._display = context.display
        self._photo_viewer = photo_viewer

    def create_editor(self, document: ImageSetDocument) -> MaskEditor:
        editor = self.editing.create_editor(MaskEditor, editable_mask=document.mosaic.valid)
        return replace(editor, layer=MASK_LAYER, prediction=document.masks, model_id="")

    def create_task_editor(self, document: ImageSetDocument) -> VoxelEditor:
        return self.editing.create_editor(VoxelEditor)

    def paint_pixels(self, editor: MaskEditor, indices: np.ndarray, *, erase: bool, commit: bool) -> None:
        if box := self._photo_viewer.box:
            x, y, width, height = box
            rows, columns = np.divmod(indices, editor.values.shape[1])
            indices = indices[(columns >= x) & (columns < x + width) & (rows >= y) & (rows < y + height)]
        editor.paint_pixels(indices, 0 if erase else OCCUPIED)

    def apply_mask(self, editor: MaskEditor, mask: np.ndarray, *, is_correction: bool) -> None:
        """Replace the foreground mask of each image that `mask` overlaps."""
        image_set = self._workspace.image_set
        assert image_set
        for index, box in enumerate(image_set.tiles.values()):
            if image_set.get_tile(mask, index).any():
                tile_pixels = selection.select_rectangle(mask.shape, box)
                editor.paint_pixels(tile_pixels[~mask.ravel()[tile_pixels]], 0)
                editor.paint_pixels(np.flatnonzero(mask), OCCUPIED)

    def paint_voxels(self, voxel_indices: np.ndarray, *, erase: bool, commit: bool = True) -> None:
        """Fill the voxels at the flat `voxel_indices`, or empty them if `erase`."""
        mirror_axis = self._display.style.get_setting(SLICE_AXIS) if MIRROR.get_value(self.editing) else None
        self.editing.apply_task_edit(
            VoxelEditor,
            lambda editor: editor.paint_voxels(voxel_indices, erase=erase, mirror_axis=mirror_axis),
            commit=commit,
        )

    def toggle_image(self, pixel: int) -> None:
        """Include or exclude the image at the mosaic's flat index `pixel`.

        The last included image cannot be excluded.
        """
        image_set, index = self._workspace.image_set, self.find_photo_index(pixel)
        if image_set and index is not None and (used_indices := {*image_set.active_indices} ^ {index}):
            self._workspace.set_image_set(replace(image_set, active_indices=tuple(sorted(used_indices))))

    def toggle_open_photo(self, pixel: int) -> None:
        """Open the photo at the mosaic's flat index `pixel`, or close it if it is open."""
        index = self.find_photo_index(pixel)
        self._photo_viewer.open_photo(None if index == self._photo_viewer.index else index)

    def find_photo_index(self, pixel: int) -> int | None:
        """Return the index of the photo at the mosaic's flat index `pixel`, or None in a gap."""
        if image_set := self._workspace.image_set:
            row, column = divmod(pixel, image_set.shape[1])
            for index, (x, y, width, height) in enumerate(image_set.tiles.values()):
                if x <= column < x + width and y <= row < y + height:
                    return index
        return None

    def on_committed(self, edit: Edit) -> None:
        """Reconstruct the image set again if `edit` changed its masks."""
        document = self._workspace.document
        if edit.layer == MASK_LAYER and isinstance(document, ImageSetDocument):
            images = document.image_set.apply_label_masks(document.labels)
            self._workspace.set_image_set(
                replace(
                    document.image_set,
                    corrected_masks=images.corrected_masks,
                    has_outdated_masks=images.has_outdated_masks,
                )
            )

    def set_review_status(self, document: Document, status: ReviewStatus) -> None:
        """Set `status` on the voxels. Approving also approves outdated masks."""
        if status == "approved" and MASK_LAYER in document.labels.outdated_layers:
            self.editing.apply_edit(MaskEditor, lambda mask_editor: mask_editor.set_review_status(status))
        super().set_review_status(document, status)
