"""Vendor formats that store one scan in several files."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np

from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.core.scan import check_point_count
from scanmend.app.io.cameras.calibration import read_calibration
from scanmend.app.io.cameras.calibration_fields import Calibration
from scanmend.app.io.images import read_image_file
from scanmend.app.io.scans.grids import RawGrid, read_depth_image
from scanmend.app.io.sidecars import list_directory
from scanmend.app.utils.parallel import try_read

_PHOXI_NAME_PATTERN = re.compile(
    r"(.+_img_)(pointcloud_[xyz]|normalmap_[xyz]|depthmap|confidencemap|eventmap|texture\w*|colorcamera\w*)\.\w+"
)


def is_scan_sidecar(name: str, sibling_names: Collection[str]) -> bool:
    """Return whether the file `name` belongs to a scan that one of `sibling_names` represents. All are lower case."""
    if "_img_" in name and (match := _PHOXI_NAME_PATTERN.fullmatch(name)):
        return match[2] != ("pointcloud_z" if _has_point_channels(match[1], sibling_names) else "depthmap")
    if name.endswith(".raw"):
        return "depth" not in name or _find_metadata_name(name, sibling_names) is None
    return "_metadata" in name and name.endswith(".csv")


def _has_point_channels(prefix: str, sibling_names: Collection[str]) -> bool:
    return all(f"{prefix}pointcloud_{axis}.tif" in sibling_names for axis in "xyz")


def read_phoxi_set(path: Path) -> RawGrid | None:
    """Read PhoXi Control's per-channel TIFFs, in millimetres. Return None if `path` is not one of them."""
    if not (match := _PHOXI_NAME_PATTERN.fullmatch(path.name.lower())):
        return None
    siblings = list_directory(path.absolute().parent)
    prefix = match[1]
    if _has_point_channels(prefix, siblings):
        values = np.dstack([read_depth_image(siblings[f"{prefix}pointcloud_{axis}.tif"]).values for axis in "xyz"])
    else:
        values = read_depth_image(path).values
    texture_path = next(
        (siblings[prefix + name] for name in ("texture_8bit.png", "texture.tif") if prefix + name in siblings), None
    )
    image = None if texture_path is None else read_image_file(texture_path)
    is_aligned = image is not None and image.shape[:2] == values.shape[:2]
    confidence = try_read(_read_confidence, siblings.get(f"{prefix}confidencemap.tif"))
    return RawGrid(values, image if is_aligned else None, metres_per_unit=0.001, confidence=confidence)


def _read_confidence(path: Path | None) -> np.ndarray | None:
    if path is None:
        return None
    with wrap_read_errors(path):
        return read_depth_image(path).values


def _find_metadata_name(name: str, sibling_names: Collection[str]) -> str | None:
    """Find RealSense Viewer's `a_Depth_metadata.csv`, or rs-convert's `a_Depth_metadata_TIME.txt`, for `name`."""
    stem = name.removesuffix(".raw")
    candidates = f"{stem}_metadata.csv", stem.replace("_depth_", "_depth_metadata_") + ".txt"
    return next((candidate for candidate in candidates if candidate in sibling_names), None)


def read_realsense_raw(path: Path) -> RawGrid:
    """Read a RealSense snapshot: headerless 16-bit depth, whose size and camera are in a sidecar file."""
    siblings = list_directory(path.absolute().parent)
    if (name := _find_metadata_name(path.name.lower(), siblings)) is None:
        raise ValueError(f"raw depth has no header, and the sidecar file {path.stem}_metadata.csv is missing")
    calibration = read_calibration(siblings[name])
    if calibration.shape is None:
        raise ValueError(f"{siblings[name].name} states no resolution")
    height, width = calibration.shape
    check_point_count(height * width)
    if path.stat().st_size != 2 * height * width:
        raise ValueError(
            f"the file size does not match the {width} x {height} 16-bit depths that {siblings[name].name} states"
        )
    return RawGrid(np.fromfile(path, "<u2").reshape(height, width), calibration=Calibration(calibration.camera))
