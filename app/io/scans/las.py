"""LAS and LAZ clouds."""

from pathlib import Path

import numpy as np

from scanmend.app.core.errors import create_missing_extra_error
from scanmend.app.core.scan import check_point_count
from scanmend.app.io.scans.clouds import RawCloud, build_records

_RETAINED_FIELDS = ("intensity", "red", "green", "blue", "classification")


def read_las(path: Path) -> RawCloud:
    """Read the points of `path` in metres, with their intensity, colour, classification and extra dimensions."""
    try:
        import laspy
    except ImportError:
        raise create_missing_extra_error("las", f"Reading {path.name}") from None
    with path.open("rb") as stream, laspy.open(stream) as file:
        check_point_count(point_count := file.header.point_count)
        points = file.read().points
    if len(points) < point_count:
        raise ValueError(f"the file is truncated: it contains {len(points):,} of {point_count:,} points")
    point_format = points.point_format
    names = [
        *(name for name in _RETAINED_FIELDS if name in set(point_format.dimension_names)),
        *point_format.extra_dimension_names,
    ]
    columns = {name: np.asarray(points[name]) for name in ("x", "y", "z", *names)}
    if "red" in columns and not any(columns[name].any() for name in ("red", "green", "blue")):
        columns = {name: column for name, column in columns.items() if name not in ("red", "green", "blue")}
    return RawCloud(build_records(columns), metres_per_unit=1.0)
