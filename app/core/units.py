"""Selection of the length unit of a scan whose source may not state one."""

import numpy as np

from scanmend.app.core.assumptions import Assumption, AssumptionKind
from scanmend.app.core.camera_fit import Viewpoint
from scanmend.app.core.errors import ScanmendError

_MAX_MEDIAN_DISTANCE_METRES = 20
"""Beyond the range of these scanners, so a larger median distance must be in millimetres."""
_MAX_CLOUD_EXTENT_METRES = 10
"""A cloud with a larger extent that lies far from its origin is assumed to be in millimetres."""
_MAP_DISTANCE_RANGE_METRES = (1e5, 2e7)
"""The distances of map coordinates, such as UTM, from their origin. They are metres whatever the cloud's extent."""
_METRES = 1.0, (Assumption(AssumptionKind.GUESSED_UNIT, "unit: metres"),)
_MILLIMETRES = 0.001, (Assumption(AssumptionKind.GUESSED_UNIT, "unit: millimetres"),)


def choose_unit(
    depth_scale: float | None, distances: np.ndarray, *, is_integer: bool
) -> tuple[float, tuple[Assumption, ...]]:
    """Return the metres per source unit, with an assumption if `depth_scale` is None and the unit is guessed.

    The guess uses a sample of `distances` from the sensor, in source units. Integer sources are millimetres.
    """
    if depth_scale is not None:
        if not 0 < depth_scale < np.inf:
            raise ScanmendError(
                f"the depth scale must be a positive number of metres, not {depth_scale}", depth_scale=depth_scale
            )
        return depth_scale, ()
    if is_integer or (len(distances) and np.median(distances) > _MAX_MEDIAN_DISTANCE_METRES):
        return _MILLIMETRES
    return _METRES


def choose_cloud_unit(
    depth_scale: float | None, points: np.ndarray, viewpoint: Viewpoint | None = None
) -> tuple[float, tuple[Assumption, ...]]:
    """Apply `choose_unit` to a sample of N x 3 `points`, whose origin need not be the sensor at `viewpoint`."""
    if not len(points):
        return choose_unit(depth_scale, points, is_integer=False)
    if viewpoint and viewpoint.has_centre:
        return choose_unit(depth_scale, np.linalg.norm(points - viewpoint.pose[:3, 3], axis=1), is_integer=False)
    distances = np.linalg.norm(points, axis=1)
    extent = np.linalg.norm(np.ptp(np.percentile(points, (1, 99), axis=0), axis=0))
    is_georeferenced = _MAP_DISTANCE_RANGE_METRES[0] < np.median(distances) < _MAP_DISTANCE_RANGE_METRES[1]
    if depth_scale is None and (extent < _MAX_CLOUD_EXTENT_METRES or is_georeferenced):
        return _METRES
    return choose_unit(depth_scale, distances, is_integer=False)
