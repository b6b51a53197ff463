import numpy as np
import pye57
import pytest
from scan_files import DEPTH_METRES, LATIN_1_NAME, VALID_POINTS, requires_byte_file_names

from scanmend import ScanmendError, read_scan


def write_structured_e57(path, coordinates, rows, columns):
    fields = {f"cartesian{axis}": values.astype(float) for axis, values in zip("XYZ", coordinates, strict=True)}
    with pye57.E57(str(path), mode="w") as file:
        file.write_scan_raw({**fields, "rowIndex": rows.astype(np.uint16), "columnIndex": columns.astype(np.uint16)})
    return path


def test_read_e57_keeps_grid(tmp_path):
    path = write_structured_e57(tmp_path / "a.e57", VALID_POINTS.T, *np.nonzero(DEPTH_METRES))
    np.testing.assert_allclose(read_scan(path).depth, DEPTH_METRES, rtol=1e-5)


@pytest.mark.parametrize(("elevation_sign", "azimuth_sign"), [(1, 1), (1, -1), (-1, 1), (-1, -1)])
def test_read_e57_orients_any_sweep_upright(tmp_path, elevation_sign, azimuth_sign):
    rows, columns = np.mgrid[:21, :31].reshape(2, -1)
    slope_z, slope_y = 0.01 * elevation_sign * (rows - 10), 0.01 * azimuth_sign * (columns - 15)
    x = np.where((slope_z > 0.05) & (slope_y > 0.1), 4, 5.0)
    depth = read_scan(write_structured_e57(tmp_path / "a.e57", (x, x * slope_y, x * slope_z), rows, columns)).depth
    assert [depth[0, 0], depth[0, -1], depth[-1, 0]] == pytest.approx([4, 5, 5], abs=0.01)


@requires_byte_file_names
def test_read_e57_rejects_non_utf8_name(tmp_path):
    (tmp_path / f"{LATIN_1_NAME}.e57").write_bytes(b"ASTM-E57")
    with pytest.raises(ScanmendError, match="UTF-8; rename the file"):
        read_scan(tmp_path / f"{LATIN_1_NAME}.e57")
