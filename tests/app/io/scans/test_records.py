import numpy as np
import pytest

from scanmend.app.io.scans import records
from scanmend.app.io.scans.ply import read_ply


@pytest.mark.parametrize("row", ["1.5 -2e-3 nan 7", "1.5\t-2e-3  nan 7 \r", "\n1.5 -2E-3 NaN +7"])
def test_read_records_parallel_parser_matches_serial_parser(tmp_path, monkeypatch, row):
    monkeypatch.setattr(records, "_MIN_PARALLEL_RECORD_COUNT", 0)
    fields = "property float x\nproperty float y\nproperty float z\nproperty uchar red\n"
    header = f"ply\nformat ascii 1.0\nelement vertex 2\n{fields}element camera 1\nproperty float a\nend_header\n"
    (tmp_path / "a.ply").write_text(f"{header}1 2 3 4\n{row}\n9\n")
    np.testing.assert_allclose(read_ply(tmp_path / "a.ply").xyz, [[1, 2, 3], [1.5, -0.002, np.nan]])
    (tmp_path / "a.ply").write_text(f"{header}1 2 3 4\n1,5 2 3x 4\n9\n")
    with pytest.raises(ValueError, match="corrupt"):
        read_ply(tmp_path / "a.ply")
