"""The layout and the cameras of the 3D-R2N2 dataset."""

from pathlib import Path

import numpy as np

from scanmend.app.core.counts import format_count
from scanmend.app.core.photo_camera import PhotoCamera
from scanmend.app.io.cameras.photo_names import PhotoSizes, match_photos
from scanmend.app.io.sidecars import list_directory
from scanmend.app.io.text import parse_table, read_text
from scanmend.inference.voxels.views import make_orbit_cameras

RENDERINGS_DIRECTORY = "ShapeNetRendering"
VOXELS = "ShapeNetVox32"
IMAGES_DIRECTORY = "rendering"
METADATA_FILENAME = "rendering_metadata.txt"
IMAGE_SIZE = 137
"""The width and height of a rendering, in pixels."""
_FOCAL_PIXELS = 149.8
"""Fitted by projecting the dataset's voxels onto its renderings; the metadata's field of view does not match it."""
_DISTANCE_UNIT = 1.75
"""The metadata's distance of 1, in diagonals of the object's bounding box."""


def compute_nominal_intrinsics(width: int, height: int) -> np.ndarray:
    """Return the dataset's 3 x 3 camera matrix, scaled to `width` x `height`."""
    focal = _FOCAL_PIXELS * max(width, height) / IMAGE_SIZE
    return np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])


def compute_metadata_poses(rows: np.ndarray) -> np.ndarray:
    """Convert V `rows` of azimuth, elevation, roll (degrees) and distance to V x 3 x 4 world-to-camera poses."""
    return make_orbit_cameras(np.radians(rows[:, 0]), np.radians(rows[:, 1]), _DISTANCE_UNIT * rows[:, 3])


def get_ground_truth_directory(directory: Path) -> Path:
    """Return the voxel directory of the object whose renderings are in `directory`."""
    return Path(*(VOXELS if part == RENDERINGS_DIRECTORY else part for part in directory.parts))


def find_metadata(directory: Path, _photo_directory: Path) -> Path | None:
    """Return the 3D-R2N2 rendering metadata file in `directory`, if there is one."""
    return list_directory(directory).get(METADATA_FILENAME)


def read_metadata(path: Path, sizes: PhotoSizes) -> dict[Path, PhotoCamera]:
    """Read one camera per line, in the order of `renderings.txt` or else of the photos' names."""
    rows = parse_table(read_text(path))
    if rows.shape[1] < 4:
        raise ValueError("a line is azimuth, elevation, roll and distance")
    list_path = list_directory(path.parent).get("renderings.txt")
    names = read_text(list_path).split() if list_path else []
    if not names:
        names = (
            [photo.name for photo in sizes]
            if len(sizes) == len(rows)
            else [f"{index:02d}" for index in range(len(rows))]
        )
    if len(names) != len(rows):
        raise ValueError(f"the file has {format_count(len(rows), 'camera')} for {format_count(len(names), 'photo')}")
    intrinsics = compute_nominal_intrinsics(IMAGE_SIZE, IMAGE_SIZE)
    poses = dict(zip(names, compute_metadata_poses(rows), strict=True))
    photos = match_photos(names, sizes)
    return {photo: PhotoCamera(intrinsics, poses[name], (IMAGE_SIZE, IMAGE_SIZE)) for name, photo in photos.items()}
