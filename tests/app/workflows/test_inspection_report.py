import json
import shutil

import numpy as np
import pytest
from brackets import write_cad, write_poses, write_scan

from scanmend import Project, ScanmendError
from scanmend.app.inspection.named_measurements import Measurement, MeasurementKind, store_measurement


def test_inspect_reports_parts_and_measurements_of_renamed_scan(tmp_path, cli):
    scans, name = write_scan(tmp_path / "scans", "a"), "<script>gap</script>"
    cli("import", scans, write_poses(tmp_path / "labels", "a"), "--cad", write_cad(tmp_path / "cad"), "--approve")
    with Project(scans) as project:
        line = Measurement(MeasurementKind.DISTANCE, np.array([3250, 3210]))
        store_measurement(project, project[0], project.read(project[0]), name, line)
        with pytest.raises(ScanmendError, match="already has"):
            store_measurement(project, project[0], project.read(project[0]), name, line)
        project.set_record(project[0], "measurements", "damaged", {"version": 1, "shape": [240, 320]})
    shutil.move(scans / "a.npy", scans / "b&c.npy")
    (scans / "truncated.npy").write_bytes((scans / "b&c.npy").read_bytes()[:500])
    options = "--json", "--html", tmp_path / "report.html", "--title", "<b>Lot 7"
    [record] = json.loads(cli("inspect", scans, *options, status=1).out)
    assert [part["verdict"] for part in record["parts"]] == ["pass", "pass"]
    distance, damaged = record["measurements"]
    assert distance["length_mm"] == pytest.approx(60, abs=0.1)  # 40 pixels of 1.5 mm
    assert "invalid" in damaged["error"]
    report = (tmp_path / "report.html").read_text()
    assert all(text in report for text in ("&lt;script&gt;gap", "&lt;b&gt;Lot 7", "b&amp;c.npy", "not included: 1"))
    assert not any(text in report for text in ("<script", str(tmp_path), "http"))
    assert report.count('href="data:image/jpeg') == 5
