"""List the scans and image sets in a directory, excluding sidecar files and exports."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from scanmend.app.core.layer_types import is_layer_image_name
from scanmend.app.io.image_sets.layout import (
    GROUND_TRUTH_FILENAMES,
    IMAGE_SUBDIRECTORIES,
    MASK_ROLE_PATTERN,
    find_photos,
    has_image_list,
    is_photo_name,
    is_tiff_photo,
)
from scanmend.app.io.items import Item
from scanmend.app.io.labels.bop_results import SNIFF_LENGTH, is_results_text
from scanmend.app.io.manifest import MANIFEST_DIRECTORY, list_exported_files
from scanmend.app.io.scans.registry import SUFFIXES
from scanmend.app.io.scans.vendors import is_scan_sidecar
from scanmend.app.io.sidecars import get_frame_key, get_natural_sort_key

_IMAGE_ROLES = r"intensity|texture|colou?r|rgb|gray|ir|normals?"
_SIDECAR = re.compile(rf"[._-]({MASK_ROLE_PATTERN}|{_IMAGE_ROLES})\.(png|tiff?|pgm|exr|npy)$")
"""Such a file is a scan, unless the scan that it would be a sidecar of exists."""
_MASK = re.compile(r"[._-](mask|labels?)\.\w+$|(^|/)(masks?(_visib)?|labels?)/")
_NEVER_SCANS = re.compile(r"(^|[._-])(poses?|intrinsics?|camera|k)\.np[yz]$|(^training-set|\.voxels)\.h5$")
_EXPORTED = re.compile(r"\.(labelled|cleaned)\.\w+$")
_SIDECAR_DIRECTORY = re.compile(rf"(masks?(_visib)?|labels?|{_IMAGE_ROLES})$")
_PNG_HEADER_LENGTH = 26
"""The byte count up to the bit depth, at offset 24, and the colour type."""
_MESH_DIRECTORIES = ("models", "models_eval")
_NON_POINT_CSV = re.compile(r"intrinsic|camera|calib|pose|^k\.")
_IMAGE_SET_SIDECARS = {*GROUND_TRUTH_FILENAMES, "points3d.ply", "sparse_pc.ply", "poses_bounds.npy"}


class _Entry(NamedTuple):
    name: str
    is_image_set: bool
    exported: bool = False


def list_items(directory: Path, sources: Sequence[Path]) -> tuple[list[Item], list[Item]]:
    """Return the scans and the image sets in `sources`, which are files and directories within `directory`."""
    entries: set[_Entry] = set()
    selected_images: dict[Path, list[Path]] = {}
    for source in sources:
        name = source.relative_to(directory).as_posix()
        if source.is_dir():
            contents = _remove_masks(list(_scan_directory(source, "" if source == directory else f"{name}/", set())))
            # Exported files are items only if the opened directory contains nothing else.
            entries.update([entry for entry in contents if not entry.exported] or contents)
        elif _is_colour_image(str(source), source.name.lower()):
            selected_images.setdefault(source.parent, []).append(source)
        else:
            entries.add(_Entry(name, is_image_set=False))
    names = sorted({entry.name for entry in entries if not entry.is_image_set}, key=get_natural_sort_key)
    stems = [name.rpartition(".")[0] or name for name in names]
    name_counts = Counter(stem.lower() for stem in stems)
    scans = [
        Item(name, stem if name_counts[stem.lower()] == 1 else name, directory)
        for name, stem in zip(names, stems, strict=True)
    ]
    return scans, _build_set_items(
        directory, selected_images | {directory / entry.name: [] for entry in entries if entry.is_image_set}
    )


def _build_set_items(directory: Path, selected_images: dict[Path, list[Path]]) -> list[Item]:
    images_by_root = {
        path.parent if path.name.lower() in IMAGE_SUBDIRECTORIES else path: tuple(
            sorted(files, key=lambda path: get_natural_sort_key(path.name))
        )
        for path, files in selected_images.items()
    }
    name_counts, items = Counter(root.name.lower() for root in images_by_root), []
    for root, images in images_by_root.items():
        base = directory if directory in root.parents else root.parent
        name = root.relative_to(base).as_posix()
        images = () if images and list(images) == find_photos(root) else images
        items.append(Item(name, root.name if name_counts[root.name.lower()] == 1 else name, base, True, images))
    return sorted(items, key=lambda item: get_natural_sort_key(item.name))


def _scan_directory(directory: Path, prefix: str, exported_names: set[str]) -> Iterator[_Entry]:
    """Yield the entries in and below `directory`. `exported_names` collects the files that manifests list."""
    try:
        directory_entries = list(os.scandir(directory))
    except PermissionError, FileNotFoundError:
        if prefix:
            return
        raise
    names = {entry.name for entry in directory_entries}
    if MANIFEST_DIRECTORY in names:
        exported_names.update(prefix + name for name in list_exported_files(directory))
    lower_names = {name.lower() for name in names}
    if _is_photogrammetry(directory, lower_names):
        yield _Entry(prefix.rstrip("/"), True)
        return
    subdirectories, scans, images = [], list[_Entry](), list[_Entry]()
    for entry in directory_entries:
        name = entry.name.lower()
        if name.startswith("."):
            continue
        if entry.is_dir(follow_symlinks=False):
            subdirectories.append(entry.name)
            continue
        if is_scan_sidecar(name, lower_names) or is_layer_image_name(name):
            continue
        candidate = _Entry(prefix + entry.name, False, prefix + entry.name in exported_names)
        if name.endswith(SUFFIXES) and not _NEVER_SCANS.search(name) and _may_be_scan(entry.path, name):
            scans.append(candidate._replace(exported=True) if _EXPORTED.search(name) else candidate)
        elif is_photo_name(name):
            images.append(candidate)
    if any(_SIDECAR.search(scan.name.lower()) for scan in scans):
        scan_keys = _compute_keys(entry for entry in (*scans, *images) if not _SIDECAR.search(entry.name.lower()))
        scans = [scan for scan in scans if not (_SIDECAR.search(scan.name.lower()) and _is_sidecar(scan, scan_keys))]

    descendants, sidecars = list[_Entry](), list[_Entry]()
    for name in subdirectories:
        contents = _scan_directory(directory / name, f"{prefix}{name}/", exported_names)
        if name.lower() in _MESH_DIRECTORIES:
            sidecars += [entry for entry in contents if not entry.name.lower().endswith(".ply")]
        elif _SIDECAR_DIRECTORY.match(name.lower()):
            sidecars += [] if "scene_camera.json" in names else contents  # A BOP scene has only its depth/.
        elif not name.startswith("__"):
            descendants += contents
    depth_scans = [
        entry
        for entry in descendants
        if not entry.is_image_set and entry.name.lower().startswith(f"{prefix.lower()}depth")
    ]
    scan_keys = _compute_keys((*scans, *images, *depth_scans)) if sidecars else set()
    sidecars = [entry for entry in sidecars if not entry.is_image_set and not _is_sidecar(entry, scan_keys)]

    image_subdirectories = [
        entry
        for entry in descendants
        if entry.is_image_set and entry.name.removeprefix(prefix).lower() in IMAGE_SUBDIRECTORIES
    ]
    if len(images) > 1 or image_subdirectories:
        scans = [scan for scan in scans if scan.name.removeprefix(prefix).lower() not in _IMAGE_SET_SIDECARS]
    # Images next to scans or their depth directory are sidecars of those scans, unless the scans were exported.
    exported = all(entry.exported for entry in (*images, *image_subdirectories))
    if any(exported or not scan.exported for scan in (*scans, *depth_scans)):
        descendants = [entry for entry in descendants if entry not in image_subdirectories]
    elif image_subdirectories:
        sidecars = [entry for entry in sidecars if not _MASK.search(entry.name.lower())]
    elif images:
        yield _Entry(prefix.rstrip("/"), True, exported)
    yield from (*scans, *descendants, *sidecars)


def _is_photogrammetry(directory: Path, names: set[str]) -> bool:
    """Return whether a COLMAP model or a `transforms.json` lists the images. The subtree is then one image set.

    If it also has depth images, the directory contains scans instead.
    """
    if names.isdisjoint(("sparse", "colmap", "images.txt", "images.bin", "transforms.json")) or "depth" in names:
        return False
    return has_image_list(directory) and bool(find_photos(directory))


def _remove_masks(entries: list[_Entry]) -> list[_Entry]:
    """Remove masks from `entries`. A mask can be in any directory, not only that of its scan."""
    masks = {entry for entry in entries if not entry.is_image_set and _MASK.search(entry.name.lower())}
    scan_keys = (
        _compute_keys(entry for entry in entries if not entry.is_image_set and entry not in masks) if masks else set()
    )
    return [entry for entry in entries if not (entry in masks and _is_sidecar(entry, scan_keys))]


def _compute_keys(scans: Iterable[_Entry]) -> set[str]:
    return {get_frame_key(Path(scan.name)) for scan in scans}


def _is_sidecar(entry: _Entry, keys: set[str]) -> bool:
    """Return whether the name of `entry` starts with one of `keys`, as `a_left_ir.png` does with `a`."""
    name = entry.name.rpartition("/")[2].lower()
    return any(name[: separator.start()] in keys for separator in re.finditer(r"[._-]", name))


def _is_colour_image(path: str, name: str) -> bool:
    return is_photo_name("x" + Path(name).suffix) and not (name.endswith(SUFFIXES) and _may_be_scan(path, name))


def _may_be_scan(path: str, name: str) -> bool:
    """Return whether `path` can be a scan. An unreadable file counts, so that its error is reported."""
    if name.endswith((".tif", ".tiff")):
        return not is_tiff_photo(path)
    is_csv = name.endswith(".csv")
    if not is_csv and not name.endswith(".png"):
        return True
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path for each of 10,000 files is slow
            signature = file.read(SNIFF_LENGTH if is_csv else _PNG_HEADER_LENGTH)
    except OSError:
        return True
    if is_csv:
        is_table = signature.startswith((b"name,", b"scene_id,")) or _NON_POINT_CSV.search(name)
        return not is_table and not is_results_text(signature.decode("utf-8-sig", errors="replace"))
    return not (signature.startswith(b"\x89PNG") and len(signature) == _PNG_HEADER_LENGTH and signature[24] <= 8)
