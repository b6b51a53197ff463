"""The voxels task in the window."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from scanmend.app.core.counts import format_count
from scanmend.app.core.layer_types import VOXELS
from scanmend.app.core.prediction import Prediction
from scanmend.app.editing.layer_editor import LayerEditor
from scanmend.app.tasks.voxels.editor import VoxelEditor
from scanmend.widgets.panels.inspector import Section
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugin_api.task_ui import TaskUI
from scanmend.widgets.session.commands import Command, Menus
from scanmend.widgets.tasks.voxels.edit_controller import MASK_LAYER, VoxelEditController
from scanmend.widgets.tasks.voxels.panel import ImageSetPanel
from scanmend.widgets.tasks.voxels.presenter import ImageSetPresenter
from scanmend.widgets.tasks.voxels.settings import GRID_RESOLUTION, SLICE_AXIS, SLICE_POSITION, SMOOTH_SURFACE
from scanmend.widgets.tasks.voxels.tools import TOOLS
from scanmend.widgets.tools.tool import Tool


class VoxelsUI(TaskUI):
    """The mask and voxel tools, the slice commands and the image set panel."""

    name = VOXELS.name
    supports_click_tool = True
    display_settings = SMOOTH_SURFACE, SLICE_AXIS, SLICE_POSITION, GRID_RESOLUTION
    presenter: ImageSetPresenter

    def __init__(self, context: AppContext) -> None:
        presenter = ImageSetPresenter(context.workspace, context.predictor, context.display)
        self._controller = VoxelEditController(context, presenter.photo_viewer)
        super().__init__(context, presenter, self._controller)
        context.workspace.item_changed.connect(self._apply_resolution)

    def create_tools(self) -> Iterable[Tool]:
        return TOOLS

    def create_menus(self) -> Menus:
        context = self.context
        is_active = self.is_active
        reset_masks = partial(context.editing.apply_edit, LayerEditor, LayerEditor.clear_layer)
        return {
            "Edit": [
                Command(
                    "mirror", "Mirror the slice's half", "flip-horizontal", "Shift+M", self._mirror_voxels, is_active
                ),
                Command("reset_masks", "Reset the masks", "", "", reset_masks, partial(context.has_labels, MASK_LAYER)),
            ],
            "Scan": [
                Command("colour_mesh", "Build a coloured mesh…", "cube-scan", "", self._open_mesh_dialog, is_active),
                Command("recover_cameras", "Recover the cameras", "", "", self._predict_again, self._has_failed),
            ],
            "View": [
                replace(
                    context.create_layout_command("slices", "Slice and voxels", "layers-triple-outline", "F4"),
                    is_enabled=is_active,
                ),
                Command(
                    "open_photo",
                    "One photo",
                    "image-edit-outline",
                    "F5",
                    self._toggle_open_photo,
                    is_active,
                    lambda: self.presenter.photo_viewer.index is not None,
                    hint="Opens the photo under the pointer at full size, for editing its mask.",
                ),
                Command(
                    "slice_up",
                    "Next slice, or previous photo",
                    "",
                    "PgUp; .",
                    partial(self._step_slice, 1),
                    is_active,
                    is_auto_repeating=True,
                ),
                Command(
                    "slice_down",
                    "Previous slice, or next photo",
                    "",
                    "PgDown; ,",
                    partial(self._step_slice, -1),
                    is_active,
                    is_auto_repeating=True,
                ),
            ],
        }

    def create_sections(self) -> Iterable[Section]:
        context = self.context
        self.panel = ImageSetPanel(
            context.workspace, context.predictor, context.display, self.presenter, context.actions
        )
        return [Section(self.panel, is_above_model=True)]

    def describe_prediction(self, prediction: Prediction) -> str:
        return format_count(int(np.count_nonzero(prediction.values)), "voxel")

    def _open_mesh_dialog(self) -> None:
        from scanmend.widgets.tasks.voxels.mesh_dialog import MeshDialog

        MeshDialog(self.context).open()

    def _has_failed(self) -> bool:
        return self.is_active() and bool(self.context.predictor.error_message)

    def _predict_again(self) -> None:
        if image_set := self.context.workspace.image_set:
            self.context.workspace.set_image_set(replace(image_set))

    def _toggle_open_photo(self) -> None:
        """Open the hovered photo, else the first dropped one, else the first; or close the open one."""
        pointer, presenter = self.context.pointer, self.presenter
        if presenter.photo_viewer.index is not None:
            presenter.photo_viewer.open_photo(None)
            return
        pixel = pointer.pixel if pointer.image is presenter.mosaic_view.canvas.image else None
        index = None if pixel is None else self._controller.find_photo_index(pixel)
        presenter.photo_viewer.open_photo(min(presenter.dropped_indices, default=0) if index is None else index)

    def _apply_resolution(self) -> None:
        """Apply the resolution that the user selected to the current image set."""
        image_set = self.context.workspace.image_set
        resolution = self.context.display.style.get_setting(GRID_RESOLUTION)
        if image_set and resolution and image_set.resolution != resolution:
            self.context.workspace.set_image_set(replace(image_set, resolution=resolution))

    def _mirror_voxels(self) -> None:
        axis = self.context.display.style.get_setting(SLICE_AXIS)
        self.context.editing.apply_task_edit(
            VoxelEditor, lambda editor: editor.mirror_half(axis, self.presenter.grid_canvases[0].slice_index)
        )

    def _step_slice(self, offset: int) -> None:
        canvas = self.presenter.grid_canvases[0]
        if self.presenter.photo_viewer.box and self.context.display.style.view_layout != "slices":
            self.presenter.photo_viewer.step_photo(-offset)
        elif canvas.grid is not None:
            resolution = len(canvas.grid)
            self.context.display.update_style(
                level=(min(max(canvas.slice_index + offset, 0), resolution - 1) + 0.5) / resolution
            )
