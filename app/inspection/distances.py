"""Maps of the distance from a scan's points to another scan or to a mesh."""

import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from scanmend.app.core.camera import transform_points
from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.core.point_cloud import CHUNK_SIZE, PointCloud, ScanOrCloud
from scanmend.app.core.scan import Scan
from scanmend.app.core.scores import Scores
from scanmend.app.inspection.nearest_neighbours import compute_nearest_distances
from scanmend.app.io.meshes.triangle_mesh import TriangleMesh
from scanmend.app.io.meshes.triangles import SUFFIXES, load_mesh, reject_oversized_gltf
from scanmend.app.utils.parallel import parallel_map_strict

_PLY_HEADER_BYTES = 4096
_UNIT_SAMPLE_COUNT = 20_000
_PLAUSIBLE_EXTENT_METRES = 2
"""A mesh of up to this length is plausible for a scan of any extent."""
_MAX_GLTF_EXTENT_RATIO = 10
"""A glTF mesh that is longer than this multiple of the scan's extent is taken to be in the wrong unit."""


@dataclass(frozen=True, eq=False)
class DistanceMap:
    """The distance from each point of `scan` to a reference scan or mesh."""

    scan: ScanOrCloud
    millimetres: np.ndarray
    """H x W signed distances: positive where the point is closer to the camera, and NaN where there is none.

    A cloud has no camera, so its N distances have no sign.
    """

    @cached_property
    def known_distances(self) -> np.ndarray:
        """The distances that are not NaN, as a flat array."""
        return self.millimetres[np.isfinite(self.millimetres)]

    def compute_statistics(self, tolerance: float) -> Scores:
        """Return statistics of the absolute distances. `tolerance` is in millimetres."""
        magnitudes = np.abs(self.known_distances)
        if not len(magnitudes):
            raise ScanmendError("There are no points to measure.")
        median, percentile_95 = np.percentile(magnitudes, (50, 95)).tolist()
        return {
            "points": len(magnitudes),
            "mean_mm": float(magnitudes.mean(dtype=float)),
            "rms_mm": float(np.sqrt(np.square(magnitudes).mean(dtype=float))),
            "median_mm": median,
            "p95_mm": percentile_95,
            "max_mm": float(magnitudes.max()),
            "within": float(np.mean(magnitudes <= tolerance)),
        }

    def to_csv(self) -> bytes:
        """Encode one row per point, with coordinates in the camera frame, or for a cloud in the frame of its file."""
        pixels = np.flatnonzero(np.isfinite(self.millimetres))
        scan, buffer = self.scan, io.BytesIO()
        origin = scan.source_transform[:3, 3] if isinstance(scan, PointCloud) else np.float32(0)
        buffer.write((b"index" if isinstance(scan, PointCloud) else b"column,row") + b",x_mm,y_mm,z_mm,distance_mm\n")
        row_format = b"%d," * len(scan.shape) + b"%.3f,%.3f,%.3f,%.4f\n"
        for block in np.array_split(pixels, len(pixels) // 50_000 + 1):
            positions, points = np.unravel_index(block, scan.shape)[::-1], 1000 * (scan.get_points_at(block) + origin)
            table = np.column_stack([*positions, points, self.millimetres.take(block)])
            buffer.write(row_format * len(block) % tuple(table.ravel().tolist()))
        return buffer.getvalue()


def compute_distances_to_scan(scan: ScanOrCloud, reference: ScanOrCloud) -> DistanceMap:
    """Measure to the nearest point of `reference`: in the world frame if both have a pose, else in the file frame."""
    for each_scan in (scan, reference):
        each_scan.require_calibration("A distance map")
    if not reference.valid.any():
        raise ScanmendError("The scan to compare with has no points.")
    if scan.pose is not None and reference.pose is not None:
        to_camera = np.linalg.inv(scan.pose) @ reference.pose
    else:
        to_camera = np.linalg.inv(scan.source_transform) @ reference.source_transform
    if isinstance(scan, PointCloud) or isinstance(reference, PointCloud):
        return DistanceMap(scan, 1000 * _search_tree(scan, reference, to_camera))
    reference_points = (
        reference.points
        if np.allclose(to_camera, np.eye(4), atol=1e-9)
        else transform_points(to_camera, reference.points)
    )
    return DistanceMap(
        scan, 1000 * compute_nearest_distances(scan.points, scan.valid, reference_points, reference.valid)
    )


def _search_tree(scan: ScanOrCloud, reference: ScanOrCloud, to_scan: np.ndarray) -> np.ndarray:
    """Return the distances of `DistanceMap` in metres, if one item has no grid. `to_scan` is reference-to-scan."""
    from scanmend.inference.geometry.kd_tree import build_kd_tree

    reference_points = reference.points.reshape(-1, 3)
    tree = (
        reference.neighbour_index
        if isinstance(reference, PointCloud)
        else build_kd_tree(reference_points, reference.valid.ravel())
    )
    distances, indices = np.full(scan.shape, np.nan, np.float32), np.flatnonzero(scan.valid)

    def search_chunk(chunk: np.ndarray) -> None:
        points = scan.get_points_at(chunk).astype(np.float64)
        lengths, neighbours = (
            column[:, 0] for column in tree.find_nearest(transform_points(np.linalg.inv(to_scan), points))
        )
        if isinstance(scan, Scan):
            neighbour_points = transform_points(to_scan, reference_points[neighbours].astype(np.float64))
            lengths = np.copysign(lengths, np.linalg.norm(neighbour_points, axis=1) - np.linalg.norm(points, axis=1))
        distances.ravel()[chunk] = lengths

    list(parallel_map_strict(search_chunk, np.array_split(indices, len(indices) // CHUNK_SIZE + 1)))
    return distances


def is_mesh(path: Path) -> bool:
    """Return whether `path` is a mesh. A PLY file with faces is one, unless RealSense wrote it."""
    if path.suffix.lower() != ".ply":
        return path.suffix.lower() in SUFFIXES
    with wrap_read_errors(path), path.open("rb") as file:
        header = file.read(_PLY_HEADER_BYTES).partition(b"end_header")[0].lower()
    return b"element face" in header and b"element face 0" not in header and b"realsense" not in header


def compute_distances_to_mesh(scan: ScanOrCloud, path: Path, pose: np.ndarray | None = None) -> DistanceMap:
    """Measure to the surface of the mesh at `path`.

    `pose` is 4 x 4 mesh-to-camera, in metres. Without it, the mesh is in the frame of the scan's file.
    """
    import open3d as o3d

    scan.require_calibration("A distance map")
    mesh, points = load_mesh(path), scan.points[scan.valid]
    if len(points):
        scan_extent = np.ptp(points[:: len(points) // _UNIT_SAMPLE_COUNT + 1], axis=0).max()
        reject_oversized_gltf(path, mesh.vertices, max(_MAX_GLTF_EXTENT_RATIO * scan_extent, _PLAUSIBLE_EXTENT_METRES))
    if pose is None:
        vertices = _align_mesh_units(scan, mesh)
    else:
        to_local = np.linalg.inv(scan.source_transform) @ pose if isinstance(scan, PointCloud) else pose
        vertices = transform_points(to_local, mesh.vertices * mesh.default_metres_per_unit)
    scene = o3d.t.geometry.RaycastingScene()
    scene.add_triangles(vertices.astype(np.float32), mesh.faces.astype(np.uint32))
    offsets = scene.compute_closest_points(points)["points"].numpy() - points
    millimetres = np.full(scan.shape, np.nan, np.float32)
    millimetres[scan.valid] = 1000 * np.copysign(
        np.linalg.norm(offsets, axis=1), np.einsum("ij,ij->i", offsets, points)
    )
    return DistanceMap(scan, np.abs(millimetres) if isinstance(scan, PointCloud) else millimetres)


def _align_mesh_units(scan: ScanOrCloud, mesh: TriangleMesh) -> np.ndarray:
    """Convert the V x 3 vertices of `mesh` from the frame of the scan's file to the camera frame, in metres.

    If the file states no unit, this selects the one in which the mesh's bounding box best matches the scan's.
    """
    pixels = np.flatnonzero(scan.valid)
    if not len(pixels):
        raise ScanmendError("There are no points to measure.")
    points = transform_points(
        scan.source_transform, scan.get_points_at(pixels[:: len(pixels) // _UNIT_SAMPLE_COUNT + 1]).astype(float)
    )
    scan_bounds, mesh_bounds = (np.stack([xyz.min(axis=0), xyz.max(axis=0)]) for xyz in (points, mesh.vertices))
    scan_diagonal, mesh_diagonal = (np.linalg.norm(high - low) + 1e-9 for low, high in (scan_bounds, mesh_bounds))

    def compute_mismatch(metres_per_unit: float) -> float:
        low, high = mesh_bounds * metres_per_unit
        gap = np.linalg.norm(points - points.clip(low, high), axis=1).min()
        diagonal = mesh_diagonal * metres_per_unit
        return gap / min(diagonal, scan_diagonal) + abs(np.log10(diagonal / scan_diagonal))

    metres_per_unit = mesh.metres_per_unit or min((1.0, 0.001), key=compute_mismatch)
    return transform_points(np.linalg.inv(scan.source_transform), mesh.vertices * metres_per_unit)
