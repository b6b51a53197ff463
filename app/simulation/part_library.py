"""The part meshes of simulated scenes, from files or procedural shapes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation
from trimesh import Trimesh

from scanmend.app.core.camera import transform_points
from scanmend.app.io.meshes.triangles import load_mesh
from scanmend.app.simulation.shapes import SHAPE_BUILDERS, UPRIGHT_SHAPES, build_ribbed_part

_BUILT_IN_SIZE = 0.08


@dataclass(frozen=True, eq=False)
class SceneMesh:
    """A triangle mesh in metres, in its model frame, with a 4 x 4 model-to-world `pose`."""

    name: str
    vertices: np.ndarray
    faces: np.ndarray
    pose: np.ndarray = field(default_factory=lambda: np.eye(4))

    @property
    def world_vertices(self) -> np.ndarray:
        """The V x 3 vertices in the world frame."""
        return transform_points(self.pose, self.vertices)

    @property
    def extents(self) -> np.ndarray:
        """The edge lengths of the bounding box in the model frame."""
        return np.ptp(self.vertices, axis=0)

    @property
    def centre(self) -> np.ndarray:
        """The centre of the bounding box in the model frame."""
        return self.vertices.min(axis=0) + self.extents / 2

    def scale_vertices(self, factors: float | np.ndarray) -> SceneMesh:
        """Return a copy scaled in the model frame by one factor, or by one for each axis."""
        return replace(self, vertices=self.vertices * factors)

    def apply_planar_transform(self, translation: Sequence[float] | np.ndarray, yaw: float = 0) -> SceneMesh:
        """Return a copy rotated by `yaw` radians about the world's z axis, then moved by `translation`."""
        transform = np.eye(4)
        transform[:3] = np.column_stack([Rotation.from_euler("z", yaw).as_matrix(), translation])
        return replace(self, pose=transform @ self.pose)

    def compute_collision_hull(self) -> np.ndarray:
        """Return at most 30 vertices of the convex hull, as the part's collision shape."""
        hull_vertices = self.vertices[
            np.unique(((self.vertices / self.extents.clip(1e-9)) @ _DIRECTIONS).argmax(axis=0))
        ]
        # Jitter gives a planar mesh the non-zero volume that MuJoCo requires.
        return hull_vertices + np.random.default_rng(0).normal(0, 0.002 * self.extents.max(), hull_vertices.shape)

    def compute_footprint_size(self) -> float:
        """Return the edge length of a square with the part's mean projected area, in metres."""
        return float(np.sqrt(ConvexHull(self.compute_collision_hull()).area / 4))


# A Fibonacci lattice on the unit sphere.
_AZIMUTHS = np.arange(30) * np.pi * (3 - np.sqrt(5))
_HEIGHTS = np.linspace(-0.97, 0.97, 30)
_DIRECTIONS = np.stack(
    [np.sqrt(1 - _HEIGHTS**2) * np.cos(_AZIMUTHS), np.sqrt(1 - _HEIGHTS**2) * np.sin(_AZIMUTHS), _HEIGHTS]
)


@lru_cache(maxsize=4096)
def _read_part(path: Path, _mtime_ns: int) -> SceneMesh:
    mesh = load_mesh(path)
    return SceneMesh(path.stem, mesh.vertices * mesh.default_metres_per_unit, mesh.faces)


def load_part(path: Path) -> SceneMesh:
    """Load the mesh at `path` in metres. The result is cached until the file changes."""
    return _read_part(path, path.stat().st_mtime_ns)


def sample_part(
    mesh_paths: tuple[Path, ...], rng: np.random.Generator, *, generic: bool, standing: bool = False, fine: bool = False
) -> SceneMesh:
    """Sample one of `mesh_paths`, or a built-in shape if it is empty.

    A `generic` part has a random scale and the class "part". `standing` restricts built-in shapes to those that stand
    upright, and `fine` replaces them with ribbed parts.
    """
    if mesh_paths:
        part = load_part(mesh_paths[rng.integers(len(mesh_paths))])
    else:
        name = str(rng.choice(UPRIGHT_SHAPES if standing else list(SHAPE_BUILDERS)))
        shape: Trimesh = (build_ribbed_part if fine else SHAPE_BUILDERS[name])(rng)
        part = SceneMesh(name, np.array(shape.vertices) * _BUILT_IN_SIZE * rng.uniform(0.7, 1.3), np.array(shape.faces))
    if not generic:
        return part
    return SceneMesh("part", part.vertices * np.exp(rng.uniform(-0.35, 0.35) + rng.uniform(-0.15, 0.15, 3)), part.faces)
