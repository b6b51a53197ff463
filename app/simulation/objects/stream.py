"""An endless stream of randomised, rendered objects for training the voxel networks."""

import zlib
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat
from scipy.spatial.transform import Rotation

from scanmend.app.core.voxelisation import voxelise_mesh
from scanmend.app.io.cameras.r2n2 import IMAGE_SIZE, compute_metadata_poses, compute_nominal_intrinsics
from scanmend.app.io.meshes.triangles import read_mesh
from scanmend.app.simulation.objects.furniture import FAMILIES, FURNITURE, create_built_in_object
from scanmend.app.simulation.objects.object_mesh import ObjectMesh, render_views, sample_viewpoints
from scanmend.app.simulation.objects.vehicles import VEHICLE_BUILDERS
from scanmend.inference.voxels.views import CameraSource, ShapeExample, Views, make_orbit_cameras

Random = np.random.Generator
_BUILT_IN = "built-in"
_BUILT_IN_FAMILIES = (*FAMILIES, *VEHICLE_BUILDERS, *(3 * [*FURNITURE, *VEHICLE_BUILDERS]))
_ELONGATED_FAMILIES = ("aeroplane", "airplane", "boat", "car", "rifle")
"""Families and directory names whose objects are longer than they are wide."""
_HELD_OUT_INTERVAL = 25


class ObjectMix(BaseModel):
    """The `[data]` table of a voxel recipe."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", allow_inf_nan=False)

    shares: dict[str, PositiveFloat] = Field(default={_BUILT_IN: 1}, min_length=1)
    """The sampling weight of each source: `built-in`, or a name from the recipe's `[meshes]`."""
    views: int = Field(default=16, gt=0)
    facing: bool = False
    """Whether every object faces +x. A network without camera inputs cannot otherwise infer the grid's axes."""


def is_held_out(mesh_path: Path) -> bool:
    """Return whether `mesh_path` is among the one mesh in 25 that is reserved for choosing thresholds."""
    return zlib.crc32(mesh_path.name.encode()) % _HELD_OUT_INTERVAL == 0


class ObjectStream:
    """A sampler of rendered objects. `meshes` maps each source in `mix.shares` to its mesh files."""

    def __init__(self, mix: ObjectMix, meshes: Mapping[str, tuple[Path, ...]]) -> None:
        if unknown := mix.shares.keys() - {_BUILT_IN, *meshes}:
            raise ValueError(f"data.shares names the source {min(unknown)!r}, which is not in [meshes]")
        self._mix = mix
        self._meshes = {
            name: [path for path in paths if not is_held_out(path)] or paths for name, paths in meshes.items()
        }

    def __call__(self, rng: Random) -> ShapeExample:
        """Sample an object, and return its non-empty views and its occupancy grid."""
        while True:
            mesh, cameras, camera_source = (
                self._sample_canonical_scene(rng) if self._mix.facing else self._sample_general_scene(rng)
            )
            images = render_views(mesh, cameras, IMAGE_SIZE, rng)
            if visible_indices := [index for index, image in enumerate(images) if image[..., 3].any()]:
                occupancy, grid_bounds = voxelise_mesh(mesh.triangles)
                return ShapeExample(
                    Views(images, cameras, camera_source).select_views(visible_indices),
                    occupancy,
                    grid_bounds.side,
                )

    def _sample_object(self, rng: Random) -> tuple[ObjectMesh, str]:
        """Return a random object and the name of its family."""
        weights = np.array(list(self._mix.shares.values()))
        source = list(self._mix.shares)[rng.choice(len(weights), p=weights / weights.sum())]
        if source == _BUILT_IN:
            family = str(rng.choice(_BUILT_IN_FAMILIES))
            return create_built_in_object(family, rng), family
        path = self._meshes[source][rng.integers(len(self._meshes[source]))]
        return _read_object_mesh(path), path.parent.name

    def _sample_r2n2_cameras(self, rng: Random) -> np.ndarray:
        return compute_nominal_intrinsics(IMAGE_SIZE, IMAGE_SIZE) @ compute_metadata_poses(
            sample_viewpoints(self._mix.views, rng)
        )

    def _sample_canonical_scene(self, rng: Random) -> tuple[ObjectMesh, np.ndarray, CameraSource]:
        mesh, family = self._sample_object(rng)
        triangles = orient_towards_x(mesh, is_elongated=family in _ELONGATED_FAMILIES).triangles
        scale = np.exp(rng.normal(0, 0.12, 3)) * (1, 1, rng.choice([-1, 1]))
        return (
            mesh._replace(triangles=triangles * scale).normalise_bounds(),
            self._sample_r2n2_cameras(rng),
            CameraSource.CENTRED,
        )

    def _sample_general_scene(self, rng: Random) -> tuple[ObjectMesh, np.ndarray, CameraSource]:
        """Sample an object and cameras: mostly as in 3D-R2N2, otherwise with a random rotation or handheld cameras."""
        mesh = self._sample_augmented_object(rng)
        selector = rng.random()
        if selector < 0.6:
            return mesh, self._sample_r2n2_cameras(rng), CameraSource.CENTRED
        if selector < 0.7:
            return mesh, _sample_handheld_cameras(self._mix.views, rng, is_spherical=False), CameraSource.CENTRED
        rotation = Rotation.random(rng=rng) if selector > 0.98 else Rotation.from_euler("y", rng.uniform(0, 2 * np.pi))
        mesh = mesh._replace(triangles=mesh.triangles @ rotation.as_matrix()).normalise_bounds()
        if selector < 0.87:
            return mesh, self._sample_r2n2_cameras(rng), CameraSource.CALIBRATED
        return (
            mesh,
            _sample_handheld_cameras(self._mix.views, rng, is_spherical=selector > 0.94),
            CameraSource.CALIBRATED,
        )

    def _sample_augmented_object(self, rng: Random) -> ObjectMesh:
        """Sample an object with random scaling, mirroring and axis swaps, sometimes merged with a second object."""
        mesh = self._sample_object(rng)[0]
        axes = rng.permutation(3) if rng.random() < 0.1 else [[0, 1, 2], [2, 1, 0]][rng.integers(2)]
        scale = np.exp(rng.normal(0, rng.choice([0.08, 0.28]), 3)) * (rng.choice([-1, 1]), 1, rng.choice([-1, 1]))
        triangles = mesh.triangles[..., axes] * scale
        if rng.random() < 0.1:
            other = self._sample_augmented_object(rng)
            other_triangles = other.triangles * rng.uniform(0.4, 1) + rng.normal(0, 0.2, 3) * (rng.random(3) < 0.5)
            return ObjectMesh(
                np.concatenate([triangles, other_triangles]), np.append(mesh.component_ids, other.component_ids + 1)
            ).normalise_bounds()
        return ObjectMesh(triangles, mesh.component_ids).normalise_bounds()


def orient_towards_x(mesh: ObjectMesh, *, is_elongated: bool) -> ObjectMesh:
    """Swap and flip axes so that `mesh` is symmetric in z, with its top (a backrest, fin or cabin) towards -x.

    If the symmetry is ambiguous, the longer horizontal axis becomes x if `is_elongated`, and z otherwise.
    """
    grid = voxelise_mesh(mesh.triangles, 24)[0]
    x_symmetry, z_symmetry = ((grid & np.flip(grid, axis)).sum() / grid.sum() for axis in (0, 2))
    length, _, width = np.ptp(mesh.triangles.reshape(-1, 3), axis=0)
    is_unambiguous = abs(x_symmetry - z_symmetry) > 0.05
    triangles = mesh.triangles
    if x_symmetry > z_symmetry if is_unambiguous else (length > width) != is_elongated:
        triangles = triangles[..., ::-1]
        grid = grid.transpose(2, 1, 0)
    x, y, _ = np.nonzero(grid)
    is_top = y >= y.max() - 0.25 * np.ptp(y)
    return mesh._replace(triangles=triangles * (-1 if x[is_top].mean() > (len(grid) - 1) / 2 else 1, 1, 1))


@lru_cache(maxsize=5000)
def _read_object_mesh(path: Path) -> ObjectMesh:
    return ObjectMesh.from_mesh(*read_mesh(path))


def _sample_handheld_cameras(view_count: int, rng: Random, *, is_spherical: bool) -> np.ndarray:
    """Sample `view_count` x 3 x 4 projections of a random focal length, at handheld elevations or on a sphere."""
    elevation = rng.normal(rng.uniform(0, 0.7), rng.choice([0.01, 0.1, 0.25]), view_count).clip(-0.3, 1.3)
    if is_spherical:
        elevation = np.arcsin(rng.uniform(rng.uniform(-1, 0.2), 1, view_count))
    distance = np.exp(rng.uniform(0.2, 2.2) + rng.normal(0, 0.08, view_count))
    poses = make_orbit_cameras(rng.uniform(0, 2 * np.pi, view_count), elevation, distance)
    if is_spherical:
        poses = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi, (view_count, 1))).as_matrix() @ poses
    intrinsics = compute_nominal_intrinsics(IMAGE_SIZE, IMAGE_SIZE)
    intrinsics[[0, 1], [0, 1]] = IMAGE_SIZE * distance.mean() * rng.uniform(0.75, 1.25)
    return intrinsics @ poses
