"""Find a scan's pose in sidecar and trajectory files."""

import re
from functools import lru_cache
from pathlib import Path

import numpy as np

from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.core.photo_camera import is_rotation
from scanmend.app.io.cameras.pose_formats import POSE_PARSERS, Poses, parse_matrices
from scanmend.app.io.sidecars import (
    SAME_FRAME_SECONDS,
    find_sidecars,
    get_frame_key,
    get_natural_sort_key,
    list_directory,
    list_sequence_directories,
    parse_timestamp,
)
from scanmend.app.io.text import MAX_SIDECAR_MEGABYTES, read_text

_TRAJECTORY_NAME_PATTERN = re.compile(
    r"\.(conf|aln)$|(traj|odom|pose).*\.log$|^(groundtruth|poses)\.txt$|trajectory\.(json|txt)$|^scene_camera"
)


def find_pose(scan: Path) -> np.ndarray | None:
    """Return the 4 x 4 matrix from the frame of `scan` to the world, from a sidecar file or else a trajectory."""
    if path := next(find_sidecars(scan, ".pose.txt", "_pose.txt", "-pose.txt", ".pose"), None):
        return read_poses(path).get(0)
    for directory in list_sequence_directories(scan):
        files = list_directory(directory)
        for pose_directory in (files[name] for name in ("pose", "poses") if name in files):
            if path := list_directory(pose_directory).get(f"{get_frame_key(scan)}.txt"):
                return read_poses(path).get(0)
        for path in _list_trajectories(directory, directory.stat().st_mtime_ns):
            if (pose := _look_up_pose(read_poses(path), scan)) is not None:
                return pose
    return None


def read_poses(path: Path) -> Poses:
    """Return all poses in the file at `path`, cached by its modification time."""
    with wrap_read_errors(path):
        return _read_cached_poses(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=16)
def _read_cached_poses(path: Path, _modified_ns: int) -> Poses:
    parse = POSE_PARSERS.get(path.suffix.lower(), parse_matrices)
    poses = parse(read_text(path, MAX_SIDECAR_MEGABYTES))
    # ScanNet and others mark a lost frame with infinities.
    poses = {key: pose for key, pose in poses.items() if np.isfinite(pose).all()}
    if not all(is_rotation(pose[:3, :3]) and np.allclose(pose[3], (0, 0, 0, 1)) for pose in poses.values()):
        raise ValueError("a pose is a rotation and a translation, in a 4 x 4 matrix that ends in the row 0 0 0 1")
    return poses


@lru_cache(maxsize=64)
def _list_trajectories(directory: Path, _modified_ns: int) -> list[Path]:
    """List the trajectory files in `directory`. Odometry drifts, so it is sorted last."""
    files = list_directory(directory).items()
    paths = [path for name, path in files if _TRAJECTORY_NAME_PATTERN.search(name) and not name.startswith(".")]
    return sorted(paths, key=lambda path: ("odom" in path.name.lower(), path.name))


def _look_up_pose(poses: Poses, scan: Path) -> np.ndarray | None:
    first_key = next(iter(poses), "")
    if isinstance(first_key, str):
        return poses.get(scan.stem.lower(), poses.get(scan.stem.lstrip("0") or "0"))
    if isinstance(first_key, float):
        capture_time = parse_timestamp(scan) or 0
        nearest = min(poses, key=lambda time: abs(float(time) - capture_time))
        return poses[nearest] if abs(float(nearest) - capture_time) < SAME_FRAME_SECONDS else None
    directory = scan.absolute().parent
    name = scan.name.lower()
    indices = _index_frames(directory, directory.stat().st_mtime_ns, name.removeprefix(get_frame_key(scan)))
    # If the counts differ, the correspondence of poses to frames is unknown.
    return poses.get(indices[name]) if len(indices) == len(poses) else None


@lru_cache(maxsize=16)
def _index_frames(directory: Path, _modified_ns: int, suffix: str) -> dict[str, int]:
    """Map the lower-case name of each file that ends in `suffix` to its index in the sequence."""
    names = sorted((name for name in list_directory(directory) if name.endswith(suffix)), key=get_natural_sort_key)
    return {name: index for index, name in enumerate(names)}
