"""The light geometry of a CAD mesh that interactive editing draws, picks and places."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from scanmend.app.core.camera import transform_points
from scanmend.app.core.parts import Box3D
from scanmend.app.editing.screen_projection import Ray
from scanmend.app.project.settings import MAX_CAD_MESH_COUNT
from scanmend.app.tasks.poses.mesh_library import CadMesh

_MAX_FACE_COUNT = 4000
_MAX_COARSE_FACE_COUNT = 400
_INITIAL_CLUSTER_DIVISIONS = 200
_CLUSTER_GROWTH_FACTOR = 1.3
_MAX_PRINCIPAL_VOLUME_RATIO = 0.995
"""The principal axes replace the file's axes if their bounding box is smaller by this ratio."""
_MAX_ROUND_RADIUS_RATIO = 1.03
"""A mesh is round about an axis of its box if it fits this multiple of the inscribed cylinder."""


@dataclass(frozen=True, eq=False)
class MeshShape:
    """A simplified mesh and its bounding box, in metres in the mesh file's frame."""

    vertices: np.ndarray
    faces: np.ndarray
    box: Box3D
    """Longest edge first, and right-handed. The first axis points away from the end that has more surface area."""

    @cached_property
    def normals(self) -> np.ndarray:
        """F x 3 unit normals of `faces`."""
        normals = _compute_area_vectors(self.vertices[self.faces])
        return normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30)

    @cached_property
    def coarse(self) -> MeshShape:
        """The shape with few faces, for where it is small on screen."""
        return MeshShape(*_simplify_mesh(self.vertices, self.faces, _MAX_COARSE_FACE_COUNT), self.box)

    def compute_posed_box(self, pose: np.ndarray) -> Box3D:
        """Return `box` under the 4 x 4 model-to-camera `pose`.

        The roll of a pin is arbitrary, so the box of a mesh that is round about its long axis faces the camera.
        """
        centre, axes = transform_points(pose, self.box.centre), pose[:3, :3] @ self.box.axes
        if self._is_round:
            _, y, z = centre @ axes
            angle = np.arctan2(y, z)
            axes[:, 1:] = axes[:, 1:] @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
        return Box3D(centre, self.box.size, axes)

    def intersect_ray(self, pose: np.ndarray, ray: Ray) -> float:
        """Return the distance along `ray` to the mesh at the 4 x 4 `pose`, or infinity (Möller-Trumbore algorithm)."""
        origin, direction = (ray.origin - pose[:3, 3]) @ pose[:3, :3], ray.direction @ pose[:3, :3]
        if np.linalg.norm(np.cross(self.box.centre - origin, direction)) > np.linalg.norm(self.box.size) / 2:
            return np.inf
        first, second, third = self.vertices[self.faces].transpose(1, 0, 2)
        edge_u, edge_v, offset = second - first, third - first, origin - first
        cross_v, cross_u = np.cross(direction, edge_v), np.cross(offset, edge_u)
        with np.errstate(divide="ignore", invalid="ignore"):
            u, v, distances = np.array(
                [np.vecdot(offset, cross_v), cross_u @ direction, np.vecdot(edge_v, cross_u)]
            ) / np.vecdot(edge_u, cross_v)
            return float(distances[(u >= 0) & (v >= 0) & (u + v <= 1) & (distances > 0)].min(initial=np.inf))

    @cached_property
    def _is_round(self) -> bool:
        radii = np.linalg.norm((self.vertices - self.box.centre) @ self.box.axes[:, 1:], axis=1)
        return bool(radii.max() <= _MAX_ROUND_RADIUS_RATIO * self.box.size[2] / 2)


@lru_cache(maxsize=MAX_CAD_MESH_COUNT)
def load_shape(mesh: CadMesh) -> MeshShape:
    """Return the cached shape of `mesh`. The first call reads its file."""
    vertices, faces = _simplify_mesh(*mesh.geometry, _MAX_FACE_COUNT)
    return MeshShape(vertices, faces, _fit_oriented_box(mesh, vertices[faces]))


def _simplify_mesh(vertices: np.ndarray, faces: np.ndarray, max_face_count: int) -> tuple[np.ndarray, np.ndarray]:
    from scanmend.inference.poses.template import cluster_vertices as cluster_vertices

    voxel_size = np.ptp(vertices, axis=0).max() / _INITIAL_CLUSTER_DIVISIONS
    while len(faces) > max_face_count:
        vertices, faces = cluster_vertices(vertices, faces, voxel_size)
        voxel_size *= _CLUSTER_GROWTH_FACTOR
    return vertices, faces


def _compute_area_vectors(triangles: np.ndarray) -> np.ndarray:
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2


def _fit_oriented_box(mesh: CadMesh, triangles: np.ndarray) -> Box3D:
    """Return the smaller of the boxes along the file's axes and along the principal axes of F x 3 x 3 `triangles`."""
    areas = np.linalg.norm(_compute_area_vectors(triangles), axis=1)
    # The midpoints of a triangle's edges integrate its second moments exactly.
    midpoints, weights = ((triangles + np.roll(triangles, 1, axis=1)) / 2).reshape(-1, 3), areas.repeat(3)
    axes = np.linalg.eigh(np.cov(midpoints.T, aweights=weights))[1]
    coordinates = mesh.geometry[0] @ axes
    size = np.ptp(coordinates, axis=0)
    box = mesh.box
    if size.prod() < _MAX_PRINCIPAL_VOLUME_RATIO * box.size.prod():
        order = np.argsort(-size)
        box = Box3D(axes @ (coordinates.min(axis=0) + size / 2), size[order], axes[:, order])
    centroid = np.average(midpoints, axis=0, weights=weights)
    long_axis = box.axes[:, 0] * np.copysign(1, (box.centre - centroid) @ box.axes[:, 0])
    return Box3D(
        box.centre, box.size, np.column_stack([long_axis, box.axes[:, 1], np.cross(long_axis, box.axes[:, 1])])
    )
