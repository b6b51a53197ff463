"""Writes tags and comments off the GUI thread."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from PySide6.QtCore import QObject, Qt, Signal

from scanmend.app.core.errors import format_error
from scanmend.app.io.items import Item
from scanmend.app.project.project import Project
from scanmend.widgets.plugin_api.app_context import AppContext


class NoteWriter(QObject):
    """Runs writes in order. Unlike a `Worker`, it completes them even if the project or the window is closed."""

    _write_finished = Signal(object, object, str)

    def __init__(self, context: AppContext) -> None:
        super().__init__(context.workspace)
        self.pending_count = 0
        self._context = context
        self._executor = ThreadPoolExecutor(1, "notes")
        self._write_finished.connect(self._on_write_finished, Qt.ConnectionType.QueuedConnection)

    def submit_write(self, item: Item, write: Callable[[Project], object], description: str) -> None:
        """Call `write`, which changes the notes of `item`. If it fails, the message starts with `description`."""
        project = self._context.workspace.project
        assert project is not None
        self.pending_count += 1
        future = self._executor.submit(write, project)
        future.add_done_callback(lambda _: self._write_finished.emit(item, future, description))

    def _on_write_finished(self, item: Item, future: Future[object], description: str) -> None:
        self.pending_count -= 1
        if isinstance(error := future.exception(), Exception):
            self._context.workspace.show_warning(f"{description} could not be saved: {format_error(error)}")
        if self._context.project_scores.index.find_index(item) is not None:
            self._context.project_scores.refresh_items([item])
