"""Propagate a mask from one image of an image set to the others."""

from functools import partial

import numpy as np

from scanmend.app.core.voxel_grid import OCCUPIED
from scanmend.app.editing.mask_editor import MaskEditor
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugins.click.masks import get_mosaic_segmenter
from scanmend.widgets.session.documents import ImageSetDocument


def start_propagation(context: AppContext, document: ImageSetDocument, mask: np.ndarray) -> None:
    """Start a job that propagates the mosaic `mask` of one image of `document`, and applies it as one undo step."""
    workspace = context.workspace
    image_set, initial_edits = document.image_set, list(document.labels.undo_stack)
    image_index = next(index for index in range(len(image_set.photos)) if image_set.get_tile(mask, index).any())

    def on_result(mosaic_mask: np.ndarray) -> None:
        def paint_masks(editor: MaskEditor) -> None:
            editor.paint_pixels(np.flatnonzero(mosaic_mask == 0), 0)
            editor.paint_pixels(np.flatnonzero(mosaic_mask), OCCUPIED)

        if document is workspace.document and document.labels.undo_stack == initial_edits:
            context.editing.apply_edit(MaskEditor, paint_masks)
        else:
            workspace.show_message("The masks were edited during propagation, so its result was discarded.")

    propagate = partial(
        get_mosaic_segmenter(document).propagate_mask, image_index, image_set.get_tile(mask, image_index)
    )
    workspace.jobs.start_job("Propagating the mask", propagate, on_result)
