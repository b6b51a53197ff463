"""Scans in files of named arrays: NPZ and HDF5."""

import json
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from scanmend.app.core.scan import check_point_count
from scanmend.app.io.cameras.calibration_fields import DISTORTION_KEY, Calibration, parse_calibration_fields
from scanmend.app.io.scans.clouds import CONFIDENCE_NAMES
from scanmend.app.io.scans.grids import MAX_CHANNEL_COUNT, RawGrid, check_npy_header, squeeze_grid

_DEPTH_NAMES = ("depth", "depth_map", "depth_image", "xyz", "points", "point_map", "pointcloud", "cloud")
_IMAGE_NAMES = ("intensity", "colors", "color", "colour", "rgb", "texture", "image")
_CAMERA_MATRIX_NAMES = ("k", "cam_k", "intrinsics", "camera_matrix")
_PINHOLE_NAMES = ("fx", "fy", "cx", "cy")
_LENS_NAMES = (
    "distortion",
    "distortion_coefficients",
    "distortion_coeffs",
    "dist_coeffs",
    "distcoeffs",
    "dist",
    "d",
    "distortion_model",
    DISTORTION_KEY,
)
_MAX_COEFFICIENT_COUNT = 14
"""The length of OpenCV's largest model. A larger array with a lens name is other data, such as a distance map."""
_BLENDER_BACKGROUND_DEPTH = 65_000
"""BlenderProc gives the background a finite depth of at least this many metres."""
_MAX_LISTED_NAMES = 8


def read_npz(path: Path) -> RawGrid:
    """Read the depth or point array of `path`, with any image, calibration and confidence map that it contains."""
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as file:
                check_npy_header(file)
    with np.load(path) as arrays:
        return _read_named_arrays(arrays, {key.lower(): key for key in arrays})


def read_hdf5(path: Path) -> RawGrid:
    """Read `path` as `read_npz` does. Without a camera matrix, the attributes of the depth's group give the camera."""
    import h5py

    with h5py.File(path, locking=False) as file:
        keys_by_name: dict[str, str] = {}

        def record_dataset(key: str, node: object) -> None:
            if isinstance(node, h5py.Dataset):
                keys_by_name.setdefault(key.rpartition("/")[2].lower(), key)

        file.visititems(record_dataset)
        large_array_names = keys_by_name.keys() & {*_DEPTH_NAMES, *_IMAGE_NAMES, *CONFIDENCE_NAMES, "disparity"}
        for name in large_array_names or keys_by_name:
            check_point_count((file[keys_by_name[name]].size or 0) // MAX_CHANNEL_COUNT)
        # A file may describe several cameras, so the lens must come from the group of the matrix.
        if matrix_key := _find_key(keys_by_name, *_CAMERA_MATRIX_NAMES):
            keys_by_name = {name: key for name, key in keys_by_name.items() if name not in _LENS_NAMES}
            group = file[matrix_key].parent
            lens_keys = [key for key in group if key.lower() in _LENS_NAMES and isinstance(group[key], h5py.Dataset)]
            keys_by_name |= {key.lower(): group[key].name for key in lens_keys}
        grid = _read_named_arrays(file, keys_by_name)
        if grid.calibration or not (depth_key := _find_key(keys_by_name, *_DEPTH_NAMES)):
            return grid
        return replace(grid, calibration=_parse_camera_attributes(file[depth_key].parent.attrs))


def _find_key(keys_by_name: Mapping[str, str], *names: str) -> str | None:
    return next((keys_by_name[name] for name in names if name in keys_by_name), None)


def _read_named_arrays(arrays: Mapping[str, Any], keys_by_name: Mapping[str, str]) -> RawGrid:
    """Build a grid from `arrays`. `keys_by_name` maps each lower-case array name to its key."""

    def read_array(*names: str) -> np.ndarray | None:
        key = _find_key(keys_by_name, *names)
        return None if key is None else np.asarray(arrays[key])

    values = read_array(*_DEPTH_NAMES, "disparity", *(keys_by_name if len(keys_by_name) == 1 else ()))
    if values is None:
        listed_names = ", ".join(list(keys_by_name)[:_MAX_LISTED_NAMES])
        raise ValueError(f"none of the arrays ({listed_names}) is named depth, xyz or points")
    values = squeeze_grid(values)
    image, matrix, metres_per_unit = read_array(*_IMAGE_NAMES), read_array(*_CAMERA_MATRIX_NAMES), None
    if "blender_proc_version" in keys_by_name:
        metres_per_unit, values = 1.0, np.where(values < _BLENDER_BACKGROUND_DEPTH, values, 0)
        if matrix is None and (camera_state := read_array("campose", "cam_states")) is not None:
            matrix = np.array(np.ravel(json.loads(camera_state.item()))[0]["cam_K"])
    if image is not None:
        image = image[..., :3] if image.ndim == 3 else image
        image = image if image.shape in (values.shape[:2], (*values.shape[:2], 3)) else None
    calibration = None
    if matrix is not None and matrix.size == 9:
        lens_arrays = {name: arrays[keys_by_name[name]] for name in _LENS_NAMES if name in keys_by_name}
        calibration = parse_calibration_fields({"k": matrix.tolist()} | _convert_lens_fields(lens_arrays))
    is_disparity = "disparity" in keys_by_name and not keys_by_name.keys() & {*_DEPTH_NAMES}
    return RawGrid(values, image, calibration, metres_per_unit, is_disparity, read_array(*CONFIDENCE_NAMES))


def _parse_camera_attributes(attributes: Mapping[str, Any]) -> Calibration | None:
    """Parse `fx`, `fy`, `cx`, `cy` and the lens from HDF5 `attributes`, unless they are marked `camera_assumed`."""
    if any(name not in attributes for name in _PINHOLE_NAMES) or attributes.get("camera_assumed"):
        return None
    fields = {name: attributes[name] for name in _PINHOLE_NAMES}
    fields |= _convert_lens_fields({name: attributes[name] for name in _LENS_NAMES if name in attributes})
    if "camera_assumed" in attributes:  # Scanmend's export is in metres, and its lens describes the stored pixels
        fields |= {DISTORTION_KEY: fields.pop("distortion", []), "metres_per_unit": 1.0}
    return parse_calibration_fields(fields)


def _convert_lens_fields(arrays: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: np.ravel(array).tolist() for name, array in arrays.items() if np.size(array) <= _MAX_COEFFICIENT_COUNT
    }
