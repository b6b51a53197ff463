"""The active tool, the selection, and the single path through which the window edits labels."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from importlib import import_module
from typing import Any, Concatenate

import numpy as np
from PySide6.QtCore import QObject, Qt, Signal

from scanmend.app.core.edit import Edit
from scanmend.app.core.labels import Labels
from scanmend.app.core.layer_metadata import ReviewStatus
from scanmend.app.core.prediction import Prediction
from scanmend.app.editing.layer_editor import LayerEditor
from scanmend.widgets.session.display import Display
from scanmend.widgets.session.documents import CloudDocument, Document
from scanmend.widgets.session.predictor import Predictor
from scanmend.widgets.session.workspace import Workspace

SELECT_TOOL_NAME = "select"
"""The name of the tool that every task has, and that never edits."""


class EditController:
    """Defines how one task's labels are edited. The base class can accept, approve and clear a layer."""

    other_layers: tuple[str, ...] = ()
    """The layers that are displayed together with the task's layer."""

    def __init__(self, editing: EditSession) -> None:
        self.editing = editing

    def create_editor(self, document: Any, /) -> LayerEditor:
        """Create the editor of `document` that the tools use."""
        return self.editing.create_editor(LayerEditor)

    def create_task_editor(self, document: Any, /) -> LayerEditor:
        """Create the editor of the layer that is predicted and approved. By default it is the tools' editor."""
        return self.create_editor(document)

    def paint_pixels(self, editor: Any, indices: np.ndarray, /, *, erase: bool, commit: bool) -> None:
        """Paint or erase the flat pixel `indices`. Unless `commit` is true, more of the same stroke follows."""
        raise NotImplementedError

    def apply_mask(self, editor: Any, mask: np.ndarray, /, *, is_correction: bool) -> None:
        """Apply the click tool's H x W `mask`. If `is_correction`, it replaces the previous one."""
        raise NotImplementedError

    def trim_grown_region(self, region: np.ndarray, seed: int, *, is_connected: bool) -> np.ndarray:
        """Return the flat indices to retain of a `region` that grew from the flat index `seed`."""
        return region

    def finalise_edit(self, editor: Any, /) -> None:
        """Add final changes to the undo step before it is committed."""

    def on_committed(self, edit: Edit) -> None:
        """React to `edit` after it was committed, undone or redone."""

    def set_review_status(self, document: Document, status: ReviewStatus) -> None:
        """Set the review `status` of the task's layer in `document`."""
        self.editing.apply_task_edit(LayerEditor, lambda editor: editor.set_review_status(status))


class EditSession(QObject):
    """Holds the tool, its options and the selection, and applies edits to the current document."""

    edit_applied = Signal(object)
    """Emitted with each `Edit` as soon as it is applied."""
    edit_committed = Signal()
    """Emitted when an undo step is committed, undone or redone."""
    selection_changed = Signal()
    """Emitted when the tool, a tool option or the selection changes."""
    _region_computed = Signal()

    def __init__(self, workspace: Workspace, predictor: Predictor, display: Display) -> None:
        super().__init__(workspace)
        self.tool = SELECT_TOOL_NAME
        self.options: dict[str, Any] = {}
        """The value of each tool's `Option`, by its name."""
        self.selection: list[int] = []
        """The selected instance ids, in the order in which they were selected."""
        self.controllers_by_task: dict[str, EditController] = {}
        self._workspace = workspace
        self._predictor = predictor
        self._display = display
        self._has_uncommitted_edits = False
        self._task = predictor.task
        self._region_executor = ThreadPoolExecutor(1, "region")
        self._pending_region: tuple[Future[np.ndarray], bool] | None = None
        """The future of `paint_region_async`, and whether its region is to be erased."""
        self._region_computed.connect(self._paint_region_if_ready, Qt.ConnectionType.QueuedConnection)
        workspace.document_closing.connect(self.commit_edit)
        workspace.item_changed.connect(lambda: self.set_selection([]))
        predictor.changed.connect(self._clear_selection_on_task_change)
        predictor.changed.connect(self._preload_lock_library)

    @property
    def task(self) -> str:
        """The name of the current task."""
        return self._predictor.task

    @property
    def has_cloud(self) -> bool:
        """Whether the current document is a point cloud without a grid."""
        return isinstance(self._workspace.document, CloudDocument)

    @property
    def is_idle(self) -> bool:
        """Whether no region is being computed."""
        return self._pending_region is None

    @property
    def controller(self) -> EditController:
        """The current task's edit controller."""
        return self.controllers_by_task[self.task]

    @property
    def editor(self) -> LayerEditor:
        """The editor of the current item, which must be loaded. It is for reading; changes go through `apply_edit`."""
        assert self._workspace.document
        return self.controller.create_editor(self._workspace.document)

    def get_editor[EditorType: LayerEditor](self, editor_type: type[EditorType]) -> EditorType:
        """Return `editor`, which the caller knows to be an `editor_type`."""
        editor = self.editor
        assert isinstance(editor, editor_type)
        return editor

    def create_editor[EditorType: LayerEditor, **Fields](
        self,
        editor_type: Callable[
            Concatenate[Labels, str, Prediction | None, str, Callable[[Edit], None], Fields], EditorType
        ],
        *args: Fields.args,
        **kwargs: Fields.kwargs,
    ) -> EditorType:
        """Create an `editor_type` for the current item and task, whose edits are drawn and saved.

        `args` and `kwargs` are the fields that `editor_type` adds to `LayerEditor`.
        """
        assert self._workspace.document
        labels, prediction = self._workspace.document.labels, self._predictor.get_current_prediction()
        return editor_type(
            labels, self.task, prediction, self._predictor.model_id, self._on_edit_applied, *args, **kwargs
        )

    def set_tool(self, tool: str) -> None:
        """Commit any open edit, and activate the tool named `tool`."""
        self.commit_edit()
        self.tool = tool
        self.selection_changed.emit()

    def set_option(self, name: str, value: object) -> None:
        """Set the tool option `name` to `value`."""
        self._apply_pending_region()
        self.options[name] = value
        self.selection_changed.emit()

    def set_selection(self, ids: Iterable[int]) -> None:
        """Replace the selection with the instance `ids`."""
        self._apply_pending_region()
        self.selection = list(ids)
        self.selection_changed.emit()

    def check_labels_visible(self) -> bool:
        """Return whether the labels are visible. Warn if a second model's prediction replaces them."""
        if self._display.is_comparing_models:
            self._workspace.show_warning("Two models are being compared. Compare against the labels to edit them.")
        return not self._display.is_comparing_models

    def apply_edit[EditorType: LayerEditor](
        self, editor_type: type[EditorType], action: Callable[[EditorType], object], *, commit: bool = True
    ) -> None:
        """Call `action` with the current `editor_type`, if editing is allowed.

        Unless `commit` is true, the undo step stays open.
        """
        self._apply_pending_region()
        if self._check_editable():
            action(self.get_editor(editor_type))
            if commit:
                self.commit_edit()

    def apply_task_edit[EditorType: LayerEditor](
        self, editor_type: type[EditorType], action: Callable[[EditorType], object], *, commit: bool = True
    ) -> None:
        """Call `apply_edit` with the editor from `EditController.create_task_editor`."""

        def call_action(_tool_editor: LayerEditor) -> None:
            editor = self.controller.create_task_editor(self._workspace.document)
            assert isinstance(editor, editor_type)
            action(editor)

        self.apply_edit(LayerEditor, call_action, commit=commit)

    def apply_selection_edit[EditorType: LayerEditor](
        self,
        editor_type: type[EditorType],
        action: Callable[[EditorType, list[int]], object],
        *,
        retained_count: int = 0,
    ) -> None:
        """Call `action` with the editor and the selected ids, and leave the lowest `retained_count` ids selected."""
        self._apply_pending_region()
        if self.selection:
            self.apply_edit(editor_type, lambda editor: action(editor, self.selection))
            self.set_selection(sorted(self.selection)[:retained_count])

    def paint_pixels(self, indices: np.ndarray, *, erase: bool, commit: bool = True) -> None:
        """Paint or erase the flat pixel `indices` through the current task's controller."""
        self.apply_edit(
            LayerEditor,
            lambda editor: self.controller.paint_pixels(editor, indices, erase=erase, commit=commit),
            commit=commit,
        )

    def paint_region_async(self, compute_region: Callable[[], np.ndarray], *, erase: bool) -> None:
        """Paint or erase the flat indices that `compute_region` returns on a worker thread.

        The user's next action blocks until it returns, so that edits keep their order and none is lost.
        """
        self.commit_edit()
        self._pending_region = self._region_executor.submit(compute_region), erase
        self._pending_region[0].add_done_callback(lambda _: self._region_computed.emit())

    def commit_edit(self) -> None:
        """Commit the open undo step, and save it."""
        self._apply_pending_region()
        if self._has_uncommitted_edits and self._workspace.document:
            editor = self.editor
            self.controller.finalise_edit(editor)
            self._has_uncommitted_edits = False
            if editor.labels.commit_step():
                self._workspace.save_labels()
                self.controller.on_committed(editor.labels.undo_stack[-1])
            self.edit_committed.emit()

    def undo_edit(self, *, redo: bool = False) -> None:
        """Undo the last step, or redo the last undone step if `redo` is true."""
        self.commit_edit()
        document = self._workspace.document
        if document and (document.labels.redo_stack if redo else document.labels.undo_stack) and self._check_editable():
            edit = document.labels.redo() if redo else document.labels.undo()
            if edit is None:
                return  # one of the views that the step changed is locked
            self._workspace.save_labels()
            if edit.layer not in (self.task, *self.controller.other_layers) and edit.layer in self.controllers_by_task:
                self._predictor.set_task(edit.layer)  # so that the change is visible
            self.edit_applied.emit(edit)
            self.controller.on_committed(edit)
            self.edit_committed.emit()

    def set_review_status(self, status: ReviewStatus) -> None:
        """Set the current item's review `status`, and advance to the next item."""
        self._apply_pending_region()
        workspace = self._workspace
        document = workspace.document
        if document is None:
            return
        if self.task not in document.labels.metadata and self._predictor.get_current_prediction() is None:
            reason = "its prediction is still running" if self._predictor.is_pending else "no prediction"
            workspace.show_warning(
                f"There is nothing to approve or skip yet: {document.item.name} has no labels, and {reason}."
            )
        elif self._check_editable():
            self.controller.set_review_status(document, status)
            if document.item in workspace.ordered_items and not document.is_combined:
                if document.item == workspace.ordered_items[-1]:
                    workspace.show_message(f"{document.item.name} is {status}, and is the last item in the list.")
                workspace.step_item(1)

    def _paint_region_if_ready(self) -> None:
        if self._pending_region and self._pending_region[0].done():
            self._apply_pending_region()

    def _apply_pending_region(self) -> None:
        pending_region, self._pending_region = self._pending_region, None
        if pending_region and len(region := pending_region[0].result()):
            self.paint_pixels(region, erase=pending_region[1])

    def _check_editable(self) -> bool:
        return self.check_labels_visible() and self._workspace.acquire_edit_lock()

    def _on_edit_applied(self, edit: Edit) -> None:
        self._has_uncommitted_edits = True
        self.edit_applied.emit(edit)

    def _preload_lock_library(self) -> None:
        """Import filelock on a worker after the first prediction, so that the first edit does not wait for it."""
        if self._predictor.get_result():
            self._predictor.changed.disconnect(self._preload_lock_library)
            self._workspace.background_worker.submit_request("filelock", partial(import_module, "filelock"), id)

    def _clear_selection_on_task_change(self) -> None:
        if self._task != self.task:
            self._task = self.task
            self.set_selection([])
