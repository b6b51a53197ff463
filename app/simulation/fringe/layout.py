"""Close-up scenes for the fringe simulation: a lone object on a support, or a pile in the corner of a bin."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from scanmend.app.simulation.fringe.solids import Solid, create_box
from scanmend.app.simulation.part_library import SceneMesh
from scanmend.app.simulation.random_fields import sample_log_uniform
from scanmend.app.simulation.ray_casting import RayCaster
from scanmend.app.simulation.scenes import SimulatedScene

_BINNED_FRACTION = 0.2
_FULL_FOCAL_RANGE, _BINNED_FOCAL_RANGE = (1500, 3200), (500, 1500)
"""Focal lengths in pixels, of a sensor at full resolution and of a binned or small one."""
_REFERENCE_FOCAL_LENGTH = 2200
_BIN_FRACTION, _BINNED_BIN_FRACTION = 0.15, 0.6
_BASELINE_RATIOS = (0.12, 0.48, 0.6)
"""The minimum, mode and maximum of the baseline, as a fraction of the working distance."""
_SUPPORT_EXTENT = 3000.0
_SUPPORT_THICKNESS = 20.0


class Hits(NamedTuple):
    """The N rays that hit a surface."""

    ray_indices: np.ndarray
    points: np.ndarray
    normals: np.ndarray
    """Unit shading normals that face the ray origins."""
    is_support: np.ndarray
    """Whether the surface is the table or the bin."""


@dataclass(frozen=True, eq=False)
class FringeScene:
    """Geometry in the camera frame. The faces from `object_face_count` on belong to the support."""

    surfaces: RayCaster
    corner_normals: np.ndarray
    object_face_count: int
    focal_length: float
    projector: np.ndarray
    is_bin: bool

    @property
    def resolution(self) -> float:
        """The factor on lengths that are fixed in millimetres, such as the fringe period, when given in footprints."""
        return self.focal_length / _REFERENCE_FOCAL_LENGTH

    def find_hits(self, origins: np.ndarray, directions: np.ndarray) -> Hits:
        """Intersect N x 3 rays with the scene. `origins` is broadcast to `directions`."""
        hits = self.surfaces.intersect_rays(origins, directions)
        indices = np.flatnonzero(hits["primID"] >= 0)
        faces, u, v = hits["primID"][indices], hits["u"][indices], hits["v"][indices]
        weights = np.column_stack([1 - u - v, u, v])
        normals = normalise_vectors(np.einsum("ij,ijk->ik", weights, self.corner_normals.take(faces, 0)))
        hit_directions = directions.take(indices, 0)
        normals *= -np.sign(np.einsum("ij,ij->i", normals, hit_directions))[:, None]
        points = hit_directions * hits["tfar"][indices, None] + (
            origins.take(indices, 0) if origins.ndim > 1 else origins
        )
        return Hits(indices, points, normals, faces >= self.object_face_count)

    def project_to_projector(self, points: np.ndarray) -> np.ndarray:
        """Return the N x 2 projector pixel coordinates of N x 3 `points`. It has the camera's focal length."""
        return (points[:, :2] - self.projector[:2]) * (np.float32(self.focal_length) / points[:, 2:].clip(1))


def normalise_vectors(vectors: np.ndarray) -> np.ndarray:
    """Scale N x 3 `vectors` to unit length."""
    return vectors / np.sqrt(np.einsum("ij,ij->i", vectors, vectors) + np.float32(1e-12))[:, None]


def create_scene(draw_solid: Callable[[], Solid], rng: np.random.Generator) -> FringeScene:
    """Arrange solids around the optical axis at the working distance. Solids may intersect each other."""
    is_binned = rng.random() < _BINNED_FRACTION
    focal_length = sample_log_uniform(*(_BINNED_FOCAL_RANGE if is_binned else _FULL_FOCAL_RANGE), rng)
    is_bin = rng.random() < (_BINNED_BIN_FRACTION if is_binned else _BIN_FRACTION)
    tilt = rng.uniform(0, 0.6) if is_bin else rng.uniform(0.4, 1.4)
    roll = rng.uniform(0, 2 * np.pi) if is_bin or rng.random() < 0.3 else rng.normal(0, 0.2)
    # The support frame has z up, and its origin is where the optical axis meets the objects.
    support_to_camera = Rotation.from_euler("zxz", [rng.uniform(0, 2 * np.pi), np.pi - tilt, roll]).as_matrix()
    objects, support = (_arrange_bin if is_bin else _arrange_lone_object)(draw_solid, rng)
    objects, support = (
        [solid.transform(support_to_camera, 1, np.array([0, 0, focal_length])) for solid in group]
        for group in (objects, support)
    )
    return assemble_scene(
        objects, support, focal_length, baseline_ratio=rng.triangular(*_BASELINE_RATIOS), is_bin=is_bin
    )


def assemble_scene(
    objects: list[Solid], support: list[Solid], focal_length: float, *, baseline_ratio: float, is_bin: bool
) -> FringeScene:
    """Build a scene of solids in the camera frame. `baseline_ratio` is a fraction of the working distance."""
    solids = [*objects, *support]
    offsets = np.cumsum([0, *(len(solid.vertices) for solid in solids[:-1])])
    mesh = SceneMesh(
        "scene",
        np.concatenate([solid.vertices for solid in solids]),
        np.concatenate([solid.faces + offset for solid, offset in zip(solids, offsets, strict=True)]),
    )
    return FringeScene(
        surfaces=RayCaster(SimulatedScene([mesh], [], np.eye(4), focal_length)),
        corner_normals=np.concatenate([solid.corner_normals for solid in solids]),
        object_face_count=sum(len(solid.faces) for solid in objects),
        focal_length=focal_length,
        projector=np.array([-baseline_ratio * focal_length, 0, 0], np.float32),
        is_bin=is_bin,
    )


def _arrange_lone_object(draw_solid: Callable[[], Solid], rng: np.random.Generator) -> tuple[list[Solid], list[Solid]]:
    """Join one to four solids into one object, above a table."""
    objects = []
    for _ in range(rng.integers(1, 5)):
        solid = draw_solid()
        rotation = Rotation.random(rng=rng).as_matrix()
        scale = sample_log_uniform(100, 480, rng)
        anchor = solid.vertices[rng.integers(len(solid.vertices))] * rng.uniform(0.2, 1)
        objects.append(solid.transform(rotation, scale, rng.normal(0, 30, 3) - scale * rotation @ anchor))
    return objects, [_create_floor(-rng.uniform(25, 180))]


def _arrange_bin(draw_solid: Callable[[], Solid], rng: np.random.Generator) -> tuple[list[Solid], list[Solid]]:
    """Scatter copies of up to three solids on a floor, beside up to two walls."""
    size = sample_log_uniform(45, 220, rng)
    kinds = [draw_solid() for _ in range(rng.integers(1, 4))]
    objects = []
    for index in range(int(np.clip((330 / size) ** 2 * rng.uniform(0.3, 1.2), 2, 14))):
        position = np.append(rng.uniform(-120, 120, 2), rng.uniform(-0.2, 0.2) * size)
        rotation = Rotation.random(rng=rng).as_matrix()
        objects.append(kinds[index % len(kinds)].transform(rotation, size, position))
    support = [_create_floor(-0.35 * size)]
    for yaw in (0, np.pi / 2)[: rng.integers(3)]:
        wall = create_box((_SUPPORT_THICKNESS, _SUPPORT_EXTENT, rng.uniform(200, 700)))
        rotation = Rotation.from_euler("yz", [rng.uniform(0, 0.5), yaw]).as_matrix()
        support.append(wall.transform(rotation, 1, rng.uniform(30, 130) * np.array([np.cos(yaw), np.sin(yaw), 0])))
    return objects, support


def _create_floor(height: float) -> Solid:
    box = create_box((_SUPPORT_EXTENT, _SUPPORT_EXTENT, _SUPPORT_THICKNESS))
    return box.transform(np.eye(3), 1, np.array([0, 0, height - _SUPPORT_THICKNESS / 2]))
