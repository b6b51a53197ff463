"""E57 files."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from scanmend.app.core.errors import create_missing_extra_error, create_read_error
from scanmend.app.core.hints import Hint
from scanmend.app.core.scan import check_point_count
from scanmend.app.io.scans.clouds import RawCloud, build_records
from scanmend.app.io.scans.laser import compute_upright_pixels
from scanmend.app.io.text import is_utf8

_COLOUR_NAMES = {"colorRed": "red", "colorGreen": "green", "colorBlue": "blue"}
_FIELD_PREFIXES = ("cartesian", "spherical", "intensity", "color", "rowIndex", "columnIndex")


def read_e57(path: Path) -> RawCloud:
    """Read an E57 file that contains exactly one scan."""
    [cloud] = iterate_e57_scans(path, require_single_scan=True)
    return cloud


def iterate_e57_scans(path: Path, *, require_single_scan: bool = False) -> Iterator[RawCloud]:
    """Yield the scans of `path`, in metres. `require_single_scan` rejects a file with any other count."""
    try:
        import pye57
    except ImportError:
        raise create_missing_extra_error("e57", f"Reading {path.name}") from None
    with path.open("rb") as stream:
        if stream.read(8) != b"ASTM-E57":
            raise ValueError("the file has no E57 header")
    if not is_utf8(str(path)):
        raise ValueError("the E57 library opens only paths that are UTF-8; rename the file")
    try:
        with pye57.E57(str(path)) as file:
            if require_single_scan and file.scan_count != 1:
                reason = f"the file contains {file.scan_count} scans"
                raise create_read_error(path, reason, Hint.UNPACK_RECORDING, scan_count=file.scan_count)
            for scan_index in range(file.scan_count):
                header = file.get_header(scan_index)
                check_point_count(header.point_count)
                pose = np.eye(4)
                pose[:3] = np.column_stack([header.rotation_matrix, header.translation])
                yield _build_cloud(_read_fields(file, header), pose)
    except pye57.libe57.E57Exception as error:
        raise ValueError(f"the file is truncated or corrupt: {str(error).splitlines()[0]}") from None


def _read_fields(file: Any, header: Any) -> dict[str, np.ndarray]:
    """Read the point fields as float64. pye57's reader stores colours in 8 bits, and fails on 16-bit colours."""
    from pye57 import libe57

    point_count = header.point_count
    fields = {name: np.empty(point_count) for name in header.point_fields if name.startswith(_FIELD_PREFIXES)}
    buffers = libe57.VectorSourceDestBuffer()
    for name, values in fields.items():
        buffers.append(libe57.SourceDestBuffer(file.image_file, name, values, point_count, True, True))
    with closing(header.points.reader(buffers)) as reader:
        reader.read()
    return fields


def _build_cloud(e57_fields: dict[str, np.ndarray], pose: np.ndarray) -> RawCloud:
    if "cartesianX" in e57_fields:
        x, y, z = (e57_fields[f"cartesian{axis}"] for axis in "XYZ")
        invalid_state = e57_fields.get("cartesianInvalidState", 0)
    else:
        distance, azimuth, elevation = (e57_fields[f"spherical{name}"] for name in ("Range", "Azimuth", "Elevation"))
        x, y, z = (
            distance * np.cos(elevation) * np.cos(azimuth),
            distance * np.cos(elevation) * np.sin(azimuth),
            distance * np.sin(elevation),
        )
        invalid_state = e57_fields.get("sphericalInvalidState", 0)
    points = {name: np.where(invalid_state, np.nan, axis) for name, axis in zip("xyz", (x, y, z), strict=True)}
    colours = {name: e57_fields[e57_name] for e57_name, name in _COLOUR_NAMES.items() if e57_name in e57_fields}
    colour_dtype = np.uint16 if any(channel.max(initial=0) > 255 for channel in colours.values()) else np.uint8
    intensity = {"intensity": e57_fields["intensity"].astype(np.float32)} if "intensity" in e57_fields else {}
    fields = build_records(
        points | intensity | {name: channel.astype(colour_dtype) for name, channel in colours.items()}
    )
    if "rowIndex" not in e57_fields or "columnIndex" not in e57_fields:
        return RawCloud(fields, metres_per_unit=1.0, pose=pose)
    rows, columns = (
        (e57_fields[name] - e57_fields[name].min()).astype(np.int64) for name in ("rowIndex", "columnIndex")
    )
    shape = int(rows.max()) + 1, int(columns.max()) + 1
    check_point_count(shape[0] * shape[1])
    return RawCloud(
        fields, shape, compute_upright_pixels(np.column_stack([*points.values()]), rows, columns, shape), 1.0, pose=pose
    )
