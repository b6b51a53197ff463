"""Bindings to Embree: embreex, or Open3D's where embreex has no wheel. Open3D takes much longer to import."""

from importlib.util import find_spec

import numpy as np

_MISS_DISTANCE = np.float32(1e37)


class EmbreexScene:
    """Triangle meshes, numbered from 0. All vertices, origins and directions are N x 3 float32."""

    def __init__(self) -> None:
        from embreex import rtcore_scene

        self._scene = rtcore_scene.EmbreeScene()

    def add_mesh(self, vertices: np.ndarray, faces: np.ndarray) -> None:
        """Add the triangles `faces`, F x 3 indices into `vertices`."""
        from embreex import mesh_construction

        mesh_construction.TriangleMesh(self._scene, vertices, faces.astype(np.int32))

    def intersect_rays(self, origins: np.ndarray, directions: np.ndarray) -> dict[str, np.ndarray]:
        """Return Embree's hit fields `tfar`, `geomID`, `primID`, `u`, `v` and `Ng`. The ids of a miss are -1."""
        return self._scene.run(origins, directions, output=1)

    def compute_distances(self, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Return the hit distances in multiples of `directions`. A miss has a very large distance."""
        return self._scene.run(origins, directions, query="DISTANCE")


class Open3DScene(EmbreexScene):
    """The same interface, without embreex."""

    def __init__(self) -> None:
        import open3d as o3d

        self._scene = o3d.t.geometry.RaycastingScene()

    def add_mesh(self, vertices: np.ndarray, faces: np.ndarray) -> None:
        self._scene.add_triangles(np.ascontiguousarray(vertices), faces.astype(np.uint32, order="C"))

    def intersect_rays(self, origins: np.ndarray, directions: np.ndarray) -> dict[str, np.ndarray]:
        hits = {name: field.numpy() for name, field in self._scene.cast_rays(np.hstack([origins, directions])).items()}
        return {
            "tfar": hits["t_hit"].clip(max=_MISS_DISTANCE),
            "geomID": hits["geometry_ids"].view(np.int32),
            "primID": hits["primitive_ids"].view(np.int32),
            "u": hits["primitive_uvs"][:, 0],
            "v": hits["primitive_uvs"][:, 1],
            "Ng": hits["primitive_normals"],
        }

    def compute_distances(self, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        return self.intersect_rays(origins, directions)["tfar"]


def create_embree_scene() -> EmbreexScene:
    """Create an empty scene with the binding that is installed."""
    return EmbreexScene() if find_spec("embreex") else Open3DScene()
