"""Render a mesh coarsely, in a window around it, for the features of its pose."""

import numpy as np

from scanmend.inference.geometry.rasteriser import rasterise_triangles
from scanmend.inference.poses.inlining import kernel_helper
from scanmend.inference.poses.projection import (
    MIN_DEPTH_RATIO,
    transform_vector,
)
from scanmend.inference.poses.template import Template

_RENDER_MARGIN = 1
_RENDER_SAMPLES = 1500
"""Approximate number of samples that cover a rendered mesh, at any distance."""


@kernel_helper
def render_window(
    template: Template, pose: np.ndarray, intrinsics: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int, int, int]:
    """Render the mesh at every `stride`-th pixel of a window around it.

    Returns the face indices (-1 for none), the inverse depths, the window's top row and left column, and `stride`.
    """
    vertices, faces = template.vertices, template.faces
    projected = np.empty((len(vertices), 3))
    min_column = min_row = 1e30
    max_column = max_row = -1e30
    depth_sum = 0.0
    for vertex in range(len(vertices)):
        x, y, z = transform_vector(pose, vertices[vertex, 0], vertices[vertex, 1], vertices[vertex, 2], 1.0)
        z = max(z, MIN_DEPTH_RATIO * template.diameter)
        column, row = intrinsics[0] * x / z + intrinsics[2], intrinsics[1] * y / z + intrinsics[3]
        projected[vertex, 0], projected[vertex, 1], projected[vertex, 2] = column, row, z
        min_column, max_column = min(min_column, column), max(max_column, column)
        min_row, max_row = min(min_row, row), max(max_row, row)
        depth_sum += z
    stride = max(int(intrinsics[0] * np.sqrt(template.area / _RENDER_SAMPLES) * len(vertices) / depth_sum + 0.3), 1)
    left = (int(np.floor(min_column / stride)) - _RENDER_MARGIN) * stride
    top = (int(np.floor(min_row / stride)) - _RENDER_MARGIN) * stride
    sample_cells = np.empty(len(vertices), np.int64)
    for vertex in range(len(vertices)):
        column, row = (projected[vertex, 0] - left) / stride, (projected[vertex, 1] - top) / stride
        sample_cells[vertex] = int(row) << 32 | int(column)
        projected[vertex, 0], projected[vertex, 1] = column * projected[vertex, 2], row * projected[vertex, 2]
    # Many faces lie between two rows or two columns of samples.
    corners, drawn_faces, count = np.empty((len(faces), 3, 3)), np.empty(len(faces), np.int32), 0
    for face in range(len(faces)):
        first = sample_cells[faces[face, 0]]
        differences = first ^ sample_cells[faces[face, 1]] | first ^ sample_cells[faces[face, 2]]
        if differences >> 32 and differences & 0xFFFFFFFF:
            for corner in range(3):
                for axis in range(3):
                    corners[count, corner, axis] = projected[faces[face, corner], axis]
            drawn_faces[count] = face
            count += 1
    height, width = int((max_row - top) / stride), int((max_column - left) / stride)
    indices, inverse_depth = rasterise_triangles(
        corners[:count], height + _RENDER_MARGIN + 1, width + _RENDER_MARGIN + 1
    )
    for row in range(indices.shape[0]):
        for column in range(indices.shape[1]):
            if indices[row, column] >= 0:
                indices[row, column] = drawn_faces[indices[row, column]]
    return indices, inverse_depth, top, left, stride


@kernel_helper
def compute_visible_normals(
    vertices: np.ndarray, faces: np.ndarray, face_indices: np.ndarray, pose: np.ndarray
) -> np.ndarray:
    """Return the H x W x 3 camera-frame unit normals, with negative z, of a rendering's H x W `face_indices`."""
    normals = np.zeros((face_indices.shape[0], face_indices.shape[1], 3))
    for row in range(face_indices.shape[0]):
        for column in range(face_indices.shape[1]):
            face = face_indices[row, column]
            if face < 0:
                continue
            a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
            ux, uy, uz = (
                vertices[b, 0] - vertices[a, 0],
                vertices[b, 1] - vertices[a, 1],
                vertices[b, 2] - vertices[a, 2],
            )
            vx, vy, vz = (
                vertices[c, 0] - vertices[a, 0],
                vertices[c, 1] - vertices[a, 1],
                vertices[c, 2] - vertices[a, 2],
            )
            x, y, z = transform_vector(pose, uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx, 0.0)
            scale = (-1 if z > 0 else 1) / np.sqrt(x * x + y * y + z * z + 1e-60)
            normals[row, column, 0], normals[row, column, 1], normals[row, column, 2] = x * scale, y * scale, z * scale
    return normals
