"""COLMAP's models, as text or binary: `cameras` contains the intrinsics, and `images` each photo's pose."""

import os
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.core.photo_camera import PhotoCamera
from scanmend.app.io.cameras.camera_models import create_camera, encode_parameters, get_parameter_names
from scanmend.app.io.cameras.photo_names import PhotoSizes, match_photos
from scanmend.app.io.sidecars import list_directory
from scanmend.app.io.text import read_text

_MODEL_DIRECTORIES = (".", "sparse", "sparse/0", "colmap", "colmap/sparse/0")
_MODEL_NAMES = ("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "OPENCV_FISHEYE", "FULL_OPENCV")
"""Indexed by the model id of a binary file. Higher ids are all fisheye or wide-angle models."""
_POINT_BYTES = 24
"""An image point is x, y and the id of its 3D point."""

_Intrinsics = tuple[int, str, tuple[float, ...]]
"""A camera's id, its model, and its width, height and parameters."""
_Pose = tuple[str, int, tuple[float, ...]]
"""A photo's name, its camera's id, and a quaternion (w first) and translation from the world to the camera."""


def find_colmap(directory: Path, _photo_directory: Path) -> Path | None:
    """Return the `images.txt` or `images.bin` of a model in one of the standard subdirectories."""
    for files in (list_directory(directory / name) for name in _MODEL_DIRECTORIES):
        for suffix in (".txt", ".bin"):
            if {f"images{suffix}", f"cameras{suffix}"} <= files.keys():
                return files[f"images{suffix}"]
    return None


def read_colmap(path: Path, sizes: PhotoSizes) -> dict[Path, PhotoCamera]:
    """Read the cameras of the photos in `sizes`. `path` is `images.txt` or `images.bin`."""
    from scipy.spatial.transform import Rotation

    is_text = path.suffix.lower() == ".txt"
    cameras_file = list_directory(path.parent)[f"cameras{path.suffix.lower()}"]
    with wrap_read_errors(cameras_file):
        rows = _read_text_intrinsics(cameras_file) if is_text else _read_binary_intrinsics(cameras_file)
        intrinsics = {camera_id: (model, numbers) for camera_id, model, numbers in rows}
    poses = list(_read_text_poses(path) if is_text else _read_binary_poses(path))
    photos = match_photos((name for name, _, _ in poses), sizes)
    cameras = {}
    for name, camera_id, numbers in poses:
        if camera_id not in intrinsics:
            raise ValueError(f"{cameras_file.name} has no camera {camera_id}")
        if name in photos:
            model, (width, height, *values) = intrinsics[camera_id]
            pose = np.column_stack([Rotation.from_quat(numbers[:4], scalar_first=True).as_matrix(), numbers[4:]])
            parameters = dict(zip(get_parameter_names(model), values, strict=True))
            cameras[photos[name]] = create_camera(parameters, pose, (width, height))
    return cameras


def _read_text_intrinsics(path: Path) -> Iterator[_Intrinsics]:
    for line in read_text(path).splitlines():
        tokens = line.split()
        if len(tokens) > 4 and tokens[0].isdigit():
            names = get_parameter_names(tokens[1])
            if len(tokens) != 4 + len(names):
                raise ValueError(f"camera {tokens[0]} needs a width, a height and {', '.join(names)}")
            yield int(tokens[0]), tokens[1], tuple(map(float, tokens[2:]))


def _read_text_poses(path: Path) -> Iterator[_Pose]:
    for line in read_text(path).splitlines():
        tokens = line.split(maxsplit=9)
        # A line of image points, which may or may not follow each photo's, ends in a number and not in a suffix.
        if len(tokens) == 10 and tokens[0].isdigit() and re.search(r"\.[a-z]{3,4}\s*$", line[-20:], re.I):
            yield tokens[9].strip(), int(tokens[8]), tuple(map(float, tokens[1:8]))


def _read_struct(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    content = file.read(struct.calcsize(layout))
    if len(content) < struct.calcsize(layout):
        raise ValueError("the file is truncated or corrupt")
    return struct.unpack(layout, content)


def _read_binary_intrinsics(path: Path) -> Iterator[_Intrinsics]:
    with path.open("rb") as file:
        for _ in range(*_read_struct(file, "<Q")):
            camera_id, model_id, width, height = _read_struct(file, "<IIQQ")
            model = _MODEL_NAMES[model_id] if model_id < len(_MODEL_NAMES) else f"number {model_id}"
            yield camera_id, model, (width, height, *_read_struct(file, f"<{len(get_parameter_names(model))}d"))


def _read_binary_poses(path: Path) -> Iterator[_Pose]:
    file_size = path.stat().st_size
    with path.open("rb") as file:
        for _ in range(*_read_struct(file, "<Q")):
            _, *numbers, camera_id = _read_struct(file, "<I7dI")
            name = b"".join(iter(lambda: _read_struct(file, "c")[0], b"\0"))
            (point_count,) = _read_struct(file, "<Q")
            if file.tell() + point_count * _POINT_BYTES > file_size:
                raise ValueError("the file is truncated or corrupt")
            file.seek(point_count * _POINT_BYTES, os.SEEK_CUR)
            yield name.decode(errors="surrogateescape"), camera_id, tuple(numbers)


def encode_colmap(cameras: Mapping[str, PhotoCamera], warnings: Sequence[str] = ()) -> dict[str, bytes]:
    """Encode `cameras`, keyed by photo name, as a text model with no points. Their intrinsics must be triangular.

    `warnings` become the first comments of `images.txt`.
    """
    from scipy.spatial.transform import Rotation

    camera_ids: dict[str, int] = {}
    images = ["# IMAGE_ID, QW, QX, QY, QZ, TX, TY, TZ, CAMERA_ID, NAME", "# POINTS2D[] as (X, Y, POINT3D_ID)"]
    for image_id, (name, camera) in enumerate(cameras.items(), 1):
        model, parameters = encode_parameters(camera)
        camera_id = camera_ids.setdefault(
            f"{model} {_format_numbers(*camera.size or (), *parameters)}", len(camera_ids) + 1
        )
        quaternion = Rotation.from_matrix(camera.pose[:, :3]).as_quat(canonical=True, scalar_first=True)
        images += [f"{image_id} {_format_numbers(*quaternion, *camera.pose[:, 3])} {camera_id} {name}", ""]
    files = {
        "cameras.txt": [
            "# CAMERA_ID, MODEL, WIDTH, HEIGHT, PARAMS[]",
            *(f"{row_id} {row}" for row, row_id in camera_ids.items()),
        ],
        "images.txt": [*(f"# WARNING: {warning}" for warning in warnings), *images],
        "points3D.txt": ["# POINT3D_ID, X, Y, Z, R, G, B, ERROR, TRACK[] as (IMAGE_ID, POINT2D_IDX)"],
    }
    return {name: "\n".join([*lines, ""]).encode(errors="surrogateescape") for name, lines in files.items()}


def _format_numbers(*numbers: float) -> str:
    return " ".join(f"{number:.12g}" for number in numbers)
