"""A triangle mesh as a file stores it, with its stated unit and its colours."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from PIL.Image import Image

_DEFAULT_GREY = 160
_MAX_PART_EXTENT_METRES = 2


@dataclass(frozen=True, eq=False)
class Appearance:
    """The colours of `vertex_count` consecutive vertices of a mesh."""

    vertex_count: int
    colours: np.ndarray | None = None
    """uint8 sRGB, for each vertex (N x 3) or for all (3)."""
    texture: Image | None = None
    """Decoded on first use. It takes precedence over `colours`."""
    uv: np.ndarray | None = None
    """N x 2 coordinates in `texture`, with the origin at its bottom left."""

    def sample_colours(self) -> np.ndarray | None:
        """Return the N x 3 uint8 sRGB colours of the vertices, or None if they have none."""
        if self.texture is None or self.uv is None:
            return None if self.colours is None else np.broadcast_to(self.colours, (self.vertex_count, 3))
        pixels = np.asarray(self.texture.convert("RGB"))[::-1]
        uv = np.nan_to_num(self.uv)
        wrapped_uv = np.where((uv < 0) | (uv > 1), uv % 1, uv)
        size = np.array(self.texture.size)
        columns, rows = np.minimum((wrapped_uv * size).astype(int), size - 1).T
        return pixels[rows, columns]


@dataclass(frozen=True, eq=False)
class TriangleMesh:
    """V x 3 `vertices` in the file's unit and frame, and the F x 3 vertex indices of its `faces`."""

    vertices: np.ndarray
    faces: np.ndarray
    appearances: tuple[Appearance, ...] = ()
    """Together they cover `vertices`, in order."""
    metres_per_unit: float | None = None
    """The unit that the file states, or None."""

    @property
    def default_metres_per_unit(self) -> float:
        """The stated unit. Without one, an extent above 2 implies millimetres, and any other metres."""
        return self.metres_per_unit or (0.001 if np.ptp(self.vertices, axis=0).max() > _MAX_PART_EXTENT_METRES else 1.0)

    @cached_property
    def vertex_colours(self) -> np.ndarray | None:
        """V x 3 uint8 sRGB from the vertex colours, textures or materials, or None if the file has none."""
        samples = [appearance.sample_colours() for appearance in self.appearances]
        if all(colours is None for colours in samples):
            return None
        return np.concatenate(
            [
                np.full((appearance.vertex_count, 3), _DEFAULT_GREY, np.uint8) if colours is None else colours
                for appearance, colours in zip(self.appearances, samples, strict=True)
            ]
        )

    def apply_transform(self, transform: np.ndarray) -> TriangleMesh:
        """Return the mesh after the 4 x 4 affine `transform`. A reflection reverses the faces, to keep them outward."""
        faces = self.faces[:, ::-1] if np.linalg.det(transform[:3, :3]) < 0 else self.faces
        return replace(self, vertices=self.vertices @ transform[:3, :3].T + transform[:3, 3], faces=faces)


def concatenate_meshes(meshes: Sequence[TriangleMesh], metres_per_unit: float | None = None) -> TriangleMesh:
    """Join `meshes`, which share one frame and unit. Raise `ValueError` if there are none."""
    if not meshes:
        raise ValueError("the file contains no triangles")
    if any(mesh.faces.min(initial=0) < 0 or mesh.faces.max(initial=-1) >= len(mesh.vertices) for mesh in meshes):
        raise ValueError("a face refers to a vertex that does not exist")
    offsets = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)])
    return TriangleMesh(
        np.concatenate([mesh.vertices for mesh in meshes], dtype=float),
        np.concatenate([mesh.faces + offset for mesh, offset in zip(meshes, offsets, strict=False)], dtype=np.int64),
        tuple(part for mesh in meshes for part in mesh.appearances or [Appearance(len(mesh.vertices))]),
        metres_per_unit,
    )
