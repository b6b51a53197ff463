"""Save labels on a background thread, so that editing never waits for the disk."""

import threading
import weakref
from collections.abc import Callable

from scanmend.app.core.errors import ScanmendError, format_cause
from scanmend.app.core.labels import Labels
from scanmend.app.io.items import Item
from scanmend.app.project.project import Project

_RETRY_SECONDS = 2.0
_DEBOUNCE_SECONDS = 0.03


class _DeferredSnapshot:
    """A snapshot whose pixels the writer thread copies, unless `labels` is edited first, because a copy is slow."""

    def __init__(self, labels: Labels) -> None:
        self._labels = labels.create_snapshot(share_values=True)
        self._is_copied = False
        self._lock = threading.Lock()
        reference = weakref.ref(self)
        labels.before_next_edit.append(lambda: (snapshot := reference()) and snapshot.get_labels())

    def get_labels(self) -> Labels:
        with self._lock:
            if not self._is_copied:
                self._labels, self._is_copied = self._labels.create_snapshot(), True
            return self._labels


class LabelWriter:
    """Labels are pending until their latest revision is on disk. A failed save is retried until it succeeds."""

    def __init__(self, project: Project, on_batch_done: Callable[[], None] = lambda: None) -> None:
        self.error: str | None = None
        self._project = project
        self._on_batch_done = on_batch_done
        self._pending: dict[Item, _DeferredSnapshot] = {}
        self._batch_count = 0
        self._is_closed = False
        self._condition = threading.Condition()
        self._thread = threading.Thread(target=self._run_loop, name="writer", daemon=True)
        self._thread.start()

    @property
    def is_saved(self) -> bool:
        """Whether all queued labels are on disk."""
        return not self._pending

    def is_pending(self, item: Item) -> bool:
        """Return whether `item` has labels that are not on disk yet."""
        return item in self._pending

    def queue_save(self, item: Item, labels: Labels) -> None:
        """Queue a snapshot of `labels` for the writer thread. It replaces any pending snapshot of `item`."""
        with self._condition:
            self._pending[item] = _DeferredSnapshot(labels)
            self._condition.notify_all()

    def get_pending_labels(self, item: Item) -> Labels | None:
        """Return a copy of the labels of `item` if they are newer than the stored ones."""
        snapshot = self._pending.get(item)
        return snapshot.get_labels().create_snapshot() if snapshot else None

    def flush(self) -> None:
        """Wait until nothing is pending, or raise the error of a save that started after this call."""
        with self._condition:
            min_batch_count = self._batch_count + 2
            while self._pending and not (self.error and self._batch_count >= min_batch_count):
                self._condition.notify_all()
                self._condition.wait(0.05)
            if self._pending and self.error:
                raise ScanmendError(self.error)

    def close(self) -> None:
        """Stop the thread, and discard pending labels."""
        with self._condition:
            self._is_closed = True
            self._condition.notify_all()
        self._thread.join()

    def _run_loop(self) -> None:
        while True:
            with self._condition:
                if self.error and not self._is_closed:
                    self._condition.wait(_RETRY_SECONDS)
                self._condition.wait_for(lambda: self._pending or self._is_closed)
                # The delay lets the edit be drawn first, and merges a burst of edits into one save.
                if self._condition.wait_for(lambda: self._is_closed, _DEBOUNCE_SECONDS):
                    return
                batch = dict(self._pending)
            errors = [error for item, snapshot in batch.items() if (error := self._write_item(item, snapshot))]
            with self._condition:
                self.error = errors[0] if errors else None
                self._batch_count += 1
                self._condition.notify_all()
            self._on_batch_done()

    def _write_item(self, item: Item, snapshot: _DeferredSnapshot) -> str | None:
        try:
            self._project.save_labels(item, snapshot.get_labels(), keep_conflicts=True)
        except Exception as error:  # after any error, the edits must stay pending
            return format_cause(error)
        with self._condition:
            if self._pending[item] is snapshot:
                del self._pending[item]
        return None
