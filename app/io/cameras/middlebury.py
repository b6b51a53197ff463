"""Middlebury's `*_par.txt`: a line for each photo with its name, then K, R and t from the world to the camera."""

import re
from pathlib import Path

import numpy as np

from scanmend.app.core.photo_camera import PhotoCamera
from scanmend.app.io.cameras.photo_names import PhotoSizes, match_photos
from scanmend.app.io.sidecars import list_directory
from scanmend.app.io.text import normalise_numbers, read_text

_LINE_PATTERN = re.compile(r'\s*"?([^#\s].*?\.[a-z]{3,4})"?[\s,;|]+([-+"\d].*)', re.I)
_VALUE_COUNT = 9 + 9 + 3


def find_middlebury(directory: Path, _photo_directory: Path) -> Path | None:
    """Return the first `*_par.txt` file in `directory`, if there is one."""
    return next((path for name, path in sorted(list_directory(directory).items()) if name.endswith("_par.txt")), None)


def read_middlebury(path: Path, sizes: PhotoSizes) -> dict[Path, PhotoCamera]:
    """Read one camera per line, as a photo name followed by K, R and t, and return them by photo path."""
    cameras = {}
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        if match := _LINE_PATTERN.match(line):
            values = np.array(normalise_numbers(match[2]).split(), float)
            if len(values) != _VALUE_COUNT:
                raise ValueError(f"line {line_number} has {len(values)} numbers, and K, R and t are {_VALUE_COUNT}")
            intrinsics = values[:9].reshape(3, 3) / (values[8] or 1)
            pose = np.column_stack([values[9:18].reshape(3, 3), values[18:]])
            cameras[match[1]] = PhotoCamera(intrinsics, pose)
    return {photo: cameras[name] for name, photo in match_photos(cameras, sizes).items()}


def encode_middlebury(projections: dict[str, np.ndarray]) -> bytes:
    """Encode 3 x 4 world-to-pixel `projections`, keyed by photo name."""
    lines = [str(len(projections))]
    for name, projection in projections.items():
        camera = PhotoCamera.from_projection(projection)
        numbers = *camera.intrinsics.flat, *camera.pose[:, :3].flat, *camera.pose[:, 3]
        lines.append(" ".join([name, *(f"{number:.9g}" for number in numbers)]))
    return "\n".join([*lines, ""]).encode(errors="replace")
