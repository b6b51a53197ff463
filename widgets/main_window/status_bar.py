"""The main window's status bar."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QProgressBar, QSizePolicy, QStatusBar

from scanmend.widgets.session.editing import EditSession
from scanmend.widgets.session.workspace import Workspace
from scanmend.widgets.style import theme
from scanmend.widgets.tools.pointer import PointerController


class StatusBar(QStatusBar):
    """Displays the point under the pointer, the current job's progress, and the save state."""

    def __init__(self, workspace: Workspace, editing: EditSession, pointer: PointerController) -> None:
        super().__init__(sizeGripEnabled=False)
        self._workspace, self._pointer = workspace, pointer
        self.position_label, self.job_label, self.save_state_label = (
            theme.create_label(role="quiet"),
            theme.create_label(),
            theme.create_label(),
        )
        self.save_state_label.setTextFormat(Qt.TextFormat.PlainText)
        self.position_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.progress_bar, self.cancel_button = (
            QProgressBar(textVisible=False),
            theme.create_button("Cancel", workspace.jobs.cancel_job),
        )
        self.progress_bar.setFixedWidth(160)
        self.cancel_button.setStyleSheet("padding: 0 10px")
        self._has_save_error = False
        self.addWidget(self.position_label, 1)
        for widget in (self.job_label, self.progress_bar, self.cancel_button, self.save_state_label):
            self.addPermanentWidget(widget)
        pointer.hover_changed.connect(self._show_position)
        workspace.item_changed.connect(self._show_position)
        workspace.jobs.changed.connect(self._show_job)
        workspace.jobs.progress_changed.connect(self._show_job)
        for signal in (workspace.saving_changed, workspace.item_changed, editing.edit_applied, editing.edit_committed):
            signal.connect(self._show_save_state)
        self._show_job()

    def _show_position(self) -> None:
        document = self._workspace.document
        self.position_label.setText(
            f"{document.title}     {document.format_status_text(self._pointer.pixel)}" if document else ""
        )

    def _show_job(self, completed_count: int = 0, total: int = 0) -> None:
        text = self._workspace.jobs.status_text
        self.job_label.setText(f"{text}…")
        self.progress_bar.setRange(0, total)
        self.progress_bar.setValue(completed_count)
        for widget in (self.job_label, self.progress_bar, self.cancel_button):
            widget.setVisible(bool(text))

    def _show_save_state(self) -> None:
        writer, document = self._workspace.writer, self._workspace.document
        error = writer and writer.error
        if error and not self._has_save_error:
            self._workspace.show_warning(
                f"{error}. Your edits are kept in memory, and saving is retried automatically."
            )
        self._has_save_error = bool(error)
        lock_holder = document and self._workspace.lock_holders.get(document.item)
        states = (
            (error, "Not saved", theme.ERROR),
            (lock_holder, f"Locked by {lock_holder}", theme.WARNING),
            (document and document.labels.has_open_step, "Editing…", theme.MUTED),
            (writer and not writer.is_saved, "Saving…", theme.MUTED),
            (True, "Saved" if writer else "", theme.MUTED),
        )
        text, colour = next((text, colour) for condition, text, colour in states if condition)
        self.save_state_label.setText(text)
        if self.save_state_label.styleSheet() != f"color: {colour}":
            self.save_state_label.setStyleSheet(f"color: {colour}")
