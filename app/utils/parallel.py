"""Thread-parallel map in which the failure of one job does not stop the others."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, Protocol, cast

from scanmend.app.core.errors import ScanmendError, format_error
from scanmend.app.utils.progress import CancelledError

_MAX_DEFAULT_WORKER_COUNT = 8
_MAX_INFERENCE_THREAD_COUNT = 8
_PENDING_JOBS_PER_WORKER = 2


@dataclass(frozen=True)
class JobResult[Job, Result]:
    """A `job` with either its `result` or its `error`."""

    job: Job
    result: Result | None = None
    error: ScanmendError | None = None


def get_cpu_count() -> int:
    """Return the number of cores that this process may use."""
    return os.process_cpu_count() or 1


def get_inference_thread_count() -> int:
    """Return the number of threads for one ONNX Runtime session. `OMP_NUM_THREADS` overrides it."""
    return int(os.environ.get("OMP_NUM_THREADS") or min(get_cpu_count(), _MAX_INFERENCE_THREAD_COUNT))


def run_job[Job, Result](function: Callable[[Job], Result], job: Job) -> JobResult[Job, Result]:
    """Call `function(job)`, and capture any exception except `CancelledError` as an error that names the job."""
    try:
        return JobResult(job, function(job))
    except ScanmendError as error:
        return JobResult(job, error=_add_job_name(error, getattr(job, "name", None)))
    except CancelledError:
        raise
    except Exception as error:
        return create_failed_result(job, format_error(error))


def _add_job_name(error: ScanmendError, job_name: object) -> ScanmendError:
    """Prefix `error` with `job_name`, unless its path is the job's own file or lies in the job's directory."""
    if not isinstance(job_name, str) or job_name == ".":
        return error
    if error.path is not None and PurePosixPath(job_name).name in error.path.parts:
        return error
    return error.with_prefix(job_name)


def try_read[Job, Result](read: Callable[[Job], Result], job: Job) -> Result | None:
    """Return `read(job)`, or None if it raises `ScanmendError`. Other exceptions propagate."""
    try:
        return read(job)
    except ScanmendError:
        return None


def create_failed_result[Job](job: Job, error_message: str) -> JobResult[Job, Any]:
    """Create the result of a `job` that failed with `error_message`."""
    return JobResult(job, error=ScanmendError(f"{getattr(job, 'name', job)} failed: {error_message}"))


def parallel_map[Job, Result](
    function: Callable[[Job], Result], jobs: Iterable[Job], worker_count: int | None = None
) -> Iterator[JobResult[Job, Result]]:
    """Run `function` on `worker_count` threads, and yield the results in the order of `jobs`.

    Few jobs are submitted ahead, which bounds memory and makes cancellation fast.
    """
    worker_count = worker_count or min(get_cpu_count(), _MAX_DEFAULT_WORKER_COUNT)
    pending: deque[Future[JobResult[Job, Result]]] = deque()
    pool = ThreadPoolExecutor(worker_count)
    try:
        for job in jobs:
            pending.append(pool.submit(run_job, function, job))
            if len(pending) > _PENDING_JOBS_PER_WORKER * worker_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


class Executor(Protocol):
    """The interface of `parallel_map`, for local threads or a cluster."""

    def __call__[Job, Result](
        self, function: Callable[[Job], Result], jobs: Iterable[Job], /
    ) -> Iterator[JobResult[Job, Result]]:
        """Yield the result of `function` for each of `jobs`, in order."""


def parallel_map_strict[Job, Result](function: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
    """Yield `function(job)` for each of `jobs` in order, computed in parallel. Raise the first error."""
    for job_result in parallel_map(function, jobs):
        if job_result.error:
            raise job_result.error
        yield cast(Result, job_result.result)
