import numpy as np
import pytest
from scan_files import DEPTH_METRES, VALID_POINTS
from scenes import create_blocks_scan

from scanmend import ScanmendError, read_scan
from scanmend.app.core.hints import Hint

TEXT_VARIANTS = {
    "spaces": lambda text: text,
    "commas": lambda text: text.replace(" ", ","),
    "units and notes": lambda text: (
        "//X;Y;Z;Note\nm;m;m;\n" + text.replace(" ", ";").replace(".", ",").replace("\n", ";looks fine\n")
    ),
    "commas and spaces": lambda text: text.replace(" ", ", "),
    "tabs and CRLF": lambda text: text.replace(" ", "\t").replace("\n", "\r\n"),
    "decimal commas": lambda text: text.replace(" ", ";").replace(".", ","),
    "title": lambda text: "\ufeffScan of 3 May, 2 blocks\n\nX [m],Y [m],Z [m]\n" + text.replace(" ", ",") + ",,\n\n",
    "quoted": lambda text: (
        '"x","y","z"\n' + "".join('"' + line.replace(" ", '","') + '"\n' for line in text.splitlines())
    ),
    "index column": lambda text: (
        "id,x,y,z\n" + "".join(f"{index},{line.replace(' ', ',')}\n" for index, line in enumerate(text.splitlines()))
    ),
}


def test_read_ptx_uses_column_order_and_pose(tmp_path):
    points = create_blocks_scan().points[::-1].transpose(1, 0, 2).reshape(-1, 3)
    header = "161\n121\n5 6 7\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n5 6 7 1\n"
    (tmp_path / "a.ptx").write_text(header + "".join(f"{x} {y} {z} 0.5\n" for x, y, z in points))
    scan = read_scan(tmp_path / "a.ptx")
    np.testing.assert_allclose(scan.depth, DEPTH_METRES, rtol=1e-5)
    assert scan.pose[:3, 3].tolist() == [5, 6, 7]


def test_read_ptx_rejects_several_scans(tmp_path):
    (tmp_path / "a.ptx").write_text(2 * "1\n1\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n1 2 3\n")
    with pytest.raises(ScanmendError) as raised:
        read_scan(tmp_path / "a.ptx")
    assert raised.value.hint is Hint.UNPACK_RECORDING


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
def test_read_xyz_accepts_text_variant(tmp_path, variant):
    text = "".join(f"{x:.6f} {y:.6f} {z:.6f}\n" for x, y, z in VALID_POINTS)
    (tmp_path / "a.csv").write_bytes(TEXT_VARIANTS[variant](text).encode())
    np.testing.assert_allclose(read_scan(tmp_path / "a.csv").depth, DEPTH_METRES, rtol=1e-5)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("title\n1 2 3\n\n4 five 6\n", "line 4 contains 'five'"),
        ("x,y,z\n1,2,3\n#DIV/0!,5,6\n", "line 3 contains 'DIV/0!'"),
        ("n/a 2 3\n4 5 6\n", "line 1 contains 'n/a'"),
        ("x,y,z,i\n1,,3,9\n4,,6,9\n", "line 2 contains ''"),
        ("x,y,z\n1,5,2,5,3,5\n", "names 3 columns"),
        ("0 5 5 5\n1 6 5 5\n2 5 6 5\n3 5 5 6\n", "row index"),
    ],
)
def test_read_xyz_reports_invalid_line(tmp_path, text, expected_message):
    (tmp_path / "a.xyz").write_text(text)
    with pytest.raises(ScanmendError, match=expected_message):
        read_scan(tmp_path / "a.xyz")


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_read_depth_matrix_accepts_separator(tmp_path, separator):
    np.savetxt(tmp_path / "a.csv", DEPTH_METRES, "%g", separator, "\r\n")
    assert read_scan(tmp_path / "a.csv").depth == pytest.approx(DEPTH_METRES)
