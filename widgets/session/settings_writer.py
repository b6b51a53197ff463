"""Saves a project's settings off the GUI thread."""

import threading

from scanmend.app.project.project import Project
from scanmend.widgets.session.workers import Worker


class SettingsWriter:
    """Tracks unsaved settings. `worker` drops its queue when the project closes, so `flush` writes the remainder."""

    def __init__(self, project: Project, worker: Worker) -> None:
        self._project = project
        self._worker = worker
        self._revision = 0
        self._handled_revision = 0
        """The last revision that needs no further write."""
        self._write_lock = threading.Lock()

    def schedule_save(self) -> None:
        """Mark the settings as changed, and request a write on the worker."""
        self._revision += 1
        self._worker.submit_request("settings", self.flush, lambda _: None)

    def flush(self) -> None:
        """Write the settings if they have unsaved changes. Raise `ScanmendError` if that fails."""
        with self._write_lock:
            handled_revision, revision = self._handled_revision, self._revision
            if handled_revision == revision:
                return
            # In a read-only store, the error is raised only once, and the settings last until the window closes.
            self._handled_revision = revision
            self._project.require_writable()
            self._handled_revision = handled_revision
            self._project.save_settings()
            self._handled_revision = revision
