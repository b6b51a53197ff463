"""Render an object from the viewpoints of the 3D-R2N2 dataset, with random textures and lighting."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from scanmend.app.simulation.objects.rendering import Texture, render_mesh

VIEW_COUNT = 24


class ObjectMesh(NamedTuple):
    """A triangle soup with y up."""

    triangles: np.ndarray
    """F x 3 x 3."""
    component_ids: np.ndarray
    """The connected component of each triangle."""

    @classmethod
    def from_mesh(cls, vertices: np.ndarray, faces: np.ndarray) -> ObjectMesh:
        """Create a normalised object from V x 3 `vertices` and F x 3 `faces`."""
        adjacency = coo_array(
            (np.ones(2 * len(faces)), (faces[:, :2].ravel(), faces[:, 1:].ravel())), (len(vertices),) * 2
        )
        return cls(vertices[faces], connected_components(adjacency, directed=False)[1][faces[:, 0]]).normalise_bounds()

    def normalise_bounds(self) -> ObjectMesh:
        """Return a copy whose bounding box is centred on the origin and has a diagonal of 1."""
        vertices = np.ascontiguousarray(self.triangles.reshape(-1, 3).T)
        low, high = vertices.min(axis=1), vertices.max(axis=1)
        return self._replace(triangles=(self.triangles - (low + high) / 2) / np.linalg.norm(high - low))


def sample_viewpoints(view_count: int, rng: np.random.Generator) -> np.ndarray:
    """Sample `view_count` x 5 rows of 3D-R2N2 metadata: azimuth, elevation, roll, distance and the constant 25."""
    return rng.uniform((0, 25, 0, 0.65, 25), (360, 30, 0, 0.95, 25), (view_count, 5))


def render_views(
    mesh: ObjectMesh, projections: np.ndarray, image_size: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Render a square RGBA image of `image_size` pixels for each of the N x 3 x 4 `projections`."""
    texture = _sample_texture(mesh, rng)
    first, second, third = mesh.triangles.transpose(1, 0, 2)
    normals = np.cross(second - first, third - first)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-20
    plane_offsets = (normals * first).sum(axis=1)
    lights = rng.normal((0, 0.7, 0), 1, (3, 3))
    lights *= rng.uniform(0, 0.6, (3, 1)) / np.linalg.norm(lights, axis=1, keepdims=True)
    ambient, headlight, has_fixed_lights = rng.uniform(0.1, 0.6), rng.uniform(-0.2, 0.6), rng.random() < 0.5
    images = []
    for projection in projections:
        camera_position = -np.linalg.solve(projection[:, :3], projection[:, 3])
        front_normals = normals * np.sign(normals @ camera_position - plane_offsets)[:, None]
        view_lights = lights if has_fixed_lights else lights + rng.normal(0, 0.2, (3, 3))
        irradiance = ambient + (
            front_normals
            @ np.vstack([view_lights, max(headlight, 0) * camera_position / np.linalg.norm(camera_position)]).T
        ).clip(0).sum(1)
        images.append(render_mesh(mesh.triangles, texture, irradiance, projection, image_size))
    return images


def _sample_texture(mesh: ObjectMesh, rng: np.random.Generator) -> Texture:
    colour_count = rng.integers(1, 5)
    palette = rng.uniform(0.03, 1, (colour_count, 1)) ** 0.5 * rng.uniform(1 - rng.random(), 1, (colour_count, 3))
    colours = palette[rng.integers(colour_count, size=mesh.component_ids.max() + 1)[mesh.component_ids]]
    contrast = rng.choice([0, 0.2, 0.7], p=(0.45, 0.3, 0.25))
    pattern = 1 - contrast * rng.random((8, 8, 8)) ** rng.choice([1, 5])
    return Texture(colours, pattern, np.exp(rng.uniform(1, 4) + rng.normal(0, 0.7, 3)))
