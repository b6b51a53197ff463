"""Camera calibration files."""

import json
import re
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from scanmend.app.core.camera import Camera
from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.core.hints import Hint
from scanmend.app.io.cameras.calibration_fields import (
    Calibration,
    parse_calibration_fields,
    parse_numbers,
    reshape_camera_matrix,
)
from scanmend.app.io.cameras.vendors import parse_azure_kinect, parse_realsense_table
from scanmend.app.io.sidecars import find_sidecars, list_directory, list_sequence_directories
from scanmend.app.io.text import MAX_SIDECAR_MEGABYTES, parse_table, read_text

_SUFFIXES = (".json", ".yaml", ".yml", ".txt", ".xml", ".csv")
_CERTAIN_NAME_PATTERN = re.compile(r"\.intr$|intrinsic|^(depth[_-])?cam(era)?([_-](info|k|matrix))?\.|^k\.")
"""Names of calibration files; a file that matches and cannot be parsed is an error."""
_POSSIBLE_NAME_PATTERN = re.compile(r"calib|cam|\.ya?ml$|^_?info\.txt$|^scene\d+_\d+\.txt$")
"""Names of possible calibration files, which are skipped if they cannot be parsed."""
_DIRECTORY_NAMES = ("intrinsic", "intrinsics", "calib", "calibration")
_COMMON_WIDTHS = (256, 320, 424, 512, 640, 848, 960, 1032, 1280, 1440, 1920, 2064, 2448, 2560, 3840, 4032)
_SIDECAR_NAME_PATTERN = re.compile(r"\.camera\.json$|\d[._-](camera|intrinsics|param)\.")


def find_calibration(scan: Path, shape: tuple[int, ...] | None) -> tuple[Calibration, Path] | None:
    """Return the calibration of `scan` and its path: from a sidecar file, or else from the scan's directory.

    `shape` is the scan's height and width, if it has a grid.
    """
    if path := _find_sidecar(scan):
        return read_calibration(path, shape=shape), path
    search_directories = list_sequence_directories(scan)
    if search_directories[-1].name.lower().startswith("seq-"):  # 3DMatch keeps one calibration above its sequences
        search_directories.append(search_directories[-1].parent)
    for search_directory in search_directories:
        entries = list_directory(search_directory)
        sensor = scan.absolute().parent.name.lower().removeprefix("depth")
        if (
            path := entries.get(f"scene_camera{sensor}.json") or entries.get("scene_camera.json")
        ) and scan.stem.isdigit():
            return read_calibration(path, int(scan.stem)), path
        for directory in (search_directory, *(entries[name] for name in _DIRECTORY_NAMES if name in entries)):
            if match := _find_shared_calibration(directory, shape):
                return match
    return None


def _find_sidecar(scan: Path) -> Path | None:
    suffixes = (
        separator + role + suffix
        for role in ("camera", "intrinsics", "param")
        for separator in "._"
        for suffix in _SUFFIXES
    )
    if path := next(find_sidecars(scan, ".intr", "_metadata.csv", *suffixes), None):
        return path
    if (path := next(find_sidecars(scan, ".xml"), None)) and "<focal_length_x>" in read_text(path):
        return path
    # KITTI keeps a file for each frame in a sibling of the depth directory.
    name = re.sub("groundtruth_depth|velodyne_raw", "image", scan.stem.lower()) + ".txt"
    entries = list_directory(scan.absolute().parent.parent)
    return next(
        (
            path
            for directory in _DIRECTORY_NAMES
            if directory in entries and (path := list_directory(entries[directory]).get(name))
        ),
        None,
    )


def _find_shared_calibration(directory: Path, shape: tuple[int, ...] | None) -> tuple[Calibration, Path] | None:
    candidates = {}
    for path in _list_candidates(directory, directory.stat().st_mtime_ns):
        try:
            candidates[path] = read_calibration(path, shape=shape)
        except ScanmendError:
            if _CERTAIN_NAME_PATTERN.search(path.name.lower()):
                raise
    # Prefer the files that state the scan's size, and then those named for depth.
    paths = [path for path in candidates if candidates[path].shape == shape] or list(candidates)
    paths = [path for path in paths if "depth" in path.name.lower()] or paths
    if len({candidates[path].camera for path in paths}) > 1:
        names = " and ".join(path.name for path in paths[:3])
        raise ScanmendError(f"{names} give different cameras", hint=Hint.SELECT_CAMERA)
    return (_infer_size(candidates[paths[0]], paths[0], shape), paths[0]) if paths else None


def _infer_size(calibration: Calibration, path: Path, shape: tuple[int, ...] | None) -> Calibration:
    """Infer the image size of a `calibration` that states none from its principal point, which is near the centre."""
    implied_shape = 2 * np.array([calibration.camera.cy, calibration.camera.cx]) + 1
    if shape is None or calibration.shape or np.allclose(implied_shape, shape, rtol=0.2):
        return calibration
    sizes = (np.rint(np.multiply(shape, width / shape[1])) for width in _COMMON_WIDTHS)
    nearest = min(sizes, key=lambda size: abs(size[1] - implied_shape[1]))
    if np.allclose(implied_shape, nearest, rtol=0.06):
        return replace(calibration, shape=(int(nearest[0]), int(nearest[1])))
    raise ScanmendError(
        f"{path.name} states no size, and its principal point implies about "
        f"{implied_shape[1]:.0f} x {implied_shape[0]:.0f}, not the scan's {shape[1]} x {shape[0]}. "
        "Add width and height to that file, or override it",
        path=path,
        hint=Hint.SELECT_CAMERA,
        shape=shape,
    )


@lru_cache(maxsize=64)
def _list_candidates(directory: Path, _modified_ns: int) -> list[Path]:
    return [
        path
        for name, path in sorted(list_directory(directory).items())
        if name.endswith((".intr", *_SUFFIXES))
        and (_CERTAIN_NAME_PATTERN.search(name) or _POSSIBLE_NAME_PATTERN.search(name))
        and not (name.startswith(".") or _SIDECAR_NAME_PATTERN.search(name))
    ]


def read_calibration(path: Path, frame: int | None = None, shape: tuple[int, ...] | None = None) -> Calibration:
    """Read a calibration file. `frame` selects an entry of BOP's `scene_camera.json`, and `shape` a device's mode."""
    with wrap_read_errors(path):
        text = read_text(path, MAX_SIDECAR_MEGABYTES).strip()
        if text.startswith("{") or path.suffix.lower() == ".json":
            content = json.loads(text)
            if not isinstance(content, dict):
                return Calibration(Camera.from_matrix(reshape_camera_matrix(parse_numbers(content))))
            if content and all(key.isdigit() for key in content):
                content = content[str(frame)] if frame is not None else next(iter(content.values()))
            match content:
                case {"CalibrationInformation": _}:
                    return parse_azure_kinect(content, shape)
                case {"rectified.0.fx": _}:
                    return parse_realsense_table(content, shape)
                case {"parameters": [{"intrinsic": first_intrinsic}, *_]}:  # Open3D's trajectory
                    return parse_calibration_fields(first_intrinsic)
            return parse_calibration_fields(content)
        if text.startswith("<"):
            root = ElementTree.fromstring(f"<all>{re.sub(r'<[?].*?[?]>', '', text)}</all>")
            section = root.find("depth") if root.find("depth") is not None else root[0]
            assert section is not None
            return parse_calibration_fields({node.tag: (node.findtext("data") or node.text or "") for node in section})
        if path.suffix.lower() in (".yaml", ".yml"):
            from scanmend.app.io.yaml_files import parse_yaml

            standard_yaml = re.sub(r"^%YAML.*|!!opencv-matrix", "", text, flags=re.M).replace("\t", " ")
            return parse_calibration_fields(parse_yaml(standard_yaml))
        if fields := re.findall(r"^\s*([\w.]+)\s*=(.*)$", text, re.M):
            return parse_calibration_fields(dict(fields))
        # RealSense writes "Fx,600" and "PPx: 320", and KITTI "P2: 700 0 ...".
        labelled_values = dict(
            re.findall(r"^\W*([a-z][\w ]*?)[\"\s]*[:,;\t]\W*?([-\d].*?)[\",;\s]*$", text, re.M | re.I)
        )
        if {name.lower() for name in labelled_values} & {"fx", "p2", "p_rect_02"}:
            return parse_calibration_fields(labelled_values)
        return Calibration(Camera.from_matrix(reshape_camera_matrix(parse_table(text).ravel())))
