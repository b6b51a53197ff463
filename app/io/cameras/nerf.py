"""The `transforms.json` of NeRF, Instant NGP and nerfstudio."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from scanmend.app.core.distortion import DISTORTION_TERMS
from scanmend.app.core.photo_camera import PhotoCamera
from scanmend.app.io.cameras.camera_models import create_camera, get_parameter_names
from scanmend.app.io.cameras.photo_names import PhotoSizes, match_photos
from scanmend.app.io.sidecars import list_directory
from scanmend.app.io.text import read_text

_NUMERIC_FIELDS = {"w", "h", "fl_x", "fl_y", "cx", "cy", "camera_angle_x", "camera_angle_y", *DISTORTION_TERMS}
_NERFSTUDIO_TERMS = ("k1", "k2", "k3", "k4", "p1", "p2")
"""The order in nerfstudio's `distortion_params`, which is not OpenCV's."""


def find_transforms(directory: Path, photo_directory: Path) -> Path | None:
    """Return the camera file in `directory`; for a `photo_directory` named `train`, that is `transforms_train.json`."""
    files = list_directory(directory)
    return files.get(f"transforms_{photo_directory.name.lower()}.json") or files.get("transforms.json")


def read_transforms(path: Path, sizes: PhotoSizes) -> dict[Path, PhotoCamera]:
    """Read the cameras of the photos in `sizes`. A frame's fields override the top-level fields."""
    content = json.loads(read_text(path))
    photos = match_photos((frame["file_path"] for frame in content["frames"]), sizes)
    cameras = {}
    for frame in content["frames"]:
        if photo := photos.get(frame["file_path"]):
            fields = _validate_fields(_expand_distortion_params(content) | _expand_distortion_params(frame))
            size = fields.get("w", sizes[photo][0]), fields.get("h", sizes[photo][1])
            fx = _get_focal_length(fields, "x", size[0])
            fy = _get_focal_length(fields, "y", size[1])
            if not (fx or fy):
                raise ValueError("the file has no focal length: none of fl_x, fl_y, camera_angle_x and camera_angle_y")
            parameters = fields | {"fx": fx or fy, "fy": fy or fx}
            cameras[photo] = create_camera(parameters, _invert_opengl_pose(frame["transform_matrix"]), size)
    return cameras


def _expand_distortion_params(fields: dict[str, Any]) -> dict[str, Any]:
    coefficients = fields.get("distortion_params")
    if coefficients is None:
        return fields
    if len(coefficients) != len(_NERFSTUDIO_TERMS):
        raise ValueError(
            f"distortion_params has {len(coefficients)} numbers, and not the six {', '.join(_NERFSTUDIO_TERMS)}"
        )
    return fields | dict(zip(_NERFSTUDIO_TERMS, coefficients, strict=True))


def _validate_fields(fields: dict[str, Any]) -> dict[str, Any]:
    model = "FISHEYE" if fields.get("is_fisheye") else fields.get("camera_model", "PINHOLE")
    get_parameter_names(model)
    for key in fields.keys() & _NUMERIC_FIELDS:
        if not isinstance(fields[key], int | float) or not math.isfinite(fields[key]):
            raise ValueError(f"{key} is {json.dumps(fields[key])}, which is not a number")
    return fields


def _get_focal_length(fields: dict[str, Any], axis: str, pixel_count: float) -> float | None:
    """Return the focal length in pixels along `axis`, on which the image measures `pixel_count`."""
    angle = fields.get(f"camera_angle_{axis}")
    return fields.get(f"fl_{axis}") or (pixel_count / 2 / math.tan(angle / 2) if angle else None)


def _invert_opengl_pose(transform_matrix: list[list[float]]) -> np.ndarray:
    """Return the 3 x 4 inverse of `transform_matrix`, which may be scaled and has y up and z backward."""
    to_world = np.array(transform_matrix, float)[:3] * (1, -1, -1, 1)
    axes = to_world[:, :3]
    rotation = (axes / np.linalg.norm(axes, axis=0).clip(1e-30)).T
    return np.column_stack([rotation, -rotation @ to_world[:, 3]])
