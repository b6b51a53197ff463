"""Rasterise meshes into a translucent image with their silhouettes and creases, for drawing over any view."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scanmend.app.core.colours import Colour

_MIN_CREASE_COSINE = 0.75
"""Adjacent pixels whose normals have a smaller cosine are on a crease."""
_MIN_STEP_DEPTH_RATIO = 0.01
"""Adjacent pixels of one mesh whose depths differ by a larger fraction are on an occluding edge."""
_CREASE_OPACITY = 0.7
_AMBIENT_INTENSITY = 0.45
_WHITE = 0xFFFFFFFF
_MARGIN_PX = 2


class ScreenMesh(NamedTuple):
    """A mesh that is projected into a view."""

    positions: np.ndarray
    """V x 2 (x, y) in pixels."""
    depths: np.ndarray
    faces: np.ndarray
    normals: np.ndarray
    """F x 3 unit normals, in the frame whose z axis is the view direction."""
    colour: Colour
    is_selected: bool


def render_mesh_overlay(
    meshes: Sequence[ScreenMesh], view_size: tuple[int, int], fill_opacity: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the H x W x 4 premultiplied RGBA image of `meshes`, and the (x, y) position of its top left corner.

    The image covers only their bounds within `view_size`, which is (width, height). A selected mesh has a white border.
    """
    from scanmend.inference.geometry.rasteriser import rasterise_triangles

    positions = np.concatenate([mesh.positions for mesh in meshes])
    start = (positions.min(axis=0) - _MARGIN_PX).clip(0, view_size).astype(int)
    width, height = np.maximum((positions.max(axis=0) + _MARGIN_PX).clip(0, view_size).astype(int) - start, 1).tolist()
    triangles = np.concatenate([_build_triangles(mesh, start) for mesh in meshes])
    face_indices, inverse_depths = (image.ravel() for image in rasterise_triangles(triangles, height, width))

    # The last row of each table is that of the background, whose face index is -1.
    mesh_indices = np.repeat(np.arange(len(meshes) + 1), [*(len(mesh.faces) for mesh in meshes), 1])
    normals = np.concatenate([*(mesh.normals for mesh in meshes), np.zeros((1, 3))])
    colours = np.array([*((*mesh.colour, 255) for mesh in meshes), (0, 0, 0, 0)], np.float32)
    is_selected = np.array([*(mesh.is_selected for mesh in meshes), False])
    pixels = np.zeros(height * width, np.uint32)
    if fill_opacity:
        fills = colours[mesh_indices] * np.float32(fill_opacity)
        fills[:, :3] *= _AMBIENT_INTENSITY + (1 - _AMBIENT_INTENSITY) * np.abs(normals[:, 2:])
        pixels = _pack_colours(fills).take(face_indices)

    first, second = _find_boundary_pairs(face_indices.reshape(height, width))
    is_first_nearer = inverse_depths[first] >= inverse_depths[second]
    near, far = np.where(is_first_nearer, first, second), np.where(is_first_nearer, second, first)
    near_faces, far_faces = face_indices[near], face_indices[far]
    owners = mesh_indices[near_faces]
    is_silhouette = owners != mesh_indices[far_faces]
    is_crease = (np.abs(np.vecdot(normals[near_faces], normals[far_faces])) < _MIN_CREASE_COSINE) | (
        inverse_depths[far] < (1 - _MIN_STEP_DEPTH_RATIO) * inverse_depths[near]
    )
    pixels[near[is_crease]] = _pack_colours(colours * np.float32(_CREASE_OPACITY))[owners[is_crease]]
    pixels[near[is_silhouette]] = _pack_colours(colours)[owners[is_silhouette]]
    pixels[far[is_silhouette & is_selected[owners]]] = _WHITE
    return pixels.view(np.uint8).reshape(height, width, 4), start


def _build_triangles(mesh: ScreenMesh, origin: np.ndarray) -> np.ndarray:
    """Return F x 3 x 3 homogeneous vertices relative to `origin`, with pixel centres at integers."""
    vertices = np.column_stack([mesh.positions - origin - 0.5, np.ones(len(mesh.depths))])
    return (vertices * np.where(mesh.depths > 0, mesh.depths, -1)[:, None])[mesh.faces]


def _pack_colours(colours: np.ndarray) -> np.ndarray:
    return colours.astype(np.uint8).view(np.uint32)[:, 0]


def _find_boundary_pairs(face_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat indices of both pixels of each adjacent pair that differs in the H x W `face_indices`."""
    width, flat = face_indices.shape[1], face_indices.ravel()
    left, upper = np.flatnonzero(flat[:-1] != flat[1:]), np.flatnonzero(flat[:-width] != flat[width:])
    left = left[left % width != width - 1]
    return np.concatenate([left, upper]), np.concatenate([left + 1, upper + width])
