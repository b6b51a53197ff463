"""The open project and its current item: loading, locking and saving."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.image_set import ImageSet
from scanmend.app.core.scan import Scan
from scanmend.app.io.items import Item
from scanmend.app.project.item_locks import ItemLockedError
from scanmend.app.project.label_writer import LabelWriter
from scanmend.app.project.project import Project
from scanmend.app.utils.batch_report import BatchReport
from scanmend.app.utils.parallel import try_read
from scanmend.app.utils.progress import ProgressCallback
from scanmend.widgets.session.cache_policy import is_large, select_evicted_items
from scanmend.widgets.session.documents import (
    Document,
    ImageSetDocument,
    ScanDocument,
    load_document,
)
from scanmend.widgets.session.messages import WINDOW_HINTS, format_for_window
from scanmend.widgets.session.settings_writer import SettingsWriter
from scanmend.widgets.session.workers import JobRunner, Worker

_PREFETCH_DELAY_MS = 40
_MAX_REPORT_LINES = 4
_LOCK_IDLE_TIMEOUT_MS = 300_000


class Workspace(QObject):
    """Owns the open project, the document cache, the label writer and the background workers."""

    project_opened = Signal()
    items_changed = Signal()
    item_changed = Signal()
    """Emitted when `item`, `document` or `load_error` changes."""
    document_closing = Signal()
    """Emitted before the document is replaced or saved for a job, so that any gesture is committed."""
    document_loaded = Signal(object)
    image_set_changed = Signal()
    """Emitted when the current image set's reconstruction inputs change."""
    labels_reloaded = Signal()
    """Emitted when the labels on disk have changed other than by editing."""
    labels_changed = Signal(list)
    """Emitted with the items whose layers, notes or conflicts another process or a job has changed."""
    locks_changed = Signal()
    """Emitted when `lock_holders` changes."""
    saving_changed = Signal()
    write_denied = Signal(str)
    message_posted = Signal(str, bool)
    """Emitted with a message for the user, and whether it is an error."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.project: Project | None = None
        self.writer: LabelWriter | None = None
        self._settings_writer: SettingsWriter | None = None
        self.item: Item | None = None
        self.document: Document | None = None
        self.load_error = ""
        """The error message if `item` failed to load."""
        self.lock_holders: dict[Item, str] = {}
        """For each item that another process is editing, "USER on HOST"."""
        self.display_mode = "depth"
        self.missing_sources: list[str] = []
        """The names of the labelled items whose source files are missing."""
        self.ordered_items: list[Item] = []
        """The items in the list's current filter and order."""
        self.load_worker, self.background_worker, self.jobs = (
            Worker("loader", self),
            Worker("background", self),
            JobRunner(self),
        )
        self.documents: dict[Item, Document] = {}
        self._is_blocked_by_job = False
        for source in (self.load_worker, self.background_worker, self.jobs):
            source.failed.connect(self.show_warning)
        self._prefetch_timer = QTimer(self, interval=_PREFETCH_DELAY_MS, singleShot=True)
        self._prefetch_timer.timeout.connect(self._prefetch_adjacent_items)
        self._lock_timer = QTimer(self, interval=_LOCK_IDLE_TIMEOUT_MS, singleShot=True)
        """While it runs, the current item stays locked."""
        for signal in (self._lock_timer.timeout, self.item_changed, self.saving_changed):
            signal.connect(self._release_unused_locks)

    @property
    def is_idle(self) -> bool:
        """Whether no load, background request or job is pending."""
        return (
            self.load_worker.is_idle
            and self.background_worker.is_idle
            and not self._prefetch_timer.isActive()
            and not self.jobs.title
        )

    @property
    def image_set(self) -> ImageSet | None:
        """The current image set, or None."""
        return self.document.image_set if isinstance(self.document, ImageSetDocument) else None

    @property
    def scan(self) -> Scan | None:
        """The current scan, or None."""
        return self.document.scan if isinstance(self.document, ScanDocument) else None

    def set_image_set(self, image_set: ImageSet) -> None:
        """Replace the current image set with the modified copy `image_set`, which triggers a new reconstruction."""
        if isinstance(self.document, ImageSetDocument):
            self.document.image_set = image_set
            self.image_set_changed.emit()

    def show_message(self, message: str) -> None:
        """Display the informational `message`."""
        self.message_posted.emit(format_for_window(message), False)

    def show_warning(self, message: str) -> None:
        """Display the error `message`."""
        self.message_posted.emit(format_for_window(message), True)

    def show_report(self, report: BatchReport) -> None:
        """Display the summary of `report`, with its first notes and errors."""
        messages = [*report.notes[:_MAX_REPORT_LINES], *report.errors[:_MAX_REPORT_LINES]]
        lines = [report.format_summary(WINDOW_HINTS), *map(format_for_window, messages)]
        self.message_posted.emit("\n".join(lines), bool(report.errors))

    def open_project(self, project: Project) -> None:
        """Close the current project and open `project`."""
        self.close_project()
        self.project, self.writer = project, LabelWriter(project, self.saving_changed.emit)
        self._settings_writer = SettingsWriter(project, self.background_worker)
        self.project_opened.emit()
        self.saving_changed.emit()

    def close_project(self) -> None:
        """Close the project. Call `flush_writes` first, or unsaved edits are lost."""
        self.document_closing.emit()
        for worker in (self.load_worker, self.background_worker):
            worker.cancel_requests()
        if self.project is not None and self.writer:
            self.writer.close()
            self.project.close()
        self.project = self.writer = self._settings_writer = self.item = self.document = None
        self.documents, self.ordered_items, self.load_error = {}, [], ""
        self.lock_holders = {}
        self.missing_sources = []

    def flush_writes(self) -> None:
        """Block until the labels and the settings are on disk. Raise `ScanmendError` if that fails."""
        writer, settings_writer = self.writer, self._settings_writer
        if writer and settings_writer:
            writer.flush()
            settings_writer.flush()

    def close(self) -> None:
        """Close the project, and stop all worker threads."""
        self.jobs.close()
        self.close_project()
        self.load_worker.close()
        self.background_worker.close()

    def show_item(self, item: Item | None) -> None:
        """Make `item` current, loading it in the background unless it is cached."""
        if item == self.item and not self.load_error:
            return
        self.document_closing.emit()
        self.item, self.load_error, self.document = item, "", None
        self.load_worker.clear_queue()
        if item in self.documents:
            self.document = self.documents[item] = self.documents.pop(item)
            self._prefetch_timer.start()
        elif item is not None:
            self._request_document(item)
        self._evict_documents()
        self.item_changed.emit()

    def show_preloaded_document(self, document: Document) -> None:
        """Make the item of `document` current, without loading it again."""
        self.documents[document.item] = document
        self.show_item(document.item)
        self.document_loaded.emit(document)

    def show_combined_document(
        self, title: str, load: Callable[[ProgressCallback], Document], on_shown: Callable[[Any], object]
    ) -> None:
        """Make current a document of several items, which `load` returns in the job `title`, and call `on_shown`."""
        project = self.project

        def show_document(document: Document) -> None:
            if self.project is project:
                self.document_closing.emit()
                self.load_worker.cancel_requests()
                self._prefetch_timer.stop()
                self.documents = {member.item: member for member in document.item_documents}
                self.item, self.load_error, self.document = document.item, "", document
                on_shown(document)
                self.item_changed.emit()

        def on_finished() -> None:
            self._is_blocked_by_job = False

        self.document_closing.emit()
        # An edit during the job could be missing from the labels that it reads.
        self._is_blocked_by_job |= self.jobs.start_job(title, load, show_document, on_finished)

    def show_single_item(self) -> None:
        """Replace a document of several items by that of `item` alone."""
        self.document_closing.emit()
        item, self.item = self.item, None
        self.show_item(item)

    def step_item(self, offset: int) -> None:
        """Move `offset` rows through `ordered_items`, stopping at either end."""
        if self.ordered_items:
            index = self.ordered_items.index(self.item) + offset if self.item in self.ordered_items else 0
            self.show_item(self.ordered_items[min(max(index, 0), len(self.ordered_items) - 1)])

    def get_adjacent_items(self) -> list[Item]:
        """Return the items before and after the current one in `ordered_items`."""
        index = self.ordered_items.index(self.item) if self.item in self.ordered_items else -2
        return [
            self.ordered_items[adjacent_index]
            for adjacent_index in (index - 1, index + 1)
            if 0 <= adjacent_index < len(self.ordered_items)
        ]

    def reload_documents(self) -> None:
        """Discard the cached documents, and load the current item again."""
        self.document_closing.emit()
        self.load_worker.cancel_requests()
        item, self.item, self.documents = self.item, None, {}
        self.show_item(item)
        if item is None:
            self.item_changed.emit()
        self.labels_reloaded.emit()

    def acquire_edit_lock(self) -> bool:
        """Call `lock_document` for the current document. One of several items locks each as it changes it."""
        project, document = self.project, self.document
        if project is None or document is None:
            return False
        if not document.is_combined:
            return self.lock_document(document)
        try:
            project.require_writable()  # or else each item would prompt for a directory, in the middle of the edit
        except ScanmendError as error:
            self.write_denied.emit(format_for_window(error.message))
            return False
        return True

    def lock_document(self, document: Document) -> bool:
        """Lock the item of `document` for an edit. Report the reason and return False if editing is not possible.

        The lock is released once the edits are saved and the item is no longer current, or has been idle for minutes.
        """
        project, item = self.project, document.item
        if project is None:
            return False
        if self._is_blocked_by_job:
            self.show_warning(f"Editing is disabled until “{self.jobs.title}” has finished.")
            return False
        was_locked = item in project.list_locked_items()
        try:
            project.acquire_lock(item)
        except ItemLockedError as error:
            if "user" in error.values:
                self.set_lock_holders(self.lock_holders | {item: f"{error.values['user']} on {error.values['host']}"})
            self.show_warning(error.message)
            return False
        except ScanmendError as error:
            self.write_denied.emit(format_for_window(error.message))
            return False
        self._lock_timer.start()
        if was_locked:
            return True
        is_stale = not self.has_unsaved_edits(item) and try_read(
            partial(project.has_other_layers, saved_layers=document.labels.saved_layers), item
        )
        self.set_lock_holders({other: holder for other, holder in self.lock_holders.items() if other != item})
        if is_stale:
            project.release_lock(item)
            self.reload_document(item)
            self.show_warning(f"Someone else changed the labels of {item.name}. They were reloaded; repeat the edit.")
        return not is_stale

    def save_labels(self) -> None:
        """Queue the current document's labels for writing."""
        if self.writer and self.document:
            for document in self.document.changed_documents:
                self.writer.queue_save(document.item, document.labels)
            self.saving_changed.emit()

    def save_settings(self) -> None:
        """Queue the project's settings for writing."""
        if self._settings_writer:
            self._settings_writer.schedule_save()

    def run_project_job(
        self,
        title: str,
        function: Callable[[Project, ProgressCallback], BatchReport],
        *,
        changes_labels: bool = False,
        changed_items: Sequence[Item] | None = None,
    ) -> None:
        """Run `function` on the project as the job `title`, after all edits are on disk.

        If `changes_labels` is true, editing is disabled during the job, and the documents are reloaded afterwards.
        `changed_items` are the only items whose labels or notes it changes, so that the models' scores are retained.
        """
        project, writer = self.project, self.writer
        if project is None or writer is None:
            return

        def run_job(progress_callback: ProgressCallback) -> BatchReport:
            writer.flush()
            return function(project, progress_callback)

        def on_finished() -> None:
            self._is_blocked_by_job = False
            if changed_items is not None:
                for item in self.documents.keys() & changed_items if changes_labels else ():
                    self.reload_document(item)
                self.labels_changed.emit(list(changed_items))
            elif changes_labels:
                self.reload_documents()

        self.document_closing.emit()
        if self.jobs.start_job(title, run_job, self.show_report, on_finished):
            self._is_blocked_by_job = changes_labels

    def set_lock_holders(self, lock_holders: dict[Item, str]) -> None:
        """Replace `lock_holders`, and emit `locks_changed` if they differ."""
        if lock_holders != self.lock_holders:
            self.lock_holders = lock_holders
            self.locks_changed.emit()
            self.saving_changed.emit()

    def has_unsaved_edits(self, item: Item) -> bool:
        """Return whether `item` has edits that are not on disk yet."""
        document = self.documents.get(item)
        return bool((self.writer and self.writer.is_pending(item)) or (document and document.labels.has_open_step))

    def _release_unused_locks(self) -> None:
        if project := self.project:
            current_items = {member.item for member in self.document.item_documents} if self.document else {self.item}
            for item in project.list_locked_items():
                if not self.has_unsaved_edits(item) and not (item in current_items and self._lock_timer.isActive()):
                    project.release_lock(item)

    def reload_document(self, item: Item) -> None:
        """Discard the cached document of `item`, and load it again if it is current."""
        is_current = item == self.item and not (self.document and self.document.is_combined)
        if is_current:
            self.document_closing.emit()
        self.documents.pop(item, None)
        if is_current:
            self.item = self.document = None
            self.show_item(item)
        self.labels_changed.emit([item])

    def _prefetch_adjacent_items(self) -> None:
        if self.document and is_large(self.document):
            return
        for item in self.get_adjacent_items():
            if item not in self.documents:
                self._request_document(item)

    def _request_document(self, item: Item) -> None:
        assert self.project is not None and self.writer
        load = partial(load_document, self.project, item, self.writer, self.display_mode)
        self.load_worker.submit_request(item, load, self._on_loaded, partial(self._on_load_error, item))

    def _on_loaded(self, document: Document) -> None:
        if document.item in self.documents:
            return  # a duplicate request; the cached document may have been edited
        self.documents[document.item] = document
        self._evict_documents()
        if document.item == self.item:
            self.document = document
            self._prefetch_timer.start()
            self.item_changed.emit()
        self.document_loaded.emit(document)

    def _evict_documents(self) -> None:
        for item in select_evicted_items(self.documents, self.item, self.get_adjacent_items()):
            del self.documents[item]

    def _on_load_error(self, item: Item, error_message: str) -> None:
        if item == self.item and self.document is None:
            self.load_error = error_message
            self._prefetch_timer.start()
            self.item_changed.emit()
