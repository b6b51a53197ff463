"""The camera-to-robot transform of a workcell: parsing and validation."""

import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.core.hints import Hint
from scanmend.app.core.scan import Scan
from scanmend.app.io.text import MAX_SIDECAR_MEGABYTES, parse_table, read_text

METRES_PER_ROBOT_UNIT = {"mm": 0.001, "m": 1.0}
_ROTATION_TOLERANCE = 0.002
"""Accepts a rotation that is rounded to three decimals."""
_DISTANCE_RANGE_METRES = (0.01, 50)
"""A camera that is nearer to the robot's origin, or further from it, implies a wrong unit."""
_VIEWER_FRAME = np.diag([1, -1, -1, 1])
"""RealSense reverses y and z in the files that it writes, but it is calibrated in its optical frame."""
_LIST_START = re.compile(r"(\[|^ *- )\s*[-+.]?\d", re.MULTILINE)
"""A bracket or a YAML item's dash, before a number."""
_NUMBER_OR_WORD = re.compile(r"(?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)|\w+", re.IGNORECASE)

type Matrix = tuple[tuple[float, ...], ...]


def validate_rigid_transform(rows: Any) -> np.ndarray:
    """Return 3 or 4 `rows` of 4 numbers as a 4 x 4 array. Raise `ValueError` unless they are a rigid transform."""
    matrix = np.array(rows, float)
    if not np.isfinite(matrix).all():
        raise ValueError("it contains NaN or infinity")
    if matrix.shape not in ((3, 4), (4, 4)):
        raise ValueError(f"expected 3 or 4 rows of 4 finite numbers, but the shape is {matrix.shape}")
    matrix = np.vstack([matrix, (0, 0, 0, 1)])[:4]
    if not np.allclose(matrix[3], (0, 0, 0, 1)):
        raise ValueError(f"the last row is {matrix[3].tolist()}, expected 0 0 0 1. The matrix may be transposed")
    rotation = matrix[:3, :3]
    if (error := np.abs(rotation @ rotation.T - np.eye(3)).max()) > _ROTATION_TOLERANCE:
        raise ValueError(f"the upper left 3 x 3 is not a rotation: R R^T differs from the identity by {error:.3g}")
    if np.linalg.det(rotation) < 0:
        raise ValueError("the upper left 3 x 3 is a reflection, and both frames must be right-handed")
    return matrix


def _parse_matrix_text(text: str) -> np.ndarray:
    """Parse a table, or else the only list of 12 or 16 numbers in JSON, YAML, or the output of NumPy or MATLAB."""
    text = re.sub(r"(?m)(^|\s)#\s.*", "", text).replace("\N{MINUS SIGN}", "-")
    if not _LIST_START.search(text):
        return parse_table(text)
    groups = groupby(_NUMBER_OR_WORD.finditer(text), lambda token: bool(token["number"]))
    number_lists = [[float(token[0]) for token in tokens] for is_number, tokens in groups if is_number]
    matrices = [numbers for numbers in number_lists if len(numbers) in (12, 16)]
    if len(matrices) != 1:
        raise ValueError(f"expected one list of 12 or 16 numbers, but there are {len(matrices)}")
    return np.reshape(matrices[0], (-1, 4))


def parse_camera_to_robot(text: str, unit: str) -> Matrix:
    """Parse the row-major matrix in `text`, whose translation is in `unit`. Return it in metres."""
    if unit not in METRES_PER_ROBOT_UNIT:
        raise ScanmendError(f"The unit of the camera-to-robot matrix is {unit!r}, expected mm or m.")
    try:
        table = _parse_matrix_text(text)
        matrix = validate_rigid_transform(
            table.reshape(-1, 4) if table.size in (12, 16) and 3 not in table.shape[1:] else table
        )
    except (ValueError, TypeError) as error:
        raise ScanmendError(f"The camera-to-robot matrix is invalid: {error}.") from None
    matrix[:3, 3] *= METRES_PER_ROBOT_UNIT[unit]
    distance = np.linalg.norm(matrix[:3, 3])
    if distance and not _DISTANCE_RANGE_METRES[0] <= distance <= _DISTANCE_RANGE_METRES[1]:
        raise ScanmendError(
            f"With its translation in {unit}, the camera-to-robot matrix puts the camera {distance:,.4g} m from the "
            "robot's origin. Check the unit."
        )
    left, _, right = np.linalg.svd(matrix[:3, :3])
    matrix[:3, :3] = left @ right  # the nearest exact rotation
    return tuple(map(tuple, matrix.tolist()))


def read_camera_to_robot(path: Path, unit: str) -> Matrix:
    """Apply `parse_camera_to_robot` to the text file at `path`."""
    with wrap_read_errors(path):
        return parse_camera_to_robot(read_text(path, MAX_SIDECAR_MEGABYTES), unit)


def compute_scan_to_robot(camera_to_robot: Sequence[Sequence[float]] | None, scan: Scan) -> np.ndarray:
    """Return the 4 x 4 transform from the camera frame of `scan` to the robot's. Raise `ScanmendError` if it has none.

    A scanner is calibrated in the frame in which it writes points. The camera that is fitted to them can lie elsewhere.
    """
    if camera_to_robot is None:
        raise ScanmendError("The workcell has no camera-to-robot matrix.", hint=Hint.SET_ROBOT_FRAME)
    if np.linalg.det(scan.source_transform) < 0:
        raise ScanmendError("A scan with a mirrored grid has no poses in the robot's frame. Export it unmirrored.")
    if np.allclose(scan.source_transform, _VIEWER_FRAME, atol=1e-3):
        return np.array(camera_to_robot)
    return np.array(camera_to_robot) @ scan.source_transform


def describe_camera_position(camera_to_robot: Matrix) -> str:
    """Return a sentence from which a user can tell an inverted matrix, or a wrong unit."""
    matrix = np.array(camera_to_robot)
    position = ", ".join(f"{1000 * value:z.1f}" for value in matrix[:3, 3])
    direction = ", ".join(f"{value:z.2f}" for value in matrix[:3, 2])
    return f"In the robot's frame, the camera is at ({position}) mm and looks along ({direction})."
