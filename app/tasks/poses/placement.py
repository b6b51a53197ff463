"""Initial poses that need no search: a mesh of plausible size, laid flat on the surface at a position in the image."""

from collections.abc import Sequence

import cv2
import numpy as np

from scanmend.app.core.scan import Scan
from scanmend.app.core.surface_geometry import fit_plane
from scanmend.app.editing.screen_projection import ImageProjection
from scanmend.app.tasks.poses.layer import Pose
from scanmend.app.tasks.poses.mesh_library import CadMesh
from scanmend.app.tasks.poses.mesh_shape import load_shape

_MIN_SAMPLE_COUNT = 12
_RAY_COUNT = 16
_MAX_STEP_SPACINGS = 5
"""A larger depth difference across `_STEP_WIDTH_PX` pixels, in point spacings, is the edge of an object."""
_STEP_WIDTH_PX = 2
_MAX_LENGTH_TO_WIDTH_RATIO = 3
"""A mesh is plausible up to this multiple of the width of the clicked surface."""
_MAX_LENGTH_TO_SHORTEST_RATIO = 3
"""A mesh up to this multiple of the shortest is always plausible, since holes make a surface seem too narrow."""
_MIN_SUPPORT_COSINE = 0.6
"""A plane that is more oblique to the line of sight is a wall, and supports nothing."""
_SUPPORT_PERCENTILE = 60
_FALLBACK_DEPTH_METRES = 1.0
_MAX_END_SHIFT_RATIO = 0.1
"""A fraction of the length in the image."""


def estimate_depth(scan: Scan, xy: np.ndarray) -> float:
    """Return the median depth of the points nearest to the image position `xy`, which can be in a hole."""
    pixels = _find_nearby_pixels(scan, xy, 2)
    return float(np.median(scan.depth.ravel()[pixels])) if len(pixels) else _FALLBACK_DEPTH_METRES


def measure_length(scan: Scan, start_xy: np.ndarray, end_xy: np.ndarray) -> float:
    """Return the metres between two image positions, at the depth of their midpoint."""
    depth = estimate_depth(scan, (start_xy + end_xy) / 2)
    return float(np.linalg.norm(end_xy - start_xy)) * depth / scan.camera.focal_length


def select_mesh_by_length(meshes: Sequence[CadMesh], length: float) -> CadMesh:
    """Return the mesh whose longest edge has the ratio nearest to 1 with `length`, in metres."""
    return min(meshes, key=lambda mesh: abs(np.log(load_shape(mesh).box.size[0] / max(length, 1e-6))))


def select_plausible_meshes(meshes: Sequence[CadMesh], width: float) -> list[CadMesh]:
    """Return the `meshes` that are not far larger than a surface of `width` metres. There is at least one."""
    lengths = [load_shape(mesh).box.size[0] for mesh in meshes]
    max_length = max(_MAX_LENGTH_TO_WIDTH_RATIO * width, _MAX_LENGTH_TO_SHORTEST_RATIO * min(lengths))
    return [mesh for mesh, length in zip(meshes, lengths, strict=True) if length <= max_length]


def measure_surface_width(scan: Scan, xy: np.ndarray) -> float:
    """Return the median chord, in metres, through the image position `xy` between depth edges or holes."""
    angles = np.arange(_RAY_COUNT)[:, None] * 2 * np.pi / _RAY_COUNT
    distances = np.arange(0, max(scan.shape) // 2, _STEP_WIDTH_PX)
    columns, rows = xy[0] + np.cos(angles) * distances, xy[1] + np.sin(angles) * distances
    samples = cv2.remap(scan.depth, columns.astype(np.float32), rows.astype(np.float32), cv2.INTER_NEAREST)
    # Isolated missing pixels are no edge.
    closed = cv2.morphologyEx(samples, cv2.MORPH_CLOSE, np.ones((1, 3), np.uint8))
    samples = np.where(samples > 0, samples, closed)
    pixel_size = estimate_depth(scan, xy) / scan.camera.focal_length
    is_edge = (np.abs(np.diff(samples, append=0)) > _MAX_STEP_SPACINGS * pixel_size) | (samples == 0)
    chords = (distances[is_edge.argmax(axis=1)] + _STEP_WIDTH_PX).reshape(2, -1).sum(axis=0)
    return float(np.median(chords)) * pixel_size


def lay_mesh(scan: Scan, mesh: CadMesh, xy: np.ndarray, direction: np.ndarray) -> Pose:
    """Return the pose of `mesh` that lies flat on the surface, centred on the image position `xy`.

    Its long axis points along the image vector `direction`, away from its thicker end.
    """
    box, projection = load_shape(mesh).box, ImageProjection(scan.camera)
    ray, depth = projection.cast_ray(xy), estimate_depth(scan, xy)
    surface_point, normal = ray.direction * depth / ray.direction[2], ray.direction
    height = surface_point @ normal
    pixels = _find_nearby_pixels(scan, xy, round(0.75 * box.size[0] * scan.camera.focal_length / depth))
    if len(pixels) >= _MIN_SAMPLE_COUNT:
        plane_normal = fit_plane(scan, pixels, 2)[1]
        normal = plane_normal if plane_normal @ normal > _MIN_SUPPORT_COSINE else normal
        support_height = np.percentile(scan.get_points_at(pixels) @ normal, _SUPPORT_PERCENTILE)
        # The point is on top of the part, unless it is a reflection that would put the part through its support.
        height = min(surface_point @ normal + box.size[2] / 2, float(support_height) - box.size[2] / 2)
    centre = ray.intersect_plane(normal * height, normal)
    long_axis = projection.cast_ray(xy + direction / np.linalg.norm(direction)).intersect_plane(centre, normal) - centre
    long_axis -= normal * (long_axis @ normal)
    long_axis /= np.linalg.norm(long_axis)
    pose = np.eye(4)
    pose[:3, :3] = np.column_stack([long_axis, np.cross(normal, long_axis), normal]) @ box.axes.T
    pose[:3, 3] = centre - pose[:3, :3] @ box.centre
    return Pose(mesh.name, pose)


def has_same_ends(scan: Scan, mesh: CadMesh, first: Pose, second: Pose) -> bool:
    """Return whether the ends of the long axis of `mesh` are at about the same image positions in both poses."""
    boxes = (load_shape(mesh).compute_posed_box(pose.pose) for pose in (first, second))
    first_ends, second_ends = (
        scan.camera.project_points(box.centre + np.outer((-0.5, 0.5), box.axes[:, 0] * box.size[0])) for box in boxes
    )
    max_shift = _MAX_END_SHIFT_RATIO * np.linalg.norm(first_ends[1] - first_ends[0])
    return bool(np.linalg.norm(second_ends - first_ends, axis=1).max() <= max_shift)


def measure_mask(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the image positions of the two ends of the long axis of the non-empty H x W `mask`."""
    corners = cv2.boxPoints(cv2.minAreaRect(cv2.findNonZero(mask.view(np.uint8)))).astype(float) + 0.5
    axis = max(corners[1] - corners[0], corners[2] - corners[1], np.array([1.0, 0]), key=lambda edge: edge @ edge)
    return corners.mean(axis=0) - axis / 2, corners.mean(axis=0) + axis / 2


def _find_nearby_pixels(scan: Scan, xy: np.ndarray, radius: int) -> np.ndarray:
    """Return the flat indices of valid pixels within `radius` of `xy`, which doubles until there are enough."""
    column, row = xy.astype(int).clip(0, np.array(scan.shape[::-1]) - 1)
    radius = max(radius, 1)
    while True:
        top, left, stride = max(row - radius, 0), max(column - radius, 0), radius // 64 + 1
        rows, columns = np.nonzero(scan.valid[top : row + radius + 1 : stride, left : column + radius + 1 : stride])
        if len(rows) >= _MIN_SAMPLE_COUNT or radius > max(scan.shape):
            return (top + rows * stride) * scan.shape[1] + left + columns * stride
        radius *= 2
