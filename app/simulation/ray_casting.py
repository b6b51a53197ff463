"""Cast rays at a scene, with Embree."""

from itertools import product

import numpy as np

from scanmend.app.core.camera import transform_points
from scanmend.app.simulation.embree_scenes import create_embree_scene
from scanmend.app.simulation.scenes import SimulatedScene

_SHADOW_RAY_FRACTION = 0.999
"""A shadow ray ends at this fraction of its length, so that a surface does not shadow itself."""
_MAX_DISTANCE = 1e3
_PROBE_DIRECTIONS = np.concatenate([np.eye(3), -np.eye(3), np.array(list(product((-1, 1), repeat=3))) / np.sqrt(3)])
"""Unit vectors to a cube's faces and corners."""


class RayCaster:
    """A scene's triangles in the camera frame. Meshes are numbered from 0, the parts first."""

    def __init__(self, scene: SimulatedScene) -> None:
        self._embree = create_embree_scene()
        to_camera = np.linalg.inv(scene.pose)
        for mesh in (*scene.parts, *scene.background):
            vertices = transform_points(to_camera @ mesh.pose, mesh.vertices).astype(np.float32)
            self._embree.add_mesh(vertices, mesh.faces)

    def intersect_rays(self, origins: np.ndarray, directions: np.ndarray) -> dict[str, np.ndarray]:
        """Return Embree's flat hit records for ... x 3 `directions`. `origins` is broadcast to them."""
        return self._embree.intersect_rays(*_flatten_rays(origins, directions))

    def cast_rays(self, origins: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each ray's hit distance, mesh index and unit normal. A miss has distance 0 and index -1.

        `directions` is ... x 3, and `origins` is broadcast to it. Distances are in multiples of `directions`.
        """
        shape = directions.shape[:-1]
        hits = self.intersect_rays(origins, directions)
        is_miss = hits["geomID"] < 0
        normals = hits["Ng"]
        normals[is_miss] = (0, 0, -1)
        normals /= np.sqrt(np.einsum("ij,ij->i", normals, normals)).clip(1e-30)[:, None]
        distances = np.where(is_miss, np.float32(0), hits["tfar"])
        return distances.reshape(shape), hits["geomID"].reshape(shape), normals.reshape(*shape, 3)

    def compute_visibility(self, points: np.ndarray, light_position: np.ndarray) -> np.ndarray:
        """Return which of ... x 3 `points` are unoccluded from `light_position`."""
        return (self._cast_distances(light_position, points - light_position) > _SHADOW_RAY_FRACTION).reshape(
            points.shape[:-1]
        )

    def compute_distances(self, points: np.ndarray) -> np.ndarray:
        """Return the distance from each of N x 3 `points` to the nearest surface.

        Rays probe in all directions, and one more follows the normal of the nearest hit. That is exact beside a face,
        and slightly too long beside an edge.
        """
        probes = np.broadcast_to(_PROBE_DIRECTIONS, (len(points), *_PROBE_DIRECTIONS.shape))
        lengths = self._cast_distances(points[:, None], probes).reshape(probes.shape[:2])
        nearest_directions = _PROBE_DIRECTIONS[lengths.argmin(axis=1)]
        normals = self.cast_rays(points, nearest_directions)[2]
        approach_directions = normals * np.where(np.einsum("ij,ij->i", normals, nearest_directions) < 0, -1, 1)[:, None]
        return np.minimum(lengths.min(axis=1), self._cast_distances(points, approach_directions)).clip(
            max=_MAX_DISTANCE
        )

    def _cast_distances(self, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Return the flat hit distances in multiples of `directions`. A miss has a very large distance."""
        return self._embree.compute_distances(*_flatten_rays(origins, directions))


def _flatten_rays(origins: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `origins` and `directions` as the N x 3 float32 arrays that Embree takes."""
    broadcast_origins = np.empty(directions.shape, np.float32)
    broadcast_origins[...] = origins
    return broadcast_origins.reshape(-1, 3), np.ascontiguousarray(directions, np.float32).reshape(-1, 3)
