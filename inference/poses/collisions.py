"""Intersection tests between posed meshes."""

from collections.abc import Sequence

import numpy as np

from scanmend.inference.geometry.kernels import compiled
from scanmend.inference.poses.projection import compute_dot_product, locate_voxel, transform_vector
from scanmend.inference.poses.template import Template
from scanmend.inference.poses.transforms import transform_points

type PosedMesh = tuple[Template, np.ndarray]
"""A template with its 4 x 4 mesh-to-camera pose."""

MAX_CONTACT_FRACTION = 0.03
"""Two meshes that only touch may have up to this penetration fraction, through errors of their poses."""
_MAX_COPLANAR_FRACTION = 0.15
_MAX_RADIUS_RATIO = 0.6
_SEPARATION_RATIOS = (0.15, 0.3, 0.5, 0.8, 1.2, 1.8)
"""In mean thicknesses of the mesh."""
_MIN_DEPTH_RATIO = 0.012
_MIN_DEPTH_THICKNESS_RATIO = 0.12
"""A point is inside a mesh if it is below the surface by these fractions of the diameter and of the thickness."""


def measure_penetration(mesh: PosedMesh, other: PosedMesh) -> float:
    """Return the fraction of the smaller mesh's surface that is inside the larger one."""
    (template, pose), (solid, solid_pose) = sorted((mesh, other), key=lambda posed: posed[0].area)
    min_depth = max(_MIN_DEPTH_RATIO * solid.diameter, _MIN_DEPTH_THICKNESS_RATIO * template.area / template.diameter)
    relative_pose = np.linalg.solve(solid_pose, pose)
    return _measure_inside_fraction(template.sparse_points, template.sparse_normals, relative_pose, solid, min_depth)


@compiled
def _measure_inside_fraction(
    points: np.ndarray, normals: np.ndarray, pose: np.ndarray, solid: Template, min_depth: float
) -> float:
    """Return the fraction of N x 3 `points` that the 4 x 4 `pose` takes `min_depth` metres or more into `solid`."""
    inside_count = coincident_count = 0
    for index in range(len(points)):
        x, y, z = transform_vector(pose, points[index, 0], points[index, 1], points[index, 2], 1.0)
        nearest = solid.grid[locate_voxel(solid, x, y, z)]
        offset = x - solid.points[nearest, 0], y - solid.points[nearest, 1], z - solid.points[nearest, 2]
        solid_normal = solid.normals[nearest, 0], solid.normals[nearest, 1], solid.normals[nearest, 2]
        distance = np.sqrt(compute_dot_product(offset, offset))
        # Beside an edge the nearest point's normal says nothing about the side.
        inside_count += compute_dot_product(offset, solid_normal) < -max(min_depth, 0.7 * distance)
        # Surfaces in contact face each other. Those that coincide and face the same way belong to a duplicate.
        normal = transform_vector(pose, normals[index, 0], normals[index, 1], normals[index, 2], 0.0)
        coincident_count += distance < 2 * min_depth and compute_dot_product(normal, solid_normal) > 0.8
    return inside_count / len(points) + max(coincident_count / len(points) - _MAX_COPLANAR_FRACTION, 0.0)


def select_nearby_meshes(mesh: PosedMesh, others: Sequence[PosedMesh]) -> np.ndarray:
    """Return the indices of the `others` that are close enough to touch `mesh`."""
    templates, poses = zip(mesh, *others, strict=True)
    centres = transform_points(np.array(poses), np.array([template.centre for template in templates])[:, None])[:, 0]
    diameter_sums = mesh[0].diameter + np.array([template.diameter for template, _ in others])
    return np.flatnonzero(np.linalg.norm(centres[1:] - centres[0], axis=1) < _MAX_RADIUS_RATIO * diameter_sums)


def measure_max_penetration(mesh: PosedMesh, neighbours: Sequence[PosedMesh]) -> float:
    """Return the largest `measure_penetration` of `mesh` with any of `neighbours`, or 0 if there is none."""
    return max(
        (measure_penetration(mesh, neighbours[index]) for index in select_nearby_meshes(mesh, neighbours)), default=0
    )


def separate_along_ray(mesh: PosedMesh, neighbours: Sequence[PosedMesh]) -> list[np.ndarray]:
    """Return the poses nearest to that of `mesh`, in front of it and behind it, that intersect none of `neighbours`.

    The image hardly constrains the depth of a part without points, so this is how two crossing parts come apart.
    """
    template, pose = mesh
    neighbours = [neighbours[index] for index in select_nearby_meshes(mesh, neighbours)]
    centre = transform_points(pose, template.centre[None])[0]
    poses = []
    for sign in (-1, 1):
        for ratio in _SEPARATION_RATIOS:
            shifted = pose.copy()
            shifted[:3, 3] += sign * ratio * template.area / template.diameter * centre / np.linalg.norm(centre)
            if measure_max_penetration((template, shifted), neighbours) <= MAX_CONTACT_FRACTION:
                poses.append(shifted)
                break
    return poses


def compute_surface_offsets(template: Template, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets of ... x 3 mesh-frame `points` from the nearest surface points, and the normals of those."""
    voxels = (
        ((points - template.grid_corner) / template.grid_cell).astype(int).clip(0, np.array(template.grid.shape) - 1)
    )
    nearest = template.grid[voxels[..., 0], voxels[..., 1], voxels[..., 2]]
    return points - template.points[nearest], template.normals[nearest]
