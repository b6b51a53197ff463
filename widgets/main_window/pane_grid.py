"""The central grid of views."""

import math
from collections.abc import Mapping, Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QLabel, QWidget

from scanmend.app.core.edit import Edit
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugin_api.task_ui import TaskUI
from scanmend.widgets.views.base import View, create_captioned_pane
from scanmend.widgets.views.presenter import Presenter

_DEFAULT_ASPECT_RATIO = 4 / 3


class PaneGrid(QWidget):
    """Lays out the current presenter's panes, and calls the presenter when its content must be redrawn."""

    def __init__(self, context: AppContext, task_uis: Mapping[str, TaskUI]) -> None:
        super().__init__()
        self._context = context
        self._task_uis = task_uis
        self._presenters = list(dict.fromkeys(task.presenter for task in task_uis.values()))
        self._frames: dict[View, tuple[QWidget, QLabel]] = {}
        self._current_layout: tuple[list[View], int] = [], 0
        self._error_cursor: tuple[object, int] = None, 0
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(2)
        for view in (view for presenter in self._presenters for group in presenter.view_groups for view in group):
            self._frames[view] = create_captioned_pane(view)
            self._frames[view][0].setParent(self)
            self._frames[view][0].hide()
            context.pointer.attach_view(view)
        for signal in (context.workspace.item_changed, context.predictor.changed, context.display.style_changed):
            signal.connect(self._draw_document)
        context.editing.edit_applied.connect(self._draw_edit)
        context.editing.edit_committed.connect(self._on_edit_committed)
        context.display.changed.connect(self._update_layout)

    @property
    def presenter(self) -> Presenter:
        """The current task's presenter."""
        return self._task_uis[self._context.predictor.task].presenter

    @property
    def is_idle(self) -> bool:
        """Whether every presenter is idle."""
        return all(presenter.is_idle for presenter in self._presenters)

    def fit_views(self) -> None:
        """Fit every view to its content."""
        for view in self._frames:
            view.fit_to_content()

    def show_side_view(self) -> None:
        """Move the current presenter's 3D views to a side viewpoint."""
        self.presenter.show_side_view()

    def zoom_to_next_error(self) -> None:
        """Zoom to the largest error region, or on repeated calls to the next largest."""
        workspace, presenter = self._context.workspace, self.presenter
        document = workspace.document

        def zoom_to_next_box(boxes: Sequence[tuple[float, ...]]) -> None:
            if not boxes:
                workspace.show_message("The prediction equals the labels everywhere.")
            elif document is workspace.document:
                index = self._error_cursor[1] + 1 if self._error_cursor[0] == boxes else 0
                self._error_cursor = boxes, index
                presenter.zoom_to_box(boxes[index % len(boxes)])

        self._context.display.worker.submit_request("errors", presenter.create_error_search(), zoom_to_next_box)

    def resizeEvent(self, _event: object) -> None:
        self._update_layout()

    def _draw_document(self) -> None:
        workspace = self._context.workspace
        if workspace.document:
            self.presenter.draw_document(workspace.document)
        else:
            self._context.display.scores = {}
            if workspace.load_error:
                self.presenter.clear_views(workspace.load_error)
            elif workspace.item is None:
                self.presenter.clear_views("This project contains no scans or images.")
            elif self.presenter.view_groups[0][0].canvas.image is None:  # otherwise the previous item stays visible
                self.presenter.clear_views(f"Loading {workspace.item.name}…")
        self._context.display.changed.emit()

    def _draw_edit(self, edit: Edit) -> None:
        if not self.presenter.draw_edit(self._context.workspace.document, edit):
            self._draw_document()

    def _on_edit_committed(self) -> None:
        if document := self._context.workspace.document:
            self.presenter.on_edit_committed(document)
            self._context.display.changed.emit()

    def _choose_column_count(self, view_count: int) -> int:
        """Return the column count that maximises the displayed image size for `view_count` views."""
        image = self.presenter.view_groups[0][0].canvas.image
        aspect = image.shape[1] / image.shape[0] if image and len(image.shape) == 2 else _DEFAULT_ASPECT_RATIO

        def compute_image_width(column_count: int) -> float:
            return min(self.width() / column_count, aspect * self.height() / math.ceil(view_count / column_count))

        return max(range(view_count, 0, -1), key=compute_image_width)

    def _update_layout(self) -> None:
        panes = self.presenter.get_panes()
        for pane in panes:
            caption = self._frames[pane.view][1]
            caption.setTextFormat(Qt.TextFormat.RichText if pane.is_rich_text else Qt.TextFormat.PlainText)
            caption.setText(pane.caption)
        views = [pane.view for pane in panes]
        column_count = self._choose_column_count(len(views))
        if (views, column_count) == self._current_layout:
            return
        self._current_layout = views, column_count
        for view, (frame, _) in self._frames.items():
            self._grid.removeWidget(frame)
            if view not in views:
                frame.hide()
        row_count = math.ceil(len(views) / column_count)
        for index, view in enumerate(views):
            row, column = divmod(index, column_count)
            span = column_count - column if index == len(views) - 1 else 1
            self._grid.addWidget(self._frames[view][0], row, column, 1, span)
            self._frames[view][0].show()
        for index in range(max(self._grid.rowCount(), self._grid.columnCount())):
            self._grid.setRowStretch(index, index < row_count)
            self._grid.setColumnStretch(index, index < column_count)
        for group in self.presenter.view_groups:
            group.sync_viewpoints()
