"""Polls the open project's directory for changes by other processes."""

from functools import partial

from PySide6.QtCore import QObject, QTimer

from scanmend.app.io.items import Item
from scanmend.app.project.changes import ProjectChanges, find_changes
from scanmend.widgets.session.workspace import Workspace

_RESCAN_INTERVAL_MS = 2000
_FIRST_RESCAN_DELAY_MS = 500
_RESCAN_MS_PER_IMAGE_SET = 25


class DirectoryWatcher(QObject):
    """Applies new, renamed, changed and locked items to `workspace`."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._request_rescan)
        workspace.project_opened.connect(self._start_watching)

    def _start_watching(self) -> None:
        project = self._workspace.project
        assert project is not None
        self._schedule_rescan(_FIRST_RESCAN_DELAY_MS, project.items, project.image_sets)

    def _schedule_rescan(self, min_delay_ms: int, scans: list[Item], image_sets: list[Item]) -> None:
        """Schedule the next directory scan. The delay grows with the item count, as the scan's cost does."""
        self._timer.start(min_delay_ms + len(scans) + _RESCAN_MS_PER_IMAGE_SET * len(image_sets))

    def _request_rescan(self) -> None:
        workspace = self._workspace
        if workspace.project is None:
            return
        loaded = {item: document.loaded_state for item, document in workspace.documents.items()}
        scan_directory = partial(find_changes, workspace.project, loaded)
        workspace.background_worker.submit_request(
            "list", scan_directory, self._apply_changes, lambda _: self._timer.start(_RESCAN_INTERVAL_MS)
        )

    def _apply_changes(self, changes: ProjectChanges) -> None:
        workspace = self._workspace
        project = workspace.project
        assert project is not None and workspace.writer
        self._schedule_rescan(_RESCAN_INTERVAL_MS, changes.scans, changes.image_sets)
        workspace.set_lock_holders(changes.lock_holders)
        if changes.relabelled_items:
            workspace.labels_changed.emit(changes.relabelled_items)
        if changes.successors and (
            not workspace.writer.is_saved or (workspace.document and workspace.document.labels.has_open_step)
        ):
            return  # the edits must reach their record before that is read under another name
        previous_listing = project.items, project.image_sets, workspace.missing_sources
        project.items, project.image_sets, workspace.missing_sources = (
            changes.scans,
            changes.image_sets,
            changes.orphaned_labels,
        )
        if changes.successors:
            workspace.document_closing.emit()
            workspace.item = changes.successors.get(workspace.item, workspace.item) if workspace.item else None
            workspace.document = None
            workspace.reload_documents()
        if previous_listing != (project.items, project.image_sets, workspace.missing_sources):
            workspace.items_changed.emit()
        for item, state in changes.stale_states.items():
            document = workspace.documents.get(item)
            # If this window has saved the item since `state`, the difference is its own.
            if document and document.loaded_state == state and not workspace.has_unsaved_edits(item):
                workspace.reload_document(item)
