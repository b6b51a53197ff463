"""Run a batch on a Dask cluster. Its workers need Scanmend, and the same files under the same paths."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from scanmend.app.core.errors import ScanmendError, create_missing_extra_error, format_cause, format_error
from scanmend.app.utils.parallel import Executor, JobResult, create_failed_result, parallel_map, run_job

_CONNECT_TIMEOUT_SECONDS = 10
_WORKER_TIMEOUT_SECONDS = 30
_PENDING_JOBS_PER_THREAD = 4


@contextmanager
def open_executor(scheduler: str | None) -> Iterator[Executor]:
    """Yield an executor on the Dask scheduler at the address `scheduler`, or on local threads if that is None."""
    if scheduler is None:
        yield parallel_map
        return
    try:
        import cloudpickle
        from distributed import Client, KilledWorker
    except ImportError:
        raise create_missing_extra_error("dask", "Running on a Dask cluster") from None
    try:
        client = Client(scheduler, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise ScanmendError(f"No Dask worker is reachable at {scheduler}: {format_cause(error)}") from error

    def wait_for_result[Job](job: Job, future: Any) -> JobResult[Job, Any]:
        try:
            return JobResult(job, *future.result())
        except KilledWorker:
            return create_failed_result(job, "every Dask worker that ran the job was killed")
        except Exception as error:  # such as a result that cannot be pickled
            return create_failed_result(job, format_error(error))

    def map_jobs[Job, Result](
        function: Callable[[Job], Result], jobs: Iterable[Job], /
    ) -> Iterator[JobResult[Job, Result]]:
        # `function` references a model, so it is sent once to each worker and not with every job.
        function_future = client.scatter(cloudpickle.dumps(function), broadcast=True, hash=False)
        pending_jobs = deque[tuple[Job, Any]]()
        max_pending_count = _PENDING_JOBS_PER_THREAD * sum(client.nthreads().values())
        for job in jobs:
            future = client.submit(_run_pickled_job, function_future, cloudpickle.dumps(job), pure=False)
            pending_jobs.append((job, future))
            if len(pending_jobs) > max_pending_count:
                yield wait_for_result(*pending_jobs.popleft())
        while pending_jobs:
            yield wait_for_result(*pending_jobs.popleft())

    with client:
        yield map_jobs


def _run_pickled_job(pickled_function: bytes, pickled_job: bytes) -> tuple[Any, ScanmendError | None]:
    import cloudpickle

    job_result = run_job(_unpickle_function(pickled_function), cloudpickle.loads(pickled_job))
    return job_result.result, job_result.error


@lru_cache(maxsize=1)
def _unpickle_function(pickled_function: bytes) -> Callable[[Any], Any]:
    import cloudpickle

    return cloudpickle.loads(pickled_function)
