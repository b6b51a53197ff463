from scanmend import ScanmendError
from scanmend.app.core.hints import Hint, render_message
from scanmend.app.utils.batch_report import BatchReport, SkipReason
from scanmend.app.utils.parallel import JobResult


def test_count_results_keeps_hint_codes():
    error = ScanmendError("No meshes.", hint=Hint.SET_CAD_MESHES)
    job_results = [JobResult("a"), JobResult("b", SkipReason.PROTECTED_LABELS), JobResult("c", error=error)]
    report = BatchReport("Imported").count_results(job_results)
    hint_texts = {Hint.OVERWRITE_LABELS: "Overwrite.", Hint.SET_CAD_MESHES: "Add meshes."}
    expected_summary = "Imported 1 scan. Skipped 1 with drawn or approved labels. Overwrite. 1 failed."
    assert report.format_summary(hint_texts) == expected_summary
    assert render_message(report.errors[0], hint_texts) == "No meshes. Add meshes."
    assert "--replace" in report.summary and "--cad" in report.errors[0]
