"""Parsers of pose files. Each returns 4 x 4 matrices from a scan's frame to the world."""

import json
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from scanmend.app.io.text import normalise_numbers, parse_table

Poses = dict[str | int | float, np.ndarray]
"""By the scan's name in lower case (text), by its index in the sequence (integer), or by time in seconds (float)."""

_TUM_COLUMN_COUNT = 8
_ROWS_PER_ENTRY = 5
"""In `.aln` and `.log` files, a header line precedes the four rows of each matrix."""


def _compose_pose(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    return np.vstack([np.column_stack([rotation, translation]), (0, 0, 0, 1)])


def _convert_quaternions(quaternions: np.ndarray) -> np.ndarray:
    """Convert `quaternions` (..., 4) in the order x, y, z, w to rotation matrices (..., 3, 3)."""
    from scipy.spatial.transform import Rotation

    return Rotation.from_quat(quaternions).as_matrix()


def _split_rows(text: str) -> list[list[str]]:
    return [tokens for line in text.splitlines() if (tokens := line.partition("#")[0].split())]


def parse_matrices(text: str) -> Poses:
    """Parse one matrix, KITTI's matrix on each row, or TUM's rows of time, translation and quaternion."""
    table = parse_table(text)
    if table.shape[1] == _TUM_COLUMN_COUNT:
        rotations = _convert_quaternions(table[:, 4:])
        return {
            float(row[0]): _compose_pose(rotation, row[1:4]) for row, rotation in zip(table, rotations, strict=True)
        }
    if table.shape[1] not in (12, 16) and table.shape not in ((3, 4), (4, 4)):
        raise ValueError(f"a pose has 4 rows of 4 numbers, not {len(table)} of {table.shape[1]}")
    matrices = table if table.shape[1] > 4 else [table]
    return {index: np.vstack([matrix.reshape(-1, 4), (0, 0, 0, 1)])[:4] for index, matrix in enumerate(matrices)}


def _parse_stanford(text: str) -> Poses:
    """Parse `bmesh` lines: a name, a translation, and the quaternion of the inverse rotation."""
    poses: Poses = {}
    for name, values_text in re.findall(r"^\s*bmesh\s+(.+?)((?:\s+[-+.,\de]+){7})\s*$", text, re.M | re.I):
        numbers = np.array(normalise_numbers(values_text).split(), float)
        poses[name.lower().removesuffix(".ply")] = _compose_pose(_convert_quaternions(numbers[3:]).T, numbers[:3])
    return poses


def _parse_meshlab(text: str) -> Poses:
    """Parse the scan count, then each scan's path and matrix."""
    rows = _split_rows(text)
    poses: Poses = {}
    for start in range(1, _ROWS_PER_ENTRY * int(rows[0][0]), _ROWS_PER_ENTRY):
        name = Path(" ".join(rows[start]).replace("\\", "/")).stem.lower()
        tokens = (token for row in rows[start + 1 : start + _ROWS_PER_ENTRY] for token in row)
        poses[name] = np.array(normalise_numbers(" ".join(tokens)).split(), float).reshape(4, 4)
    return poses


def _parse_log(text: str) -> Poses:
    """Parse a trajectory of Open3D or Redwood."""
    rows = [row for row in _split_rows(normalise_numbers(text)) if re.match(r"[-+.\d]", row[0])]
    starts = range(0, len(rows), _ROWS_PER_ENTRY)
    return {
        index: np.array(rows[start + 1 : start + _ROWS_PER_ENTRY], float).reshape(4, 4)
        for index, start in enumerate(starts)
    }


def _parse_json(text: str) -> Poses:
    """Parse world-to-camera matrices: Open3D's column-major trajectory, or BOP's cameras in millimetres."""
    content = json.loads(text)
    if "parameters" in content:
        views = enumerate(content["parameters"])
        return {index: np.linalg.inv(np.reshape(view["extrinsic"], (4, 4)).T) for index, view in views}
    return {
        frame: np.linalg.inv(_compose_pose(np.reshape(view["cam_R_w2c"], (3, 3)), np.ravel(view["cam_t_w2c"]) / 1000))
        for frame, view in content.items()
        if isinstance(view, dict) and "cam_R_w2c" in view
    }


POSE_PARSERS: dict[str, Callable[[str], Poses]] = {
    ".conf": _parse_stanford,
    ".aln": _parse_meshlab,
    ".log": _parse_log,
    ".json": _parse_json,
}
"""Keyed by suffix. The default is `parse_matrices`."""
