"""The review section of the right-hand panel."""

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QVBoxLayout, QWidget

from scanmend.app.review.disagreement import LABEL_ERROR_DESCRIPTIONS
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugins.review.comments import CommentController, CommentList, create_wrapped_label
from scanmend.widgets.session.statuses import describe_authors
from scanmend.widgets.style import theme

_BUTTON_COMMANDS = ("submit", "reject", "draft", "pin_comment", "add_comment", "edit_tags")


class ReviewSection(QWidget):
    """Shows who labelled, reviewed and holds the current item, with its tags, warnings and comments."""

    def __init__(self, context: AppContext, comments: CommentController) -> None:
        super().__init__()
        self._context = context
        self.details_label, self.warnings_label = (
            create_wrapped_label(role="quiet"),
            create_wrapped_label(role="warning"),
        )
        self.conflict_button = theme.create_button("Settle the conflict…", context.actions["settle_conflict"].trigger)
        self.comment_list = CommentList(comments)
        buttons = [theme.create_action_button(context.actions[name]) for name in _BUTTON_COMMANDS]
        for button in buttons:
            button.setIconSize(QSize(18, 18))
        header = theme.create_row(theme.create_label("Review", "heading"), *buttons, stretch_index=0)
        if header_layout := header.layout():
            header_layout.setSpacing(0)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        for widget in (header, self.details_label, self.warnings_label, self.conflict_button, self.comment_list):
            layout.addWidget(widget)
        scores = context.project_scores
        for signal in (context.display.changed, scores.changed, scores.scores_reset, context.workspace.locks_changed):
            signal.connect(self._update_content)

    def _update_content(self) -> None:
        context, item = self._context, self._context.workspace.item
        state = context.project_scores.get_state(item)
        metadata, notes = state.metadata.get(context.predictor.task), state.notes
        details = describe_authors(metadata) if metadata else []
        details += [" ".join(f"#{tag}" for tag in notes.tags)] * bool(notes.tags)
        details += [f"Pinned to {notes.split}"] * bool(notes.split)
        warnings = [
            f"Its {conflict.layer} conflict with a version by {conflict.metadata.author or 'someone else'}."
            for conflict in state.conflicts
        ]
        if item and (holder := context.workspace.lock_holders.get(item)):
            warnings.insert(0, f"Locked: {holder} is editing it.")
        if item and (label_error := context.project_scores.get_label_error(item)):
            instances = ", ".join(map(str, label_error.instance_ids))
            reason = LABEL_ERROR_DESCRIPTIONS[label_error.kind]
            warnings.append(f"Likely label error: {reason}{f' (id {instances})' if instances else ''}.")
        for label, lines in ((self.details_label, details), (self.warnings_label, warnings)):
            label.setText("\n".join(lines))
            label.setVisible(bool(lines))
        self.conflict_button.setVisible(bool(state.conflicts))
        self.comment_list.update_rows()
