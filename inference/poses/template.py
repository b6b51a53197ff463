"""Precompute the data that the pose search needs about a mesh."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from scanmend.inference.geometry.rasteriser import render_faces
from scanmend.inference.poses.pairs import build_pair_table
from scanmend.inference.poses.silhouettes import build_silhouettes

_VIEW_COUNT = 90
_VIEW_RESOLUTION = 84
_SILHOUETTE_COUNT = 400
_MAX_SPARSE_POINTS = 520
"""Limit on the points in the point-pair table, whose size is quadratic in their number."""
_GRID_DIVISIONS = 72
_GRID_MARGIN_RATIO = 0.12
"""Margin of the nearest-point grid around the mesh, in diameters."""
_MAX_RENDER_FACES = 3000
"""Limit on the faces of the simplified mesh that verification renders."""
_MAX_VIEW_FACES = 30_000
"""A mesh with more faces is simplified before its views are rendered."""
_DIAMETER_DIRECTION_COUNT = 300
# Each of these divides the diameter to give a point spacing or a vertex cluster size.
_DENSE_DIVISIONS = 130
_SPARSE_DIVISIONS = 50
_VIEW_CLUSTER_DIVISIONS = 200
_RENDER_CLUSTER_DIVISIONS = 300
_LENGTH_FIELDS = (
    *("diameter", "centre", "points", "grid_corner", "grid_cell", "step", "sparse_points", "vertices", "view_spreads"),
)


class Template(NamedTuple):
    """Precomputed data of one mesh, in the mesh frame and in metres. The field names are keys in the template cache."""

    diameter: float
    centre: np.ndarray
    """Centroid of the surface."""
    axes: np.ndarray
    """3 x 3. The columns are the surface's principal axes, longest first."""
    area: float
    """Typical surface area that one view shows, in square metres."""
    points: np.ndarray
    """N x 3 dense samples of the surface that is visible from outside."""
    normals: np.ndarray
    grid: np.ndarray
    """For each voxel of a grid around the mesh, the index of a near point in `points`."""
    grid_corner: np.ndarray
    grid_cell: float
    """Voxel size of `grid`."""
    step: float
    """Spacing of `sparse_points`."""
    sparse_points: np.ndarray
    """In random order, so that any prefix covers the surface."""
    sparse_normals: np.ndarray
    pair_starts: np.ndarray
    """With `pair_points` and `pair_angles`, the result of `build_pair_table` for `sparse_points`."""
    pair_points: np.ndarray
    pair_angles: np.ndarray
    vertices: np.ndarray
    """With `faces`, the simplified mesh."""
    faces: np.ndarray
    view_frames: np.ndarray
    """V x 4 x 4 principal frames of the points that are visible in each of V views."""
    view_spreads: np.ndarray
    """V x 3 standard deviations of those points in `view_frames`."""
    view_directions: np.ndarray
    """This and the next four fields are those of `Silhouettes`."""
    contours: np.ndarray
    silhouette_areas: np.ndarray
    match_frames: np.ndarray
    match_points: np.ndarray
    colours: np.ndarray
    """N x 3 uint8 RGB of `points`, or 0 x 3 for a mesh without colours."""


def make_template(vertices: np.ndarray, faces: np.ndarray) -> Template:
    """Build a template from V x 3 `vertices` in metres and F x 3 `faces`, which may be open or inconsistently wound."""
    directions = sample_unit_sphere(_DIAMETER_DIRECTION_COUNT)
    used_vertices = vertices[np.unique(faces)]
    diameter = float(pdist(used_vertices[[np.argmax(used_vertices @ direction) for direction in directions]]).max())
    view_mesh = (
        cluster_vertices(vertices, faces, diameter / _VIEW_CLUSTER_DIVISIONS)
        if len(faces) > _MAX_VIEW_FACES
        else (vertices, faces)
    )
    view_points, view_normals = _render_views(view_mesh[0][view_mesh[1]], diameter)
    points, normals = np.concatenate(view_points), np.concatenate(view_normals)
    views = zip(view_points, sample_unit_sphere(_VIEW_COUNT), strict=True)
    frames, spreads = zip(
        *(
            compute_principal_frame(visible_points, view_direction)
            for visible_points, view_direction in views
            if len(visible_points) > 3
        ),
        strict=True,
    )
    dense_indices = downsample_points(points, normals, diameter / _DENSE_DIVISIONS)
    points, normals = points[dense_indices], normals[dense_indices]
    area = len(points) * (diameter / _DENSE_DIVISIONS) ** 2 / 4
    sparse_spacing = diameter / _SPARSE_DIVISIONS
    while len(sparse_indices := downsample_points(points, normals, sparse_spacing)) > _MAX_SPARSE_POINTS:
        sparse_spacing *= 1.07
    sparse_indices = np.random.default_rng(0).permutation(sparse_indices)
    grid_origin = points.min(axis=0) - _GRID_MARGIN_RATIO * diameter
    voxel_size = diameter / _GRID_DIVISIONS
    centre = points.mean(axis=0)
    axes = np.linalg.eigh(np.cov(points.T))[1][:, ::-1]
    cluster_size = diameter / _RENDER_CLUSTER_DIVISIONS
    while len((render_mesh := cluster_vertices(*view_mesh, cluster_size))[1]) > _MAX_RENDER_FACES:
        cluster_size *= 1.25
    return Template(
        diameter,
        centre,
        np.ascontiguousarray(axes * np.linalg.det(axes)),
        area,
        points,
        normals,
        _build_nearest_point_grid(points, grid_origin, voxel_size),
        grid_origin,
        voxel_size,
        sparse_spacing,
        points[sparse_indices],
        normals[sparse_indices],
        *build_pair_table(points[sparse_indices], normals[sparse_indices], sparse_spacing, diameter),
        *render_mesh,
        np.array(frames),
        np.array(spreads),
        *build_silhouettes(
            (render_mesh[0] - centre) / diameter,
            render_mesh[1],
            sample_unit_sphere(2 * _SILHOUETTE_COUNT)[:_SILHOUETTE_COUNT] @ axes[:, ::-1].T,
        ),
        np.zeros((0, 3), np.uint8),
    )


def scale_template(template: Template, factor: float) -> Template:
    """Return the template of the mesh scaled by `factor` about its origin, without repeating the precomputation."""
    view_frames = template.view_frames.copy()
    view_frames[:, :3, 3] *= factor
    lengths = {name: getattr(template, name) * factor for name in _LENGTH_FIELDS}
    return template._replace(area=template.area * factor**2, view_frames=view_frames, **lengths)


def sample_unit_sphere(count: int) -> np.ndarray:
    """Return `count` x 3 unit vectors on a Fibonacci lattice."""
    z = (np.arange(count) + 0.5) * 2 / count - 1
    azimuth = np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.column_stack([np.sqrt(1 - z**2) * np.cos(azimuth), np.sqrt(1 - z**2) * np.sin(azimuth), z])


def downsample_points(points: np.ndarray, normals: np.ndarray, voxel_size: float) -> np.ndarray:
    """Return indices into N x 3 `points`: the most central point of each voxel, for each of six normal directions."""
    scaled = (points - points.min(axis=0)) / voxel_size
    voxels = scaled.astype(np.int64)
    dominant_axis = np.abs(normals).argmax(axis=1)
    normal_bin = 2 * dominant_axis + (normals[np.arange(len(dominant_axis)), dominant_axis] > 0)
    keys = np.ravel_multi_index((*voxels.T, normal_bin), (*voxels.max(axis=0) + 1, 6))
    # The squared distance to the voxel's centre is below 1, so one sort orders by key and then by distance.
    offsets = scaled - voxels - 0.5
    order = np.argsort(keys + np.einsum("ij,ij->i", offsets, offsets))
    return order[np.diff(keys[order], prepend=-1) > 0]


def compute_principal_frame(points: np.ndarray, view_direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a 4 x 4 frame at the centroid of N x 3 `points`, and their three standard deviations in that frame.

    Its z axis is the unit `view_direction`, and its x axis is the perpendicular direction of greatest variance.
    """
    centre = points.mean(axis=0)
    offsets = points - centre
    projected = offsets - np.outer(offsets @ view_direction, view_direction)
    major_axis = np.linalg.eigh(projected.T @ projected)[1][:, 2]
    frame = np.eye(4)
    frame[:3] = np.column_stack([major_axis, np.cross(view_direction, major_axis), view_direction, centre])
    return frame, (offsets @ frame[:3, :3]).std(axis=0)


def _render_views(triangles: np.ndarray, diameter: float) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Render F x 3 x 3 `triangles` from all directions, and return each view's points and outward normals.

    Sampling by rendering ignores interior faces and does not depend on the winding order.
    """
    box_centre = (triangles.min(axis=(0, 1)) + triangles.max(axis=(0, 1))) / 2
    face_normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    face_normals /= np.linalg.norm(face_normals, axis=1, keepdims=True) + 1e-30
    distance = 20 * diameter
    half_resolution = _VIEW_RESOLUTION / 2
    intrinsics = np.array(
        [[34 * half_resolution, 0, half_resolution], [0, 34 * half_resolution, half_resolution], [0, 0, 1]]
    )
    points = []
    normals = []
    for view_direction in sample_unit_sphere(_VIEW_COUNT):
        rotation = np.linalg.svd(view_direction[None])[2][[1, 2, 0]]
        camera_position = box_centre - distance * view_direction
        rotation[2] = view_direction
        projection = intrinsics @ np.column_stack([rotation, -rotation @ camera_position])
        face_indices, inverse_depth = render_faces(triangles, projection, (_VIEW_RESOLUTION, _VIEW_RESOLUTION))
        rows, columns = np.nonzero(face_indices >= 0)
        rays = np.column_stack([columns, rows, np.ones(len(rows))]) @ np.linalg.inv(projection[:, :3]).T
        visible_normals = face_normals[face_indices[rows, columns]]
        points.append(camera_position + rays / inverse_depth[rows, columns, None])
        normals.append(visible_normals * np.where(visible_normals @ view_direction > 0, -1, 1)[:, None])
    return points, normals


def _build_nearest_point_grid(points: np.ndarray, grid_origin: np.ndarray, voxel_size: float) -> np.ndarray:
    """Return a voxel grid that starts at `grid_origin` and stores the index of a near point in each voxel."""
    voxels = ((points - grid_origin) / voxel_size).astype(int)
    is_empty = np.ones(voxels.max(axis=0) + voxels.min(axis=0) + 1, bool)
    is_empty[*voxels.T] = False
    grid = np.zeros(is_empty.shape, np.int32)
    grid[~is_empty] = KDTree(points).query(grid_origin + (np.argwhere(~is_empty) + 0.5) * voxel_size)[1]
    return grid[*ndimage.distance_transform_edt(is_empty, return_distances=False, return_indices=True)]


def cluster_vertices(vertices: np.ndarray, faces: np.ndarray, voxel_size: float) -> tuple[np.ndarray, np.ndarray]:
    """Simplify a mesh by merging the vertices in each voxel, and return its vertices and non-degenerate faces."""
    keys = ((vertices - vertices.min(axis=0)) / voxel_size).astype(np.int64) @ (1 << 40, 1 << 20, 1)
    _, cluster_indices, counts = np.unique(keys, return_inverse=True, return_counts=True)
    centroids = (
        np.column_stack([np.bincount(cluster_indices, coordinates) for coordinates in vertices.T]) / counts[:, None]
    )
    clustered_faces = cluster_indices[faces]
    return centroids, clustered_faces[(clustered_faces != np.roll(clustered_faces, 1, axis=1)).all(axis=1)].astype(
        np.int32
    )
