"""Sample the objects of a scene from mesh files and procedural shapes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from trimesh import Trimesh

from scanmend.app.simulation.part_library import SceneMesh, load_part, sample_part
from scanmend.app.simulation.random_fields import sample_log_uniform
from scanmend.app.simulation.randomisation import procedural_objects

Random = np.random.Generator
_Y_UP_TO_Z_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]], float)


class ObjectWeights(NamedTuple):
    """The Dirichlet concentration of each object source."""

    cad: float = 0.01
    everyday: float = 0.01
    built_in: float = 0.01
    packages: float = 0.01
    bags: float = 0.01
    turned: float = 0.01
    plates: float = 0.01
    copies: float = 0.0
    """The fraction of scenes that contain copies of at most three objects."""


WORKSHOP_WEIGHTS = ObjectWeights(cad=2, everyday=0.15, built_in=0.7, turned=0.8, plates=0.25, copies=0.65)
WAREHOUSE_WEIGHTS = ObjectWeights(cad=0.4, everyday=2.5, built_in=1.2, packages=1.6, bags=0.7, copies=0.2)
PACKAGE_WEIGHTS = ObjectWeights(packages=3, copies=0.1)
FLAT_PART_WEIGHTS = ObjectWeights(cad=0.5, built_in=0.3, plates=1.5, turned=0.15, copies=0.5)


@dataclass(frozen=True)
class MeshPool:
    """Mesh files by category. Built-in shapes replace an empty category. The field names are recipe keys."""

    cad: tuple[Path, ...] = ()
    everyday: tuple[Path, ...] = ()
    """Meshes in `everyday` and `furniture` have y up and a longest extent of 1."""
    furniture: tuple[Path, ...] = ()

    def sample_objects(self, object_count: int, weights: ObjectWeights, rng: Random) -> list[SceneMesh]:
        """Sample `object_count` objects in metres, from a mixture of sources drawn from `weights`."""
        samplers: tuple[Callable[[], SceneMesh], ...] = (
            lambda: sample_part(self.cad, rng, generic=True).scale_vertices(1.3),
            lambda: self._sample_everyday_object(rng),
            lambda: sample_part((), rng, generic=True, fine=rng.random() < 0.05).scale_vertices(1.15),
            lambda: sample_part((), rng, generic=True, standing=True).scale_vertices(1.25),
            lambda: _create_scaled_part(procedural_objects.build_bag(rng), rng.uniform(0.08, 0.17)),
            lambda: _create_scaled_part(
                (procedural_objects.build_pin if rng.random() < 0.55 else procedural_objects.build_pulley)(rng),
                rng.uniform(0.06, 0.12),
            ),
            lambda: _create_scaled_part(procedural_objects.build_plate(rng), rng.uniform(0.07, 0.15)),
        )
        probabilities = rng.dirichlet(weights[: len(samplers)])
        distinct_count = int(rng.choice([1, 1, 2, 3])) if rng.random() < weights.copies else object_count
        distinct_objects = [samplers[rng.choice(len(samplers), p=probabilities)]() for _ in range(distinct_count)]
        return [distinct_objects[index % distinct_count] for index in range(object_count)]

    def sample_heap_part(self, rng: Random) -> SceneMesh:
        """Sample an industrial part in metres. Many of them are long, or have loops."""
        source = rng.choice(["workshop", "shaft", "looped"], p=(0.6, 0.27, 0.13))
        if source == "workshop":
            return self.sample_objects(1, WORKSHOP_WEIGHTS, rng)[0]
        if source == "shaft":
            return _create_scaled_part(procedural_objects.build_stepped_shaft(rng), rng.uniform(0.1, 0.2))
        return _create_scaled_part(procedural_objects.build_looped_part(rng), rng.uniform(0.07, 0.12))

    def sample_flat_part(self, rng: Random) -> SceneMesh:
        """Sample a part in metres whose shortest extent is along z. Most are housings with pockets."""
        if rng.random() < 0.7:
            return _create_scaled_part(procedural_objects.build_housing(rng), rng.uniform(0.08, 0.14))
        [part] = self.sample_objects(1, FLAT_PART_WEIGHTS, rng)
        rotation = np.roll(np.eye(3), 2 - part.extents.argmin(), axis=1)
        return SceneMesh("part", part.vertices @ rotation, part.faces)

    def sample_furniture(self, size: float, rng: Random) -> SceneMesh:
        """Sample a furniture mesh whose longest extent is `size` metres."""
        mesh = _sample_upright_mesh(self.furniture, rng)
        return mesh.scale_vertices(size / mesh.extents.max())

    def _sample_everyday_object(self, rng: Random) -> SceneMesh:
        """Sample an everyday object, rejecting meshes that are flat or sparse."""
        for _ in range(12):
            mesh = _sample_upright_mesh(self.everyday, rng)
            area = Trimesh(mesh.vertices, mesh.faces, process=False).area
            if mesh.extents.min() > 0.08 * mesh.extents.max() and area > 2.2 * mesh.compute_footprint_size() ** 2:
                break
        return mesh.scale_vertices(sample_log_uniform(0.06, 0.19, rng) / mesh.extents.max())


def _sample_upright_mesh(paths: tuple[Path, ...], rng: Random) -> SceneMesh:
    if not paths:
        return sample_part((), rng, generic=True, standing=True)
    mesh = load_part(paths[rng.integers(len(paths))])
    return SceneMesh("part", mesh.vertices @ _Y_UP_TO_Z_UP * np.exp(rng.uniform(-0.15, 0.15, 3)), mesh.faces)


def _create_scaled_part(shape: Trimesh, size: float) -> SceneMesh:
    return SceneMesh("part", np.array(shape.vertices) * size, np.array(shape.faces))
