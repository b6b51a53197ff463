"""Read a directory of photos, with their sidecar masks and cameras, as an image set."""

import math
from pathlib import Path

from scanmend.app.core.assumptions import Assumption, AssumptionKind
from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.core.image_set import ImageSet
from scanmend.app.core.photo import get_photo_names
from scanmend.app.io.cameras.r2n2 import METADATA_FILENAME
from scanmend.app.io.cameras.registry import find_photo_cameras
from scanmend.app.io.image_sets.layout import find_photos, get_root_directory, list_camera_directories
from scanmend.app.io.image_sets.photo_files import PhotoFile

MAX_PHOTO_COUNT = 400
_MAX_MOSAIC_PIXELS = 8e6
"""The maximum total pixel count of an image set at its working size."""


def read_image_set(*paths: str | Path, max_size: int = 1024) -> ImageSet:
    """Read the image set in `paths`, which are one directory or several photos, with its masks and cameras.

    The working size is at most `max_size` pixels a side, and lower if there are many photos.
    """
    first_path = Path(paths[0]).absolute()
    with wrap_read_errors(first_path):
        photo_paths = find_photos(first_path) if first_path.is_dir() else [Path(path).absolute() for path in paths]
    if not 0 < len(photo_paths) <= MAX_PHOTO_COUNT:
        raise ScanmendError(
            f"{first_path} contains {len(photo_paths)} photos, but an image set has 1 to {MAX_PHOTO_COUNT}."
        )
    directory = first_path if first_path.is_dir() else first_path.parent
    max_size = min(max_size, int(math.sqrt(_MAX_MOSAIC_PIXELS / len(photo_paths))))
    photos = [
        PhotoFile.open(path, name, max_size)
        for path, name in zip(photo_paths, get_photo_names(photo_paths), strict=True)
    ]
    sizes = {photo.path: photo.stored_size for photo in photos}
    camera_file = find_photo_cameras(list_camera_directories(photo_paths[0].parent, directory), sizes)
    if not camera_file:
        return ImageSet(get_root_directory(directory).name, tuple(photos), tuple(range(len(photos))))

    source, cameras = camera_file
    photos = [photo.attach_camera(cameras[photo.path], source) for photo in photos if photo.path in cameras]
    if not photos:
        raise ScanmendError(f"{source} has a camera for none of the photos in {photo_paths[0].parent}.")
    omitted_count = len(photo_paths) - len(photos)
    description = f"photos: {omitted_count} with no camera in {source.name} are left out"
    assumptions = (Assumption(AssumptionKind.OMITTED_IMAGE, description),) if omitted_count else ()
    is_centred = source.name.lower() == METADATA_FILENAME
    return ImageSet(
        get_root_directory(directory).name,
        tuple(photos),
        tuple(range(len(photos))),
        is_centred,
        assumptions=assumptions,
    )
