"""Clouds from laser scanners and spreadsheets: PTX, XYZ and CSV."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from scanmend.app.core.errors import create_read_error
from scanmend.app.core.hints import Hint
from scanmend.app.core.scan import FIT_SAMPLE_SIZE, check_point_count
from scanmend.app.io.scans.clouds import RawCloud, build_records
from scanmend.app.io.scans.grids import RawGrid
from scanmend.app.io.text import normalise_numbers, parse_columns, parse_table, read_text

_MIN_MATRIX_WIDTH = 24
"""No point list has this many unnamed columns."""
_MAX_MEGABYTES = 8000
"""Enough for `MAX_POINT_COUNT` points at over 100 characters each."""
_MAX_LINE_LENGTH = 1_000_000
_SAMPLE_LINE_COUNT = 30
_PTX_HEADER_LINE_COUNT = 10
_MIN_UPWARD_COSINE = 0.7
"""Rows run upwards if the cosine between their direction and the z axis exceeds this."""


def read_depth_matrix(path: Path) -> RawGrid | None:
    """Read a CSV file with one line of depths per image row. Return None for a point list or another format."""
    if path.suffix.lower() != ".csv":
        return None
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = [*islice(filter(str.strip, iter(lambda: file.readline(_MAX_LINE_LENGTH), "")), _SAMPLE_LINE_COUNT)]
    has_xyz_header = any({"x", "y", "z"} <= {*re.split(r"\W+", line.lower())} for line in lines)
    if has_xyz_header or not lines or len(normalise_numbers(lines[-1]).split()) < _MIN_MATRIX_WIDTH:
        return None
    table = parse_table(read_text(path, _MAX_MEGABYTES))
    check_point_count(table.size)
    return RawGrid(table)


def read_xyz(path: Path) -> RawCloud:
    """Read a text file with one point per line, whose columns are named by a header or begin with x, y and z."""
    text = read_text(path, _MAX_MEGABYTES)
    check_point_count(text.count("\n"))
    if named_columns := parse_columns(text, ("x", "y", "z")):
        return RawCloud(build_records(named_columns))
    table = parse_table(text)
    if table.shape[1] < 3:
        raise ValueError(f"the rows have {table.shape[1]} numbers, but a point needs x, y and z")
    extra_columns = table[:, 3:]
    if extra_columns.size and len(table) > 3 and (np.diff(table[:, 0]) == 1).all():
        raise ValueError("the first column is a row index; add a header row that names the columns x, y and z")
    names = (
        ["intensity"]
        if extra_columns.shape[1] == 1
        else [f"column{index + 4}" for index in range(extra_columns.shape[1])]
    )
    if extra_columns.shape[1] in (3, 4) and extra_columns[:, -3:].min() >= 0 and extra_columns[:, -3:].max() > 1:
        names = ["intensity", "red", "green", "blue"][-extra_columns.shape[1] :]
    return RawCloud(build_records(dict(zip(("x", "y", "z", *names), table.T, strict=True))))


def compute_upright_pixels(
    points: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """Return flat pixel indices that show the scan upright and unmirrored, whatever the sweep direction.

    `points` is N x 3 with z up, at the N `rows` and `columns` of a grid of `shape` (height, width).
    """
    sample_indices = np.flatnonzero(np.nan_to_num(points).any(axis=1))
    sample_indices = sample_indices[:: len(sample_indices) // FIT_SAMPLE_SIZE | 1]
    rays = points[sample_indices] / np.linalg.norm(points[sample_indices], axis=1, keepdims=True)
    gradient_x, gradient_y, _ = np.linalg.lstsq(
        np.column_stack([columns[sample_indices], rows[sample_indices], np.ones(len(sample_indices))]), rays
    )[0]
    is_bottom_up = gradient_y[2] > _MIN_UPWARD_COSINE * np.linalg.norm(gradient_y)
    is_mirrored = np.cross(gradient_x, gradient_y) @ rays.sum(axis=0) < 0
    rows, columns = (
        shape[0] - 1 - rows if is_bottom_up else rows,
        shape[1] - 1 - columns if is_bottom_up != is_mirrored else columns,
    )
    return rows * shape[1] + columns


def read_ptx(path: Path) -> RawCloud:
    """Read a PTX file that contains exactly one scan."""
    scans = iterate_ptx_scans(path)
    first_scan = next(scans, None)
    if first_scan is None:
        raise ValueError("the file contains no scans")
    if next(scans, None):
        raise create_read_error(path, "the file contains several scans", Hint.UNPACK_RECORDING)
    return first_scan


def iterate_ptx_scans(path: Path) -> Iterator[RawCloud]:
    """Yield the scans of a Leica PTX file. Each grid is column-major and bottom-up, and each pose is transposed."""
    lines = filter(str.strip, io.StringIO(read_text(path, _MAX_MEGABYTES)))
    while header_lines := list(islice(lines, _PTX_HEADER_LINE_COUNT)):
        yield _parse_ptx_scan(header_lines, lines)


def _parse_ptx_scan(header_lines: list[str], lines: Iterator[str]) -> RawCloud:
    width, height = int(header_lines[0]), int(header_lines[1])
    check_point_count(width * height)
    table = parse_table("".join(islice(lines, width * height)))
    if len(table) != width * height:
        raise ValueError(f"the file is truncated: it contains {len(table):,} of {width * height:,} points")
    fields = build_records(dict(zip(("x", "y", "z", "intensity", "red", "green", "blue"), table.T, strict=False)))
    columns, rows = np.divmod(np.arange(width * height), height)
    pixel_indices = compute_upright_pixels(table[:, :3], height - 1 - rows, columns, (height, width))
    return RawCloud(
        fields, (height, width), pixel_indices, 1.0, pose=parse_table("".join(header_lines[6:])).reshape(4, 4).T
    )
