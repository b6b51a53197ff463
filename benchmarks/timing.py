"""Wall-clock timing."""

import statistics
import time
from collections.abc import Callable

from scanmend.app.core.point_cloud import ScanOrCloud


def measure_seconds(function: Callable[[], object], repeat_count: int = 1) -> float:
    """Return the median wall-clock time of `repeat_count` calls of `function`."""
    durations = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return statistics.median(durations)


def measure_open3d_filter_seconds(scan: ScanOrCloud) -> float:
    """Time Open3D's `remove_statistical_outlier(20, 2)` on the points of `scan`, excluding their conversion."""
    import open3d as o3d

    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(scan.points[scan.valid].astype(float)))
    return measure_seconds(lambda: cloud.remove_statistical_outlier(20, 2))
