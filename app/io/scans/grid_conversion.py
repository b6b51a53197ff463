"""Convert a depth image, a disparity image or an XYZ map to a scan, using its sidecar files."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from scanmend.app.core.assumptions import Assumption, AssumptionKind
from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.core.scan import Scan
from scanmend.app.io.cameras.calibration import find_calibration
from scanmend.app.io.cameras.calibration_fields import Calibration
from scanmend.app.io.images import read_image_file
from scanmend.app.io.scans.attachments import attach_confidence, attach_pose
from scanmend.app.io.scans.grids import RawGrid
from scanmend.app.io.sidecars import find_colour_image, parse_timestamp
from scanmend.app.utils.parallel import try_read

_MAX_THREE_COLUMN_HEIGHT = 16
"""A float array with three columns and more rows than this is a point list, and not a depth image."""
_TUM_UNITS_PER_METRE = 5000
_KITTI_FIXED_POINT_SCALE = 256
"""KITTI multiplies depth in metres and disparity in pixels by this."""
_DISPARITY_NAME_PATTERN = re.compile(r"(^|[\W_])disp(arity)?(\d*$|[\W_])")
_KITTI_PATH_PATTERN = re.compile(r"\d{4}_\d\d_\d\d_drive_\d{4}|proj_depth/|depth_selection/")


def convert_grid_to_scan(
    path: Path, grid: RawGrid, user_calibration: Calibration | None, depth_scale: float | None
) -> Scan:
    """Convert the `grid` of `path`. `user_calibration` and `depth_scale` (metres per unit) override the files."""
    values = grid.values
    if (
        values.ndim == 2
        and values.shape[1] == 3
        and values.dtype.kind == "f"
        and len(values) > _MAX_THREE_COLUMN_HEIGHT
    ):
        raise ValueError(
            f"the {len(values)} x 3 array is a list of points with no grid; save it as H x W x 3, or as PLY, PCD or XYZ"
        )
    image, assumptions = (grid.image, ()) if grid.image is not None else _read_sidecar_image(path, values.shape[:2])
    if values.ndim == 3:
        metres_per_unit = grid.metres_per_unit if depth_scale is None else depth_scale
        scan = Scan.from_points(values, depth_scale=metres_per_unit, picture=image)
    else:
        scan, depth_assumptions = _convert_depth(path, replace(grid, image=image), user_calibration, depth_scale)
        assumptions += depth_assumptions
    scan = attach_pose(replace(scan, assumptions=scan.assumptions + assumptions), path)
    return attach_confidence(scan, grid.confidence)


def _convert_depth(
    path: Path, grid: RawGrid, user_calibration: Calibration | None, depth_scale: float | None
) -> tuple[Scan, tuple[Assumption, ...]]:
    """Convert a 2D `grid` of depth or disparity. Also return the assumptions made before `Scan.from_depth`."""
    depth = grid.values
    is_disparity = grid.is_disparity or bool(_DISPARITY_NAME_PATTERN.search(f"{path.parent.name}/{path.stem}".lower()))
    if user_calibration and user_calibration.metres_per_unit is None and depth_scale is None:
        user_calibration = replace(user_calibration, metres_per_unit=_find_sidecar_unit(path, depth.shape))
    calibration, assumptions = _select_calibration(
        path, depth.shape, user_calibration or grid.calibration, is_disparity
    )
    if is_disparity:
        depth, depth_scale = _convert_disparity_to_depth(depth, calibration), 1.0
    elif depth_scale is None:
        depth_scale = grid.metres_per_unit or (calibration.metres_per_unit if calibration else None)
        if not depth_scale and depth.dtype == np.uint16 and (dataset := _detect_dataset(path)):
            dataset_name, units_per_metre = dataset
            description = f"unit: {units_per_metre:,} to the metre, as in the {dataset_name} dataset"
            depth_scale = 1 / units_per_metre
            assumptions += (Assumption(AssumptionKind.GUESSED_UNIT, description),)
    camera = calibration.camera if calibration else None
    return Scan.from_depth(depth, camera, depth_scale=depth_scale, picture=grid.image), assumptions


def _select_calibration(
    path: Path, shape: tuple[int, ...], calibration: Calibration | None, is_disparity: bool
) -> tuple[Calibration | None, tuple[Assumption, ...]]:
    """Return `calibration`, or else the sidecar calibration of `path`, scaled to `shape` (height, width)."""
    source_name = "the given camera"
    if calibration is None:
        if not (sidecar := find_calibration(path, shape)):
            return None, ()
        calibration, source_name = sidecar[0], sidecar[1].name
    calibration = calibration.select_for_scan(path, is_rectified=is_disparity)  # stereo matching rectifies its images
    if not calibration.shape or calibration.shape == shape:
        return calibration, ()
    size_description = f"{source_name} is for {calibration.shape[1]} x {calibration.shape[0]}"
    if (scaled_calibration := calibration.resize_to_shape(shape)) is None:
        raise ValueError(f"{size_description}, but the scan's size is {shape[1]} x {shape[0]}")
    return scaled_calibration, (
        Assumption(AssumptionKind.SCALED_CAMERA, f"camera: {size_description}, so it was scaled"),
    )


def _convert_disparity_to_depth(values: np.ndarray, calibration: Calibration | None) -> np.ndarray:
    """Return depth in metres for H x W disparity `values`, in pixels or in KITTI's 16-bit fixed point."""
    if not calibration or not calibration.baseline:
        raise ValueError("the file contains disparity, which needs a calibration file with the stereo baseline")
    disparity = values / _KITTI_FIXED_POINT_SCALE if values.dtype == np.uint16 else values
    depth = calibration.baseline * calibration.camera.fx / (disparity + calibration.disparity_shift)
    return np.where(disparity > 0, depth, 0)


def _detect_dataset(path: Path) -> tuple[str, int] | None:
    """Return the name and the units per metre of the dataset whose layout `path` matches, or None."""
    has_tum_index = parse_timestamp(path) and path.absolute().parent.with_name("depth.txt").exists()
    if has_tum_index or path.stem.startswith("TUM_"):
        return "TUM", _TUM_UNITS_PER_METRE
    if _KITTI_PATH_PATTERN.search("/".join(path.absolute().parts[-6:]).lower()):
        return "KITTI", _KITTI_FIXED_POINT_SCALE
    return None


def _find_sidecar_unit(path: Path, shape: tuple[int, ...]) -> float | None:
    """Return the metres per unit of the sidecar calibration, which still apply if the user overrides its camera."""
    sidecar = try_read(lambda scan_path: find_calibration(scan_path, shape), path)
    return sidecar[0].metres_per_unit if sidecar else None


def _read_sidecar_image(path: Path, shape: tuple[int, ...]) -> tuple[np.ndarray | None, tuple[Assumption, ...]]:
    """Read the colour image of `path`. One that is unreadable or differs from `shape` becomes an assumption."""
    image_path = find_colour_image(path)
    if image_path is None:
        return None, ()
    try:
        with wrap_read_errors(image_path):
            image = read_image_file(image_path)
    except ScanmendError as error:
        return None, (Assumption(AssumptionKind.OMITTED_IMAGE, f"picture: none. {error}"),)
    if image.shape[:2] != shape:
        description = f"picture: {image_path.name} is {image.shape[1]} x {image.shape[0]}, so it is ignored"
        return None, (Assumption(AssumptionKind.OMITTED_IMAGE, description),)
    return image, ()
