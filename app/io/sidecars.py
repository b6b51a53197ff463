"""Find a scan's sidecar files by common naming conventions."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

SAME_FRAME_SECONDS = 0.03
"""Timestamps that differ by less than this belong to the same frame. It is about one period at 30 Hz."""
_DEPTH_SUFFIX_PATTERN = re.compile(r"[._-](depth|disp|disparity|xyz)$")
_DEPTH_WORD_PATTERN = re.compile(r"(?<![a-z])depth(?![a-z])")
_IMAGE_ROLES = ("intensity", "color", "colour", "rgb", "texture", "gray", "ir")
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")


def list_directory(directory: Path) -> dict[str, Path]:
    """Return the entries of `directory` by lower-case name. The result is cached until its mtime changes."""
    try:
        return _list_directory_cached(directory, directory.stat().st_mtime_ns)
    except OSError:
        return {}


@lru_cache(maxsize=64)
def _list_directory_cached(directory: Path, _modified_ns: int) -> dict[str, Path]:
    return {entry.name.lower(): directory / entry.name for entry in os.scandir(directory)}


def get_frame_key(scan_path: Path) -> str:
    """Return the stem that a frame's files share: `frame-3` for the `scan_path` `Frame-3.depth.png`."""
    return _DEPTH_SUFFIX_PATTERN.sub("", scan_path.stem.lower())


def list_sequence_directories(scan_path: Path) -> list[Path]:
    """Return the directories whose calibration and poses apply to `scan_path`: its own, and the parent of `depth/`."""
    directory = scan_path.absolute().parent
    return [directory, directory.parent] if directory.name.lower().startswith(("depth", "disp")) else [directory]


def find_sidecars(scan_path: Path, *suffixes: str) -> Iterator[Path]:
    """Yield the siblings of `scan_path` that are named by its stem or frame key and one of lower-case `suffixes`."""
    siblings = list_directory(scan_path.absolute().parent)
    for name in dict.fromkeys(stem + suffix for stem in _list_stems(scan_path) for suffix in suffixes):
        if name in siblings:
            yield siblings[name]


def get_natural_sort_key(name: str) -> list[str | int]:
    """Return a key for `name` that compares numbers by value, so that scan-2 sorts before scan-10."""
    return [int(token) if index % 2 else token for index, token in enumerate(re.split(r"(\d+)", name.lower()))]


def parse_timestamp(path: Path) -> float | None:
    """Return the time in seconds from a TUM file name such as `1305031102.175304.png`, or None."""
    return float(path.stem) if re.fullmatch(r"\d{9,}\.\d+", path.stem) else None


def find_colour_image(scan_path: Path) -> Path | None:
    """Return the colour or intensity image of `scan_path`, from its own directory or from a parallel one."""
    suffixes = (separator + role + suffix for role in _IMAGE_ROLES for separator in "._-" for suffix in _IMAGE_SUFFIXES)
    if image_path := next(find_sidecars(scan_path, *suffixes), None):
        return image_path
    directory = scan_path.absolute().parent
    if _DEPTH_WORD_PATTERN.search(
        stem := scan_path.stem.lower()
    ):  # depth.png and rgb.png, or depth_07.png and color_07.jpg
        siblings = list_directory(directory)
        names = (_DEPTH_WORD_PATTERN.sub(role, stem) + suffix for role in _IMAGE_ROLES for suffix in _IMAGE_SUFFIXES)
        if image_path := next((siblings[name] for name in names if name in siblings), None):
            return image_path
    sensor_suffix = directory.name.lower().removeprefix("depth")  # BOP's depth_SENSOR and rgb_SENSOR
    for search_directory in list_sequence_directories(scan_path):
        entries = list_directory(search_directory)
        for name in (role + suffix for suffix in (sensor_suffix, "") for role in _IMAGE_ROLES):
            if name in entries and (image_path := _find_frame_image(scan_path, entries[name])):
                return image_path
    return None


def _find_frame_image(scan_path: Path, image_directory: Path) -> Path | None:
    """Return the image in `image_directory` with the stem or frame key of `scan_path`, or else with its timestamp."""
    images = list_directory(image_directory)
    for name in (stem + suffix for stem in _list_stems(scan_path) for suffix in _IMAGE_SUFFIXES):
        if name in images:
            return images[name]
    if images and (timestamp := parse_timestamp(scan_path)):
        time_offset, nearest = min((abs((parse_timestamp(path) or 0) - timestamp), path) for path in images.values())
        if time_offset < SAME_FRAME_SECONDS:
            return nearest
    return None


def _list_stems(scan_path: Path) -> tuple[str, str]:
    return scan_path.stem.lower(), get_frame_key(scan_path)
