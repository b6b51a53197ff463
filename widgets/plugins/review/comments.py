"""The Comment tool, the pins of open comments, and the list of an item's comments."""

from collections.abc import Callable
from functools import partial

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QLabel, QVBoxLayout, QWidget

from scanmend.app.core.layer_types import ItemKind, find_layer_type
from scanmend.app.core.notes import Comment
from scanmend.widgets.panels.item_filters import create_icon_button
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugin_api.task_ui import TaskUI
from scanmend.widgets.plugins.review.dialogs import TextDialog
from scanmend.widgets.plugins.review.note_writer import NoteWriter
from scanmend.widgets.plugins.review.pins import Pin, PinDisplay
from scanmend.widgets.session.documents import Document
from scanmend.widgets.session.editing import EditSession
from scanmend.widgets.session.statuses import format_signature
from scanmend.widgets.style import theme
from scanmend.widgets.tools.tool import Gesture, Tool
from scanmend.widgets.views.base import View

TOOL_NAME = "comment"
_MAX_DISPLAYED_LENGTH = 600


class _PinGesture(Gesture):
    is_draggable = False

    def __init__(
        self, on_clicked: Callable[[View, np.ndarray], object], editing: EditSession, view: View, has_modifier: bool
    ) -> None:
        super().__init__(editing, view, has_modifier)
        self._on_clicked = on_clicked

    def on_release(self) -> bool:
        self._on_clicked(self.view, self.path[0])
        return True


class CommentController:
    """Adds, resolves and displays the comments of the current item."""

    def __init__(self, context: AppContext, writer: NoteWriter) -> None:
        self._context, self._writer = context, writer
        self._pins = PinDisplay(context, "comments")
        for signal in (context.display.changed, context.project_scores.changed, context.project_scores.scores_reset):
            signal.connect(self._update_pins)

    @property
    def comments(self) -> tuple[Comment, ...]:
        """The comments of the current item, oldest first."""
        return self._context.project_scores.get_state(self._context.workspace.item).notes.comments

    def create_tool(self, task_ui: TaskUI) -> Tool:
        """Create the tool that pins a comment in any view of `task_ui`."""
        self._pins.presenters_by_task[task_ui.name] = task_ui.presenter
        view_types = {type(view) for group in task_ui.presenter.view_groups for view in group}
        gestures = dict.fromkeys(view_types, partial(_PinGesture, self._on_clicked))
        hint = "Click where the comment applies."
        return Tool(
            TOOL_NAME,
            "Comment",
            "map-marker-plus-outline",
            "",
            hint,
            gestures,
            is_editing_tool=False,
            has_button=False,
            needs_grid=False,
        )

    def prompt_for_comment(self, layer: str, index: int | None = None) -> None:
        """Ask for the text of a comment on `layer`, pinned to the flat `index` if that is given."""
        hint = "The comment applies to the whole item." if index is None else "The comment is pinned where you clicked."
        dialog = TextDialog(self._context.window, "Comment", "Add", hint, self.bind_comment(layer, index))
        dialog.require_field(dialog.field)
        dialog.open()

    def bind_comment(self, layer: str, index: int | None = None) -> Callable[[str], None]:
        """Return a function that adds its text as a comment to the item that is current now."""
        item = self._context.workspace.item
        assert item

        def add_comment(text: str) -> None:
            self._writer.submit_write(
                item, lambda project: project.add_comment(item, text, layer=layer, index=index), f"The comment “{text}”"
            )

        return add_comment

    def set_resolved(self, comment: Comment, is_resolved: bool) -> None:
        """Resolve or reopen `comment`."""
        if item := self._context.workspace.item:
            self._writer.submit_write(
                item, lambda project: project.resolve_comment(item, comment.id, is_resolved=is_resolved), "The change"
            )

    def zoom_to_comment(self, comment: Comment) -> None:
        """Show the layer of `comment`, and zoom to its pin."""
        document, layer_type = self._get_item_document(), find_layer_type(comment.layer)
        if document is None or comment.index is None:
            return
        if layer_type is None or layer_type.item_kind is not ItemKind.IMAGE_SET:
            shape = document.labels.shape
        elif not layer_type.parent_name and (values := document.labels.get(comment.layer)) is not None:
            shape = values.shape
        else:
            return
        if comment.layer in self._pins.presenters_by_task and comment.layer != self._context.predictor.task:
            self._context.predictor.set_task(comment.layer)
        if comment.index < np.prod(shape):
            self._pins.zoom_to_elements(np.array([comment.index]), shape)

    def _get_item_document(self) -> Document | None:
        """Return the current document if it is one item, so that its flat indices are those of the comments."""
        document = self._context.workspace.document
        return document if document and not document.is_combined else None

    def _on_clicked(self, view: View, xy: np.ndarray) -> None:
        if self._get_item_document() is None:
            self._context.workspace.show_warning("A comment belongs to one scan. Show that scan alone to pin it.")
        elif element := self._pins.presenter.pick_element(view, xy):
            self.prompt_for_comment(*element)

    def _update_pins(self) -> None:
        context = self._context
        is_visible = self._get_item_document() and context.display.style.overlay and not context.predictor.other_version
        self._pins.show_pins(
            [
                Pin(comment.layer, comment.index, f"{number} {comment.text}", theme.WARNING)
                for number, comment in enumerate(self.comments if is_visible else (), 1)
                if comment.index is not None and not comment.is_resolved
            ]
        )


class CommentList(QWidget):
    """Lists the current item's comments. Resolved ones are listed on request."""

    def __init__(self, controller: CommentController) -> None:
        super().__init__()
        self._controller = controller
        self._displayed_state: object = None
        self._rows = QWidget()
        self.resolved_check_box = theme.create_check_box("")
        self.resolved_check_box.toggled.connect(self.update_rows)
        self._layout = QVBoxLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.addWidget(self._rows)
        self._layout.addWidget(self.resolved_check_box)

    def update_rows(self) -> None:
        """Rebuild the rows if the comments have changed."""
        comments, show_resolved = self._controller.comments, self.resolved_check_box.isChecked()
        if (comments, show_resolved) == self._displayed_state:
            return
        self._displayed_state = comments, show_resolved
        old_rows, self._rows = self._rows, QWidget()
        self._layout.replaceWidget(old_rows, self._rows)
        old_rows.hide()
        old_rows.deleteLater()
        grid = QGridLayout(self._rows)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(0)
        grid.setColumnStretch(0, 1)
        for number, comment in enumerate(comments, 1):
            if show_resolved or not comment.is_resolved:
                self._add_row(grid, number, comment)
        resolved_count = sum(comment.is_resolved for comment in comments)
        self.resolved_check_box.setText(f"Show {resolved_count} resolved")
        self.resolved_check_box.setVisible(bool(resolved_count))
        self.setVisible(bool(comments))

    def _add_row(self, grid: QGridLayout, number: int, comment: Comment) -> None:
        signature = format_signature(comment.author, comment.created_at)
        signature += f" · resolved by {comment.resolved_by}" * comment.is_resolved
        text = f"{number}  {comment.text[:_MAX_DISPLAYED_LENGTH]}" + "…" * (len(comment.text) > _MAX_DISPLAYED_LENGTH)
        text_label = create_wrapped_label(text, "quiet" if comment.is_resolved else "warning")
        text_label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        grid.addWidget(text_label, 2 * number, 0)
        grid.addWidget(create_wrapped_label(signature, "quiet"), 2 * number + 1, 0, 1, 3)
        if comment.index is not None:
            zoom_button = create_icon_button("map-marker-outline", "Zoom to the pin")
            zoom_button.clicked.connect(lambda: self._controller.zoom_to_comment(comment))
            grid.addWidget(zoom_button, 2 * number, 1, Qt.AlignmentFlag.AlignTop)
        button = (
            create_icon_button("restore", "Reopen") if comment.is_resolved else create_icon_button("check", "Resolve")
        )
        button.clicked.connect(lambda: self._controller.set_resolved(comment, not comment.is_resolved))
        grid.addWidget(button, 2 * number, 2, Qt.AlignmentFlag.AlignTop)


def create_wrapped_label(text: str = "", role: str = "") -> QLabel:
    """Create a plain-text label that a long word does not widen."""
    label = theme.create_label(text, role, wrap=True)
    label.setMinimumWidth(1)
    return label
