"""Find the cameras of an image set. A new camera format needs only an entry in `CAMERA_FORMATS`."""

from collections.abc import Callable, Sequence
from pathlib import Path

from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.core.photo_camera import PhotoCamera
from scanmend.app.io.cameras import colmap, middlebury, nerf, r2n2
from scanmend.app.io.cameras.photo_names import PhotoSizes

Finder = Callable[[Path, Path], Path | None]
"""Given a directory to search and the directory of the photos, it returns the format's camera file if there is one."""
Reader = Callable[[Path, PhotoSizes], dict[Path, PhotoCamera]]

CAMERA_FORMATS: tuple[tuple[Finder, Reader], ...] = (
    (r2n2.find_metadata, r2n2.read_metadata),
    (middlebury.find_middlebury, middlebury.read_middlebury),
    (nerf.find_transforms, nerf.read_transforms),
    (colmap.find_colmap, colmap.read_colmap),
)


def find_photo_cameras(directories: Sequence[Path], sizes: PhotoSizes) -> tuple[Path, dict[Path, PhotoCamera]] | None:
    """Return the first camera file in `directories`, and its cameras by photo. The first directory has the photos."""
    for directory in directories:
        for find_file, read_cameras in CAMERA_FORMATS:
            if path := find_file(directory, directories[0]):
                with wrap_read_errors(path):
                    return path, read_cameras(path, sizes)
    return None
