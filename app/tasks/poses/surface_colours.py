"""Sample the colours and textures of a mesh at points of its surface."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from scanmend.app.io.meshes.triangle_mesh import TriangleMesh

_SAMPLE_COUNT = 60_000


def sample_surface_colours(mesh: TriangleMesh, points: np.ndarray) -> np.ndarray:
    """Return the N x 3 uint8 RGB of `mesh` at N x 3 `points` in its own unit, or 0 x 3 if its colour never varies.

    A texture is sampled inside the faces, since a CAD mesh has too few vertices to carry a label.
    """
    has_texture = any(appearance.texture is not None for appearance in mesh.appearances)
    if mesh.vertex_colours is None or not (has_texture or np.ptp(mesh.vertex_colours, axis=0).any()):
        return np.zeros((0, 3), np.uint8)
    rng = np.random.default_rng(0)
    triangles = mesh.vertices[mesh.faces]
    areas = np.linalg.norm(np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]), axis=1)
    faces = mesh.faces[rng.choice(len(areas), _SAMPLE_COUNT, p=areas / areas.sum())]
    weights = rng.dirichlet(np.ones(3), _SAMPLE_COUNT)[..., None]
    nearest = KDTree((mesh.vertices[faces] * weights).sum(axis=1)).query(points)[1]
    faces, weights = faces[nearest], weights[nearest]
    colours = (mesh.vertex_colours[faces] * weights).sum(axis=1).round().astype(np.uint8)
    start = 0
    for appearance in mesh.appearances:
        is_covered = (start <= faces[:, 0]) & (faces[:, 0] < start + appearance.vertex_count)
        if appearance.texture is not None and appearance.uv is not None:
            uv = (appearance.uv[faces[is_covered] - start] * weights[is_covered]).sum(axis=1)
            colours[is_covered] = replace(appearance, vertex_count=len(uv), uv=uv).sample_colours()
        start += appearance.vertex_count
    return colours
