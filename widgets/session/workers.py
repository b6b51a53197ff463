"""Threads that keep file access, models and long jobs off the GUI thread."""

import threading
import traceback
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, Qt, Signal

from scanmend.app.core.errors import ScanmendError, format_error
from scanmend.app.utils.progress import CancelledError, ProgressCallback, Stage
from scanmend.widgets.session.messages import format_for_window

type _Request = tuple[Callable[[], Any], Callable[[Any], object], Callable[[str], object] | None]


class Worker(QObject):
    """Runs requests on one thread, newest first, and delivers their results on the GUI thread."""

    failed = Signal(str)
    _result_ready = Signal(object, object, int)

    def __init__(self, name: str, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._queue: dict[Hashable, _Request] = {}
        self._in_flight_count = 0
        self._generation = 0
        self._is_closed = self._is_paused = False
        self._condition = threading.Condition()
        self._result_ready.connect(self._deliver_result, Qt.ConnectionType.QueuedConnection)
        self._thread = threading.Thread(target=self._process_requests, name=name, daemon=True)
        self._thread.start()

    @property
    def is_idle(self) -> bool:
        """Whether no request is queued, running or undelivered."""
        return not self._queue and not self._in_flight_count

    def submit_request[Result](
        self,
        key: Hashable,
        function: Callable[[], Result],
        on_result: Callable[[Result], object],
        on_error: Callable[[str], object] | None = None,
    ) -> None:
        """Queue `function`, replacing any queued request with the same `key`.

        `on_result` receives its return value. `on_error`, or else the `failed` signal, receives the error message.
        """
        with self._condition:
            self._queue.pop(key, None)
            self._queue[key] = function, on_result, on_error
            self._condition.notify()

    def set_paused(self, *, is_paused: bool) -> None:
        """While `is_paused` is true, requests are queued but not started."""
        with self._condition:
            self._is_paused = is_paused
            self._condition.notify()

    def clear_queue(self) -> None:
        """Drop the queued requests. The running request still delivers its result."""
        with self._condition:
            self._queue.clear()

    def cancel_requests(self) -> None:
        """Drop the queued requests, and discard the result of the running one."""
        with self._condition:
            self._queue.clear()
            self._generation += 1

    def close(self) -> None:
        """Cancel all requests, and wait for the thread to exit."""
        self.cancel_requests()
        with self._condition:
            self._is_closed = True
            self._condition.notify()
        self._thread.join()

    def _process_requests(self) -> None:
        while True:
            with self._condition:
                self._condition.wait_for(lambda: (self._queue and not self._is_paused) or self._is_closed)
                if self._is_closed:
                    return
                self._in_flight_count += 1
                request, generation = self._queue.popitem()[1], self._generation
            self._result_ready.emit(*self._execute_request(*request), generation)
            del request

    def _execute_request(
        self, function: Callable[[], Any], on_result: Callable[[Any], object], on_error: Callable[[str], object] | None
    ) -> tuple[object, list[Any]]:
        try:
            return on_result, [function()]
        except Exception as error:  # the thread must outlive any one request
            if not isinstance(error, ScanmendError | MemoryError | CancelledError):
                traceback.print_exc()
            error_message = "" if isinstance(error, CancelledError) else format_for_window(format_error(error))
            return on_error or self.failed.emit, [error_message]

    def _deliver_result(self, callback: Callable[..., object], arguments: list[Any], generation: int) -> None:
        try:
            if generation == self._generation:
                callback(*arguments)
        finally:
            with self._condition:
                self._in_flight_count -= 1


@dataclass(eq=False)
class _JobState:
    title: str
    is_obsolete: Callable[[], bool] = lambda: False
    stage: str = ""
    cancel_event: threading.Event = field(default_factory=threading.Event)


class JobRunner(QObject):
    """Runs one long job at a time, with progress reporting and cancellation."""

    changed = Signal()
    failed = Signal(str)
    progress_changed = Signal(int, int)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._worker = Worker("job", self)
        self._job: _JobState | None = None
        self._background_job: _JobState | None = None

    @property
    def title(self) -> str | None:
        """The title of the running job."""
        return self._job.title if self._job else None

    @property
    def status_text(self) -> str:
        """The title and stage of the running job, else of a background job that has begun a stage, or else empty."""
        job = self._job or self._background_job
        if job is None or not job.stage:
            return self.title or ""
        return f"{job.title}: {job.stage[0].lower()}{job.stage[1:]}"

    @contextmanager
    def track_background_job(self, title: str, is_obsolete: Callable[[], bool]) -> Iterator[ProgressCallback]:
        """Yield the callback of work on another worker's thread, which does not block `start_job`.

        The work is cancelled by `cancel_job`, or when `is_obsolete` returns True on that thread.
        """
        self._background_job = job = _JobState(title, is_obsolete)
        try:
            yield partial(self._track_progress, job)
        finally:
            self._background_job = None
            if job.stage:
                self.progress_changed.emit(0, 0)

    def start_job[Result](
        self,
        title: str,
        function: Callable[[ProgressCallback], Result],
        on_result: Callable[[Result], object],
        on_finished: Callable[[], object] = lambda: None,
    ) -> bool:
        """Run `function` as the job `title`. Return False if another job is running.

        `on_finished` is called on success, error and cancellation alike, and before `on_result`.
        """
        if self.title:
            self.failed.emit(f"Wait for “{self.title}” to end, or cancel it.")
            return False

        def finish_job(callback: Callable[[Any], object], outcome: Any) -> None:
            self._job = None
            on_finished()
            self.changed.emit()
            callback(outcome)

        self._job = job = _JobState(title)
        self.changed.emit()
        self._worker.submit_request(
            0,
            lambda: function(partial(self._track_progress, job)),
            lambda result: finish_job(on_result, result),
            lambda error_message: finish_job(self.failed.emit if error_message else str, error_message),
        )
        return True

    def cancel_job(self) -> None:
        """Cancel the running job, or else the background job, at its next progress step."""
        if job := self._job or self._background_job:
            job.cancel_event.set()

    def close(self) -> None:
        """Cancel the running job, and wait for its thread to exit."""
        self.cancel_job()
        self._worker.close()

    def _track_progress[Result](self, job: _JobState, steps: Iterable[Result], total: int, /) -> Iterator[Result]:
        def report_progress(completed_count: int) -> None:
            if job is (self._job or self._background_job):
                self.progress_changed.emit(completed_count, total)
            if job.cancel_event.is_set() or job.is_obsolete():
                raise CancelledError

        if isinstance(steps, Stage):
            job.stage = steps.title
            report_progress(0)
        for completed_count, step in enumerate(steps, 1):
            yield step
            report_progress(completed_count)
