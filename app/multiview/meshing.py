"""Poisson surface reconstruction from aligned scans."""

import numpy as np

from scanmend.app.core.camera import transform_points
from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.scan import Scan
from scanmend.app.multiview.views import get_pose, sample_points

type Mesh = tuple[np.ndarray, np.ndarray]
"""V x 3 vertices in metres in the world frame, and F x 3 faces."""

MIN_DETAIL, DEFAULT_DETAIL, MAX_DETAIL = 5, 8, 11
MAX_TRIM = 3
_BOUNDS_MARGIN_RATIO = 0.15
"""Padding of the 1st to 99th percentile bounding box, over its longest edge. Points outside it are outliers."""
_MIN_POINT_COUNT = 100
_MAX_VERTEX_DISTANCE_VOXELS = 3
"""A vertex further than this from every point only closes a hole."""
_MAX_DENSITY_DEFICIT = 2
"""Poisson density is an octree depth, so 2 below the median is a sixteenth of the median point density."""


def reconstruct_mesh(scans: list[Scan], detail: int = DEFAULT_DETAIL, trim: float = 1) -> Mesh:
    """Reconstruct one mesh from posed `scans` at octree depth `detail`, and trim where the point density is low.

    `trim` scales the trimming: 0 retains the whole surface, with its holes closed, and 2 halves both tolerances.
    """
    import open3d as o3d
    from scipy.spatial import KDTree

    from scanmend.app.multiview.alignment import create_oriented_cloud

    scans = [scan for scan in scans if scan.valid.any()]
    scan_bounds = [
        np.percentile(transform_points(get_pose(scan), sample_points(scan, 5000)), (1, 99), axis=0) for scan in scans
    ]
    if not scan_bounds:
        raise ScanmendError("The scans have no points to mesh.")
    min_bound, max_bound = np.min(scan_bounds, axis=(0, 1)), np.max(scan_bounds, axis=(0, 1))
    size = float((max_bound - min_bound).max())
    footprint = float(np.median([scan.point_spacing for scan in scans]))
    voxel_size = max((1 + 2 * _BOUNDS_MARGIN_RATIO) * size / 2**detail, footprint)
    bounds = o3d.geometry.AxisAlignedBoundingBox(
        min_bound - _BOUNDS_MARGIN_RATIO * size, max_bound + _BOUNDS_MARGIN_RATIO * size
    )
    cloud = o3d.geometry.PointCloud()
    for scan in scans:
        cloud += create_oriented_cloud(scan).transform(get_pose(scan)).crop(bounds).voxel_down_sample(voxel_size / 2)
    cloud = cloud.voxel_down_sample(voxel_size / 2).normalize_normals()
    if len(cloud.points) < _MIN_POINT_COUNT:
        raise ScanmendError(
            f"The scans have too few points to mesh: {len(cloud.points)}, and {_MIN_POINT_COUNT} are required."
        )
    with o3d.utility.VerbosityContextManager(o3d.utility.VerbosityLevel.Error):
        # With several threads, the isosurface extraction is not deterministic.
        mesh, density = o3d.geometry.TriangleMesh.create_from_point_cloud_poisson(
            cloud, depth=detail, scale=1.05, n_threads=1
        )
    if trim:
        max_distance = _MAX_VERTEX_DISTANCE_VOXELS * voxel_size / trim
        tree = KDTree(np.asarray(cloud.points))
        distances, _ = tree.query(np.asarray(mesh.vertices), distance_upper_bound=max_distance, workers=-1)
        min_density = np.median(density) - _MAX_DENSITY_DEFICIT / trim
        mesh.remove_vertices_by_mask(np.isinf(distances) | (np.asarray(density) < min_density))
        mesh.remove_unreferenced_vertices()
    return np.array(mesh.vertices), np.array(mesh.triangles)
