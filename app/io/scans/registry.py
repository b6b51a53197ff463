"""The reader of each scan format. A new format needs only an entry in one of these tables."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from scanmend.app.core.camera import Camera
from scanmend.app.core.errors import FileReadError, ScanmendError, create_read_error, wrap_read_errors
from scanmend.app.core.hints import Hint
from scanmend.app.core.point_cloud import PointCloud
from scanmend.app.core.scan import Scan
from scanmend.app.io.cameras.calibration import read_calibration
from scanmend.app.io.cameras.calibration_fields import Calibration
from scanmend.app.io.scans import array_archives, e57, exr, grids, las, laser, pcd, ply, vendors
from scanmend.app.io.scans.cloud_conversion import convert_cloud
from scanmend.app.io.scans.clouds import RawCloud
from scanmend.app.io.scans.grid_conversion import convert_grid_to_scan
from scanmend.app.io.scans.grids import RawGrid

GRID_READERS: dict[str, Callable[[Path], RawGrid]] = {
    **dict.fromkeys((".png", ".pgm", ".tif", ".tiff"), grids.read_depth_image),
    **dict.fromkeys((".h5", ".hdf5"), array_archives.read_hdf5),
    ".npy": grids.read_npy,
    ".npz": array_archives.read_npz,
    ".exr": exr.read_exr,
    ".raw": vendors.read_realsense_raw,
    ".pfm": grids.read_pfm,
}
CLOUD_READERS: dict[str, Callable[[Path], RawCloud]] = {
    **dict.fromkeys((".xyz", ".csv"), laser.read_xyz),
    ".ply": ply.read_ply,
    ".pcd": pcd.read_pcd,
    ".ptx": laser.read_ptx,
    ".e57": e57.read_e57,
    **dict.fromkeys((".las", ".laz"), las.read_las),
}
RECORDING_SUFFIXES = (".bag", ".mcap", ".db3")
SUFFIXES = (*GRID_READERS, *CLOUD_READERS, *RECORDING_SUFFIXES)


def read_scan(
    path: str | Path, *, intrinsics: Camera | str | Path | None = None, depth_scale: float | None = None
) -> Scan | PointCloud:
    """Read the scan at `path`, with its calibration, image and pose sidecar files.

    A cloud whose pixel grid cannot be restored is a `PointCloud`.
    `intrinsics` is a camera or a calibration file, and `depth_scale` is metres per unit. Both override the files.
    """
    path = Path(path)
    calibration = load_user_calibration(intrinsics)
    try:
        with wrap_read_errors(path), np.errstate(all="ignore"):
            raw_scan = _read_raw_scan(path)
            if isinstance(raw_scan, RawCloud):
                return convert_cloud(path, raw_scan, calibration, depth_scale)
            return convert_grid_to_scan(path, raw_scan, calibration, depth_scale)
    except ScanmendError as error:
        if error.path == path:
            raise
        # The cause is a sidecar file or a value, so the message must name the scan too.
        reason = f"{error.path}: {error.values['reason']}" if isinstance(error, FileReadError) else error.text
        values = {name: value for name, value in error.values.items() if name != "reason"}
        raise create_read_error(path, reason, error.hint, **values) from error


def load_user_calibration(intrinsics: Camera | str | Path | None) -> Calibration | None:
    """Return the calibration that `intrinsics`, a camera or a calibration file, gives."""
    if intrinsics is None:
        return None
    return Calibration(intrinsics) if isinstance(intrinsics, Camera) else read_calibration(Path(intrinsics))


def _read_raw_scan(path: Path) -> RawGrid | RawCloud:
    suffix = path.suffix.lower()
    if not path.stat().st_size:
        raise ValueError("the file is empty")
    if suffix in RECORDING_SUFFIXES:
        raise create_read_error(path, "the file is a recording", Hint.UNPACK_RECORDING)
    if grid := vendors.read_phoxi_set(path) or laser.read_depth_matrix(path):
        return grid
    if suffix in CLOUD_READERS:
        return CLOUD_READERS[suffix](path)
    if suffix in GRID_READERS:
        return GRID_READERS[suffix](path)
    raise ValueError(f"the suffix {path.suffix!r} is not one of {', '.join(sorted(SUFFIXES))}")
