"""Find the photos, masks and ground truth that make up an image set."""

import re
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from scanmend.app.core.layer_types import ARTEFACTS, FOREGROUND, PARTS, is_layer_image_name
from scanmend.app.io.cameras.colmap import find_colmap
from scanmend.app.io.cameras.nerf import find_transforms
from scanmend.app.io.cameras.r2n2 import IMAGES_DIRECTORY, get_ground_truth_directory
from scanmend.app.io.sidecars import get_natural_sort_key, list_directory

HEIC_SUFFIXES = (".heic", ".heif")
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".ppm", ".tif", ".tiff", *HEIC_SUFFIXES)
TRUTH_SUFFIXES = (".binvox", ".npy", ".obj", ".stl", ".ply")
IMAGE_SUBDIRECTORIES = (IMAGES_DIRECTORY, "images")
"""The photos in a directory of such a name belong to its parent."""
GROUND_TRUTH_FILENAMES = tuple(stem + suffix for suffix in TRUTH_SUFFIXES for stem in ("model", "truth"))
MASK_ROLE_PATTERN = rf"{ARTEFACTS.name}|{PARTS.name}|{FOREGROUND.name}|kinds|preview|mask|labels?"
"""The words that mark a mask at the end of a file stem, in any format and after any separator."""
_NON_PHOTO_NAME = re.compile(rf"^\.|[._-]({MASK_ROLE_PATTERN}|(depth|normal)(_\d+)?)\.\w+$")
_DOWNSAMPLED_DIRECTORY = re.compile(r"images_\d+")
"""nerfstudio and LLFF store copies of the photos in `images_2`, `images_4` and so on, downsampled by that factor."""
_NON_PHOTO_DIRECTORY = re.compile(
    r"[._].*|(masks?|depths?|normals?|confidence|sparse|dense|stereo|colmap|outputs)(_\d+)?"
)
_SPLITS = ("train", "val", "test")


def is_photo_name(name: str) -> bool:
    """Return whether the lower-case file `name` can be that of a photo, and not of a mask or other sidecar."""
    return name.endswith(SUFFIXES) and not _NON_PHOTO_NAME.search(name) and not is_layer_image_name(name)


def is_tiff_photo(path: str) -> bool:
    """Return whether the TIFF at `path` has colours or 8-bit grey levels. Deeper grey levels may be a scan."""
    try:
        with Image.open(path) as image:
            return image.mode in ("RGB", "RGBA", "CMYK", "YCbCr", "L", "P")
    except OSError, ValueError:
        return False


def has_image_list(directory: Path) -> bool:
    """Return whether `directory` has a COLMAP model or `transforms.json`, which may list photos at any depth."""
    return bool(find_transforms(directory, directory) or find_colmap(directory, directory))


def get_root_directory(directory: Path) -> Path:
    """Return the root of the image set that the opened `directory` belongs to."""
    name = directory.name.lower()
    is_image_directory = name in IMAGE_SUBDIRECTORIES or (
        _DOWNSAMPLED_DIRECTORY.fullmatch(name) and has_image_list(directory.parent)
    )
    return directory.parent if is_image_directory else directory


def list_camera_directories(photo_directory: Path, opened_directory: Path) -> list[Path]:
    """Return the directories that may contain the cameras of the photos in `photo_directory`, nearest first."""
    # NeRF datasets store transforms_train.json next to the directory train.
    split_parents = [photo_directory.parent] if photo_directory.name.lower() in _SPLITS else []
    rig_roots = [photo_directory.parent.parent] if photo_directory.parent.name.lower() == "images" else []
    return list(dict.fromkeys([photo_directory, *split_parents, get_root_directory(opened_directory), *rig_roots]))


def find_photos(directory: Path) -> list[Path]:
    """Return the photos of `directory` in natural order. Subdirectories count only if a camera file may list them."""
    entries = list_directory(directory)
    image_directories = [entries[name] for name in IMAGE_SUBDIRECTORIES if name in entries]
    if not has_image_list(get_root_directory(directory)):
        return next(filter(None, map(_list_photos, (*image_directories, directory))), [])
    downsampled_directories = [
        entries[name] for name in sorted(filter(_DOWNSAMPLED_DIRECTORY.fullmatch, entries), key=get_natural_sort_key)
    ]
    candidates = [
        *map(_iterate_photos_recursively, image_directories),
        iter(_list_photos(directory)),
        *map(_iterate_photos_recursively, (*downsampled_directories, directory)),
    ]
    return next(filter(None, map(list, candidates)), [])


def _list_photos(directory: Path) -> list[Path]:
    files = list_directory(directory)
    names = sorted(filter(is_photo_name, files), key=get_natural_sort_key)
    # A phone often exports each HEIC photo as a JPEG too.
    converted_stems = {name.rpartition(".")[0] for name in names if not name.endswith(HEIC_SUFFIXES)}
    return [files[name] for name in names if not (name.endswith(HEIC_SUFFIXES) and name[:-5] in converted_stems)]


def _iterate_photos_recursively(directory: Path) -> Iterator[Path]:
    yield from _list_photos(directory)
    files = list_directory(directory)
    for name in sorted(files, key=get_natural_sort_key):
        may_contain_photos = not name.endswith(SUFFIXES) and not _NON_PHOTO_DIRECTORY.fullmatch(name)
        if may_contain_photos and files[name].is_dir() and not files[name].is_symlink():
            yield from _iterate_photos_recursively(files[name])


def find_mask(photo_path: Path) -> Path | None:
    """Return the sidecar mask of the photo at `photo_path`, or None if it has none."""
    stem, name = photo_path.stem.lower(), photo_path.name.lower()
    marked_names = [
        f"{stem}{marker}{suffix}" for marker in (".foreground", "_mask", ".mask", "-mask") for suffix in SUFFIXES
    ]
    plain_names = [prefix + suffix for prefix in (stem, name) for suffix in SUFFIXES]
    candidates = [
        (photo_path.parent, marked_names),
        *((directory, plain_names + marked_names) for directory in _iterate_mask_directories(photo_path.parent)),
    ]
    return next(
        (
            list_directory(directory)[candidate]
            for directory, names in candidates
            for candidate in names
            if candidate in list_directory(directory)
        ),
        None,
    )


def _iterate_mask_directories(photo_directory: Path) -> Iterator[Path]:
    """Yield `masks/` within `photo_directory` and next to `images/`. For `images/left/`, yield `masks/left/`."""
    entries = list_directory(photo_directory)
    yield from (entries[name] for name in ("masks", "mask") if name in entries)
    for ancestor in (photo_directory, *photo_directory.parents[:2]):
        if get_root_directory(ancestor) != ancestor:
            entries = list_directory(ancestor.parent)
            names = ("masks", "mask", ancestor.name.lower().replace("images_", "masks_"))
            yield from (
                entries[name] / photo_directory.relative_to(ancestor)
                for name in names
                if name in entries and entries[name] != ancestor
            )


def find_ground_truth(directory: Path) -> Path | None:
    """Return the sidecar voxel grid or mesh of the image set in `directory`, or None if it has none."""
    return next(
        (
            list_directory(search_directory)[name]
            for search_directory in (directory, get_ground_truth_directory(directory))
            for name in GROUND_TRUTH_FILENAMES
            if name in list_directory(search_directory)
        ),
        None,
    )
