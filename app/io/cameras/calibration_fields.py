"""A camera calibration, and its extraction from the named fields of a file."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from scanmend.app.core.camera import Camera
from scanmend.app.core.distortion import DISTORTION_TERMS
from scanmend.app.io.text import normalise_numbers

DISTORTION_KEY = "cam_distortion"
"""The field in BOP files and in Scanmend's own. It describes the stored pixels, whatever the scan's name says."""
_MATRIX_KEYS = (
    "m_calibrationdepthintrinsic",
    "depth_intrinsics",
    "intrinsic_matrix",
    "camera_matrix",
    "cameramatrix",
    "cam_k",
    "k",
    "m1",
    "camera.a",
    "cam0",
    "p_rect_02",
    "p2",
)
_DISTORTION_KEY_PATTERN = re.compile(
    r"(cam(era)?_?|depth_?)?dist(ortion)?_?(coeff?s?|coefficients|matrix|parameters)?|coeffs"
)
_DISTORTION_KEY_BY_MATRIX = {"k": "d", "m1": "d1"}
_LENS_MODEL_KEYS = ("distortion_model", "camera_model", "model", "type")
_FISHEYE_PATTERN = re.compile(r"fisheye|equi|kannala|f.?theta", re.IGNORECASE)
_RECTIFIED_NAME_PATTERN = re.compile(r"(?<![a-z])(rect|rectified|undist|undistorted)(?![a-z])")
_RAW_NAME_PATTERN = re.compile(r"(?<![a-z])(raw|distorted|unrectified)(?![a-z])")


@dataclass(frozen=True)
class Calibration:
    """The content of a calibration file. `shape` is the (height, width) in pixels for which it was made."""

    camera: Camera
    """The camera of a scan whose name says neither that it is raw nor that it is rectified."""
    shape: tuple[int, int] | None = None
    metres_per_unit: float | None = None
    baseline: float | None = None
    """Metres between the two cameras of a stereo pair."""
    disparity_shift: float = 0
    unrectified: Camera | None = None
    """The camera of raw images, where the file distinguishes them."""
    rectified: Camera | None = None
    """The camera of rectified images, where the file distinguishes them."""
    lens_error: str | None = None
    """Why the lens model is unsupported. The calibration then applies to rectified images only."""

    def select_for_scan(self, path: Path, *, is_rectified: bool = False) -> Calibration:
        """Select the raw or the rectified camera by the last two components of `path`, unless `is_rectified`."""
        name = f"{path.absolute().parent.name}/{path.name}".lower()
        if is_rectified or _RECTIFIED_NAME_PATTERN.search(name):
            return replace(self, camera=self.rectified or self.camera)
        camera = (self.unrectified if _RAW_NAME_PATTERN.search(name) else None) or self.camera
        if self.lens_error and camera == self.unrectified:
            raise ValueError(
                f"the calibration cannot be applied: {self.lens_error}. "
                "For a rectified scan, put `rect` in its name or its directory's name"
            )
        return replace(self, camera=camera)

    def to_json(self) -> dict[str, Any]:
        """Return Open3D's fields, with the unit and any distortion added."""
        height, width = self.shape or (0, 0)
        matrix = self.camera.matrix.T.ravel().tolist()
        fields = {"width": width, "height": height, "intrinsic_matrix": matrix, "metres_per_unit": self.metres_per_unit}
        return fields | encode_distortion(self.camera)

    def resize_to_shape(self, shape: tuple[int, ...]) -> Calibration | None:
        """Return the calibration of an image of `shape`, or None if its aspect ratio differs."""
        if self.shape is None or self.shape == shape:
            return self
        factor = shape[1] / self.shape[1]
        if abs(self.shape[0] * factor - shape[0]) > 1:
            return None
        return replace(self, camera=self.camera.scale_intrinsics(factor), disparity_shift=self.disparity_shift * factor)


def encode_distortion(camera: Camera) -> dict[str, Any]:
    """Return the JSON field for the distortion of `camera`, or no field for an ideal lens."""
    return {DISTORTION_KEY: list(camera.distortion)} if camera.distortion else {}


def parse_numbers(value: Any) -> np.ndarray:
    """Parse a number, a nested list, a string of numbers or an OpenCV matrix node into a flat float array."""
    if isinstance(value, dict):
        value = value["data"]
    if isinstance(value, str):
        value = normalise_numbers(value.strip(" []") + " 0").split()[:-1]
    try:
        return np.array(value, float).ravel()
    except TypeError:
        raise ValueError(f"{str(value)[:40]} is not made of numbers") from None


def reshape_camera_matrix(numbers: np.ndarray) -> np.ndarray:
    """Reshape `numbers` to a 3 x 3 camera matrix, from row-major order or Open3D's column-major order."""
    if numbers.size in (12, 16):  # a projection matrix, whose last column is the camera's offset
        return numbers.reshape(-1, 4)[:3, :3]
    if numbers.size != 9:
        raise ValueError(f"a camera matrix has 9 numbers, not {numbers.size}")
    matrix = numbers.reshape(3, 3)
    return matrix.T if matrix[2, :2].any() and not matrix[:2, 2].any() else matrix


def parse_calibration_fields(content: Any) -> Calibration:
    """Parse the calibration in the dictionary `content`, under any of the field names in common use."""
    if not isinstance(content, dict):
        raise ValueError(f"expected named camera fields, but found a value of type {type(content).__name__}")
    fields = _normalise_keys(content)
    camera = _parse_pinhole(fields)
    if camera is None:
        if not (section := _find_camera_section(fields)):
            raise ValueError("the calibration has neither fx, fy, cx and cy nor a camera matrix")
        inherited = {
            key: value
            for key, value in fields.items()
            if not isinstance(value, dict) or _DISTORTION_KEY_PATTERN.fullmatch(key)
        }
        return parse_calibration_fields(inherited | section)
    width = _get_number(fields, "width", "image_width", "xres", "depthwidth", "m_depthwidth", "resolution x")
    height = _get_number(fields, "height", "image_height", "yres", "depthheight", "m_depthheight", "resolution y")
    baseline = _get_number(fields, "baseline")
    if rho := _get_number(fields, "rho"):
        baseline = rho / camera.fx
    if baseline and baseline > 5:
        baseline /= 1000
    shape = (int(height), int(width)) if width and height else None
    calibration = Calibration(camera, shape, _parse_unit(fields), baseline, _get_number(fields, "doffs") or 0)
    return _add_lens(calibration, fields)


def _normalise_keys(content: dict[Any, Any]) -> dict[str, Any]:
    fields = {str(key).lower().strip("_ "): value for key, value in content.items()}
    return fields | {re.sub(r"^(camera1?|rgbd)\.", "", key): value for key, value in fields.items()}  # ORB-SLAM's


def _get_number(fields: dict[str, Any], *keys: str) -> float | None:
    return next((float(parse_numbers(fields[key]).item()) for key in keys if fields.get(key) is not None), None)


def _parse_pinhole(fields: dict[str, Any]) -> Camera | None:
    fx = _get_number(fields, "fx_depth", "fx", "focal_length_x")
    fy = _get_number(fields, "fy_depth", "fy", "focal_length_y")
    cx = _get_number(fields, "mx_depth", "cx", "ppx", "principal_point_x")
    cy = _get_number(fields, "my_depth", "cy", "ppy", "principal_point_y")
    if fx is not None and fy is not None and cx is not None and cy is not None:
        return Camera(fx, fy, cx, cy)
    key = next((key for key in _MATRIX_KEYS if fields.get(key) and _is_matrix(fields[key])), None)
    return Camera.from_matrix(reshape_camera_matrix(parse_numbers(fields[key]))) if key else None


def _parse_unit(fields: dict[str, Any]) -> float | None:
    """Return the metres per depth unit, if a field states them."""
    if units_per_metre := _get_number(fields, "depthmapfactor", "m_depthshift"):
        return 1 / units_per_metre
    unit = _get_number(fields, "metres_per_unit", "z_multiplication_factor")
    if unit is None and (scale := _get_number(fields, "depth_scale", "depth_unit")):
        # Open3D counts units in a metre, RealSense metres in a unit, and BOP and ROBI millimetres in a unit.
        if 0.005 < scale <= 0.01 and "cam_k" not in fields:
            raise ValueError(
                f"the depth scale {scale:g} could be metres or millimetres per unit; state it as metres_per_unit"
            )
        return 1 / scale if scale >= 100 else scale if scale <= 0.005 else scale / 1000
    return unit


def _add_lens(calibration: Calibration, fields: dict[str, Any]) -> Calibration:
    """Add the distortion and ROS's projection matrix to a `calibration` that has only the pinhole parameters."""
    pinhole = rectified = calibration.camera
    try:
        unrectified, lens_error = replace(pinhole, distortion=_parse_distortion(fields)), None
    except ValueError as error:
        unrectified, lens_error = pinhole, str(error)
    baseline = calibration.baseline
    projection = parse_numbers(fields.get("projection_matrix") or fields.get("p") or [])
    if projection.size == 12 and projection[0]:
        rectified = Camera.from_matrix(reshape_camera_matrix(projection))
        baseline = baseline or abs(projection[3] / projection[0]) or None
    # A driver that does not rectify copies K into P. A different P comes from a rectifying pipeline.
    is_rectifying = not np.allclose(rectified.matrix, pinhole.matrix, atol=0.01)
    return replace(
        calibration,
        camera=rectified if is_rectifying else unrectified,
        baseline=baseline,
        unrectified=unrectified,
        rectified=unrectified if DISTORTION_KEY in fields else rectified,
        lens_error=lens_error,
    )


def _parse_distortion(fields: dict[str, Any]) -> tuple[float, ...]:
    """Return the coefficients in OpenCV's order, from a list, a section or top-level k1, k2, ... fields."""
    keys = [key for key in fields if _DISTORTION_KEY_PATTERN.fullmatch(key)]
    keys.sort(key=lambda key: "depth" not in key)
    keys += [key for matrix_key, key in _DISTORTION_KEY_BY_MATRIX.items() if matrix_key in fields]
    value = next((fields[key] for key in keys if fields.get(key)), None)
    if isinstance(value, dict) and "data" not in value:
        return _parse_distortion(_normalise_keys(value))
    for key in _LENS_MODEL_KEYS:
        if _FISHEYE_PATTERN.search(str(fields.get(key))):
            raise ValueError(f"the lens model {fields[key]!r} is unsupported")
    if _get_number(fields, "fisheye_model"):
        raise ValueError("the fisheye lens model is unsupported")
    if value is not None:
        return tuple(parse_numbers(value).tolist())
    # OpenCV's stereo files call a camera matrix K1, and KITTI calls a projection matrix P2.
    first_term = fields.get("k1_depth", fields.get("k1"))
    if first_term is None or parse_numbers(first_term).size != 1:
        return ()
    return tuple(_get_number(fields, f"{term}_depth", term) or 0.0 for term in DISTORTION_TERMS)


def _find_camera_section(fields: dict[str, Any]) -> dict[str, Any] | None:
    """Return the nested section that contains the camera; of several, the depth sensor's."""
    sections = {
        key: value
        for key, value in fields.items()
        if isinstance(value, dict) and re.search(r"intrins|camera|depth|calib", key) and "distort" not in key
    }
    sections = {key: value for key, value in sections.items() if "depth" in key} or sections
    if len(sections) > 1:
        raise ValueError(f"the calibration has several cameras ({', '.join(sections)}), and none is named for depth")
    return next(iter(sections.values()), None)


def _is_matrix(value: Any) -> bool:
    """Distinguish a matrix from a section or a distortion coefficient with the same name."""
    return "data" in value if isinstance(value, dict) else not isinstance(value, int | float)
