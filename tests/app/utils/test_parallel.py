from pathlib import Path, PurePath

import pytest

from scanmend import ScanmendError
from scanmend.app.core.hints import Hint
from scanmend.app.utils.parallel import parallel_map, run_job
from scanmend.app.utils.progress import CancelledError


def test_parallel_map_continues_after_internal_error():
    job_results = list(parallel_map(lambda divisor: 6 // divisor, [2, 0, 3]))
    assert [job_result.result for job_result in job_results] == [3, None, 2]
    assert "0 failed: internal error (ZeroDivisionError" in str(job_results[1].error)


def test_parallel_map_propagates_cancellation():
    def cancel_job(_job):
        raise CancelledError

    with pytest.raises(CancelledError):
        list(parallel_map(cancel_job, "abc"))


@pytest.mark.parametrize(
    ("path", "expected_text"),
    [(None, "a.png: invalid"), (Path("camera.json"), "a.png: invalid"), (Path("scans/a.png"), "invalid")],
)
def test_run_job_prefixes_name_unless_error_has_job_path(path, expected_text):
    def raise_error(_job):
        raise ScanmendError("invalid", path=path, hint=Hint.SELECT_CAMERA)

    error = run_job(raise_error, PurePath("a.png")).error
    assert (error.text, error.hint) == (expected_text, Hint.SELECT_CAMERA)
