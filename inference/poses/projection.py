"""Small compiled functions that the refinement and the verification of poses share."""

import numpy as np

from scanmend.inference.geometry.kernels import compiled
from scanmend.inference.poses.inlining import kernel_helper
from scanmend.inference.poses.template import Template

MIN_DEPTH_RATIO = 0.3
"""Depths are clamped to this many diameters before projection, which bounds the size of the projected mesh."""
_MIN_INLIER_THRESHOLD_RATIO = 0.012

type Vector = tuple[float, float, float]


@compiled
def compute_inlier_threshold(diameter: float, noise: float) -> float:
    """Return the distance in metres within which a scan point counts as lying on a mesh of `diameter`."""
    return max(noise, _MIN_INLIER_THRESHOLD_RATIO * diameter)


@kernel_helper
def saturate(value: float) -> float:
    """Clamp `value` to the range from 0 to 1."""
    return min(max(value, 0.0), 1.0)


@kernel_helper
def compute_dot_product(first: Vector, second: Vector) -> float:
    """Return the dot product of two vectors."""
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


@kernel_helper
def locate_voxel(template: Template, x: float, y: float, z: float) -> tuple[int, int, int]:
    """Return the index of the voxel of `template.grid` that is nearest to a mesh-frame point."""
    origin, shape = template.grid_corner, template.grid.shape
    return (
        min(max(int((x - origin[0]) / template.grid_cell), 0), shape[0] - 1),
        min(max(int((y - origin[1]) / template.grid_cell), 0), shape[1] - 1),
        min(max(int((z - origin[2]) / template.grid_cell), 0), shape[2] - 1),
    )


@kernel_helper
def locate_pixel(x: float, y: float, height: int, width: int) -> tuple[int, int]:
    """Return the row and column nearest to (`x`, `y`) within an image of `height` x `width`."""
    return min(max(int(y + 0.5), 0), height - 1), min(max(int(x + 0.5), 0), width - 1)


@kernel_helper
def transform_vector(pose: np.ndarray, x: float, y: float, z: float, w: float) -> Vector:
    """Apply the 4 x 4 `pose` to a homogeneous vector: a point if `w` is 1, or a direction if it is 0."""
    return (
        pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z + pose[0, 3] * w,
        pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z + pose[1, 3] * w,
        pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z + pose[2, 3] * w,
    )


@kernel_helper
def rotate_to_mesh(pose: np.ndarray, x: float, y: float, z: float) -> Vector:
    """Return a camera-frame direction in the frame of the mesh at the 4 x 4 `pose`."""
    return (
        pose[0, 0] * x + pose[1, 0] * y + pose[2, 0] * z,
        pose[0, 1] * x + pose[1, 1] * y + pose[2, 1] * z,
        pose[0, 2] * x + pose[1, 2] * y + pose[2, 2] * z,
    )


@compiled
def project_contour(template: Template, pose: np.ndarray, intrinsics: np.ndarray, projected: np.ndarray) -> int:
    """Project the contour of the view nearest to `pose`, and return its index, or -1 if the mesh is at the camera.

    Each row of the output `projected` is a column, a row, a depth, and the x and y of the outward unit normal.
    """
    directions, contours, diameter = template.view_directions, template.contours, template.diameter
    centre_x, centre_y, centre_z = transform_vector(
        pose, template.centre[0], template.centre[1], template.centre[2], 1.0
    )
    if not centre_z > MIN_DEPTH_RATIO * diameter:
        return -1
    x, y, z = rotate_to_mesh(pose, centre_x, centre_y, centre_z)
    view, max_cosine = 0, 0.0
    for index in range(len(directions)):
        cosine = abs(directions[index, 0] * x + directions[index, 1] * y + directions[index, 2] * z)
        if cosine > max_cosine:
            view, max_cosine = index, cosine
    contour = contours[view]
    for point in range(len(contour)):
        x, y, z = transform_vector(
            pose, diameter * contour[point, 0], diameter * contour[point, 1], diameter * contour[point, 2], 0.0
        )
        z = max(z + centre_z, MIN_DEPTH_RATIO * diameter)
        projected[point, 0] = intrinsics[0] * (x + centre_x) / z + intrinsics[2]
        projected[point, 1] = intrinsics[1] * (y + centre_y) / z + intrinsics[3]
        projected[point, 2] = z
        x, y, _ = transform_vector(pose, 1.0 * contour[point, 3], 1.0 * contour[point, 4], 1.0 * contour[point, 5], 0.0)
        scale = 1 / np.sqrt(x * x + y * y + 1e-12)
        projected[point, 3], projected[point, 4] = x * scale, y * scale
    return view
