"""Progress reporting and cancellation for long jobs."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol

_POLL_INTERVAL_SECONDS = 0.2


class CancelledError(Exception):
    """Raised by a `ProgressCallback` to stop the whole job."""


class ProgressCallback(Protocol):
    """Reports the progress of a job, and cancels it by raising `CancelledError`."""

    def __call__[Result](self, steps: Iterable[Result], total: int, /) -> Iterable[Result]:
        """Yield `steps` unchanged. `total` is their count, or 0 if it is unknown."""


def ignore_progress[Result](steps: Iterable[Result], _total: int, /) -> Iterable[Result]:
    """Return `steps` unchanged: the `ProgressCallback` that reports nothing."""
    return steps


MODEL_PROGRESS: ContextVar[ProgressCallback] = ContextVar("MODEL_PROGRESS", default=ignore_progress)
"""The callback of the slow steps inside `Model.predict`, which has no parameter for one."""


@dataclass(frozen=True)
class Stage[Result]:
    """Steps with a `title`, which a `ProgressCallback` can display."""

    title: str
    steps: Iterable[Result]

    def __iter__(self) -> Iterator[Result]:
        return iter(self.steps)


def name_stage(progress_callback: ProgressCallback, title: str) -> ProgressCallback:
    """Return a callback that passes its steps to `progress_callback` as a `Stage` with `title`."""

    def track_stage[Result](steps: Iterable[Result], total: int, /) -> Iterable[Result]:
        return progress_callback(steps if isinstance(steps, Stage) else Stage(title, steps), total)

    return track_stage


def begin_stage(progress_callback: ProgressCallback, title: str) -> None:
    """Report the start of the stage `title`, which has no steps to count. The job can be cancelled here."""
    list(progress_callback(Stage(title, [None]), 0))


def call_cancellable[Result](
    function: Callable[[], Result], request_stop: Callable[[], object], progress_callback: ProgressCallback
) -> Result:
    """Run `function` on a thread while polling `progress_callback`, and return its result.

    On cancellation, `request_stop` must make `function` return early.
    """
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(function)
        try:
            for _ in progress_callback(iter(lambda: bool(wait([future], _POLL_INTERVAL_SECONDS).done), True), 0):
                pass
        except BaseException:
            request_stop()
            raise
    return future.result()
