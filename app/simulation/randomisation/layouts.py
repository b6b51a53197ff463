"""Random layouts of objects in bins, totes and racks, and on tables and shelves."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from scanmend.app.simulation.containers import Bin
from scanmend.app.simulation.part_library import SceneMesh
from scanmend.app.simulation.physics import drop_parts
from scanmend.app.simulation.random_fields import sample_log_uniform
from scanmend.app.simulation.randomisation.mesh_pool import (
    FLAT_PART_WEIGHTS,
    PACKAGE_WEIGHTS,
    WAREHOUSE_WEIGHTS,
    WORKSHOP_WEIGHTS,
    MeshPool,
)
from scanmend.app.simulation.randomisation.rooms import build_fixtures, build_room, build_shelf, build_walls
from scanmend.app.simulation.randomisation.totes import build_tote, sample_tote_shape
from scanmend.app.simulation.scenes import compute_floor_extents, place_upright

Random = np.random.Generator
_DEFAULT_OBJECT_SIZE = 0.1
"""In metres. Sets the container's size in a scene with no objects."""
_EMPTY_PROBABILITY = 0.03


type LayoutKind = Literal["bin", "tote", "flat", "rack", "table", "shelf", "heap", "layer", "corner"]
DEFAULT_LAYOUT_WEIGHTS: dict[LayoutKind, float] = {
    "bin": 0.25,
    "tote": 0.17,
    "flat": 0.14,
    "rack": 0.1,
    "table": 0.3,
    "shelf": 0.04,
}


class SceneLayout(NamedTuple):
    """Posed meshes in metres with z up, and the distribution of the cameras that view them."""

    parts: list[SceneMesh]
    background: list[SceneMesh]
    half_extents: np.ndarray
    """The x and y half extents of the region of interest."""
    height: float
    tilt_range: tuple[float, float]
    """The minimum and maximum angle of a camera from the vertical, in radians."""
    consumer_probability: float
    """The probability of a consumer sensor instead of an industrial one."""
    is_open_front: bool = False
    smear_probability: float = 0.45
    """The probability that a consumer sensor blurs across depth edges, as it does at close range."""
    crop_probability: float = 0.05
    """The probability that the background's points have been removed from the scan."""


def sample_layout(mesh_pool: MeshPool, weights: Mapping[LayoutKind, float], rng: Random) -> SceneLayout:
    """Sample a layout with objects from `mesh_pool`, of a kind that is drawn in proportion to `weights`."""
    probabilities = np.array(list(weights.values()))
    kind = list(weights)[rng.choice(len(weights), p=probabilities / probabilities.sum())]
    return _LAYOUT_SAMPLERS[kind](mesh_pool, rng)


def _sample_object_count(minimum: float, maximum: float, rng: Random) -> int:
    return 0 if rng.random() < _EMPTY_PROBABILITY else int(sample_log_uniform(minimum, maximum, rng))


def _compute_outer_half_extents(bin_shape: Bin) -> np.ndarray:
    return bin_shape.half_extents + bin_shape.wall_overhang + 1.5 * bin_shape.rim_width


def _build_workcell_background(
    container_meshes: list[SceneMesh], half_extents: np.ndarray, bin_shape: Bin, mesh_pool: MeshPool, rng: Random
) -> list[SceneMesh]:
    """Return `container_meshes`, usually followed by the meshes of a table, a room and fixtures."""
    table_z = -0.02 * bin_shape.height
    if rng.random() < 0.2:
        return container_meshes
    fixtures = build_fixtures(half_extents, table_z, rng) if rng.random() < 0.4 else []
    return [*container_meshes, *build_room(half_extents * rng.choice([1, 1.6]), table_z, mesh_pool, rng), *fixtures]


def _fill_container(
    parts: list[SceneMesh],
    bin_shape: Bin,
    container_meshes: list[SceneMesh],
    consumer_probability: float,
    mesh_pool: MeshPool,
    rng: Random,
) -> SceneLayout:
    pile = drop_parts(parts, [], bin_shape.half_extents * rng.uniform(0.7, 1), bin_shape, rng)
    background = _build_workcell_background(
        container_meshes, _compute_outer_half_extents(bin_shape), bin_shape, mesh_pool, rng
    )
    tilt_range = (0, 0.3 if rng.random() < 0.65 else 0.75)
    return SceneLayout(
        pile, background, _compute_outer_half_extents(bin_shape), bin_shape.height, tilt_range, consumer_probability
    )


def _sample_bin_layout(mesh_pool: MeshPool, rng: Random) -> SceneLayout:
    parts = mesh_pool.sample_objects(
        _sample_object_count(5, 65, rng), WORKSHOP_WEIGHTS if rng.random() < 0.72 else WAREHOUSE_WEIGHTS, rng
    )
    bin_shape = Bin.sample_shape(
        compute_floor_extents(parts, _DEFAULT_OBJECT_SIZE, sample_log_uniform(0.3, 1.9, rng), rng), rng
    )
    return _fill_container(parts, bin_shape, [bin_shape.build_mesh(rng)], 0.3, mesh_pool, rng)


def _sample_tote_layout(mesh_pool: MeshPool, rng: Random) -> SceneLayout:
    parts = mesh_pool.sample_objects(
        _sample_object_count(3, 36, rng), WORKSHOP_WEIGHTS if rng.random() < 0.45 else WAREHOUSE_WEIGHTS, rng
    )
    bin_shape = sample_tote_shape(
        compute_floor_extents(parts, _DEFAULT_OBJECT_SIZE, sample_log_uniform(0.2, 1.7, rng), rng), rng
    )
    return _fill_container(
        parts, bin_shape, build_tote(bin_shape, rng, has_flaps=rng.random() < 0.2), 0.65, mesh_pool, rng
    )


def _sample_flat_layout(mesh_pool: MeshPool, rng: Random) -> SceneLayout:
    """Sample a sparse layer of flat parts in a tote."""
    parts = mesh_pool.sample_objects(_sample_object_count(3, 26, rng), FLAT_PART_WEIGHTS, rng)
    bin_shape = sample_tote_shape(
        compute_floor_extents(parts, _DEFAULT_OBJECT_SIZE, sample_log_uniform(0.08, 0.9, rng), rng), rng
    )
    return _fill_container(parts, bin_shape, build_tote(bin_shape, rng), 0.8, mesh_pool, rng)._replace(
        smear_probability=0.7
    )


def _sample_layer_layout(mesh_pool: MeshPool, rng: Random) -> SceneLayout:
    """Sample flat parts that lie side by side in a tote, with either face up."""
    part_count = int(sample_log_uniform(3, 16, rng))
    distinct_parts = [mesh_pool.sample_flat_part(rng) for _ in range(rng.choice([1, 3, part_count]))]
    parts = [
        distinct_parts[index % len(distinct_parts)].scale_vertices(np.array([1, sign, sign]))
        for index, sign in enumerate(rng.choice([1, -1], part_count, p=(0.65, 0.35)))
    ]
    half_extents = compute_floor_extents(parts, _DEFAULT_OBJECT_SIZE, rng.uniform(0.25, 0.7), rng)
    parts = place_upright(parts, 0.8 * half_extents, rng, adjacent_probability=float(rng.choice([0, 0, 0.15])))
    bin_shape = sample_tote_shape(_compute_covering_extents(parts, half_extents) * rng.uniform(1.03, 1.2), rng)
    outer_half_extents = _compute_outer_half_extents(bin_shape)
    background = _build_workcell_background(build_tote(bin_shape, rng), outer_half_extents, bin_shape, mesh_pool, rng)
    return SceneLayout(
        parts, background, 0.85 * bin_shape.half_extents, bin_shape.height, (0, 0.4), 0.85, smear_probability=0.75
    )


def _compute_covering_extents(parts: list[SceneMesh], min_half_extents: np.ndarray) -> np.ndarray:
    """Return the x and y half extents, of at least `min_half_extents`, that contain all `parts`."""
    return np.max([min_half_extents, *(np.abs(part.world_vertices[:, :2]).max(axis=0) for part in parts)], axis=0)


def _sample_heap_layout(mesh_pool: MeshPool, rng: Random) -> SceneLayout:
    """Sample a deep, dense heap, usually of copies of one part."""
    part_count = int(sample_log_uniform(12, 50, rng))
    distinct_parts = [mesh_pool.sample_heap_part(rng) for _ in range(rng.choice([1, 2, 12], p=(0.75, 0.1, 0.15)))]
    parts = [distinct_parts[index % len(distinct_parts)] for index in range(part_count)]
    # Convex hulls cannot interlock. Smaller collision shapes let the parts nest about as closely as real ones.
    collision_scale = rng.uniform(0.8, 1)
    shrunk_parts = [
        replace(part, vertices=part.centre + (part.vertices - part.centre) * collision_scale) for part in parts
    ]
    half_extents = compute_floor_extents(shrunk_parts, _DEFAULT_OBJECT_SIZE, rng.uniform(1, 3), rng)
    min_half_extent = 0.55 * max(part.extents.max() for part in distinct_parts)
    bin_shape = Bin.sample_shape(np.maximum(half_extents * rng.uniform(0.6, 0.9), min_half_extent), rng)
    layout = _fill_container(shrunk_parts, bin_shape, [bin_shape.build_mesh(rng)], 0.5, mesh_pool, rng)
    return layout._replace(
        parts=[replace(part, pose=dropped.pose) for part, dropped in zip(parts, layout.parts, strict=True)],
        half_extents=bin_shape.half_extents * rng.uniform(0.7, 1.1),
        smear_probability=0.1,
        crop_probability=0.45,
    )


def _sample_rack_layout(mesh_pool: MeshPool, rng: Random) -> SceneLayout:
    """Sample a row of small bins, each with different parts."""
    half_extents = np.array([1, rng.uniform(1, 2.6)]) * rng.uniform(0.09, 0.16)
    bin_shape = sample_tote_shape(half_extents, rng)
    tote_meshes = build_tote(bin_shape, rng, has_low_front=rng.random() < 0.5)
    bin_count = int(rng.integers(2, 5))
    pitch = 2 * _compute_outer_half_extents(bin_shape)[0] * rng.choice([1, rng.uniform(1, 1.3)])
    parts = []
    bins = []
    for x in (np.arange(bin_count) - (bin_count - 1) / 2) * pitch:
        size = half_extents[0] * sample_log_uniform(0.35, 1.3, rng)
        objects = mesh_pool.sample_objects(
            int(sample_log_uniform(0.7, 30, rng)), WORKSHOP_WEIGHTS._replace(copies=0.95, turned=2), rng
        )
        pile = drop_parts(
            [mesh.scale_vertices(size / mesh.extents.max()) for mesh in objects], [], half_extents, bin_shape, rng
        )
        parts += [part.apply_planar_transform((x, 0, 0)) for part in pile]
        bins += [mesh.apply_planar_transform((x, 0, 0)) for mesh in tote_meshes]
    rack_half_extents = np.array([bin_count * pitch / 2, 1.15 * _compute_outer_half_extents(bin_shape)[1]])
    return SceneLayout(
        parts,
        _build_workcell_background(bins, rack_half_extents, bin_shape, mesh_pool, rng),
        rack_half_extents,
        bin_shape.height,
        (0, 0.5),
        0.25,
    )


def _sample_table_layout(mesh_pool: MeshPool, rng: Random) -> SceneLayout:
    weights = (PACKAGE_WEIGHTS, WAREHOUSE_WEIGHTS, WORKSHOP_WEIGHTS)[rng.choice(3, p=(0.36, 0.5, 0.14))]
    objects = mesh_pool.sample_objects(_sample_object_count(2.5, 19, rng), weights, rng)
    half_extents = compute_floor_extents(objects, _DEFAULT_OBJECT_SIZE, rng.uniform(0.15, 0.8), rng)
    upright_count = len(objects) if rng.random() < 0.55 else rng.integers(len(objects) + 1)
    standing = place_upright(objects[:upright_count], half_extents, rng)
    parts = [*standing, *drop_parts(objects[upright_count:], standing, half_extents * 0.8, None, rng)]
    half_extents = _compute_covering_extents(parts, half_extents)
    return SceneLayout(
        parts,
        build_room(half_extents, 0, mesh_pool, rng),
        half_extents,
        _DEFAULT_OBJECT_SIZE,
        (0.05, 1.3),
        0.85,
        is_open_front=True,
        smear_probability=0.07,
    )


def _sample_corner_layout(mesh_pool: MeshPool, rng: Random) -> SceneLayout:
    """Sample a table with walls close to it, of which the objects leave only patches visible."""
    layout = _sample_table_layout(mesh_pool, rng)
    return layout._replace(
        background=[*layout.background, *build_walls(layout.half_extents, rng)],
        half_extents=1.25 * layout.half_extents,
        tilt_range=(0.6, 1.3),
    )


def _sample_shelf_layout(mesh_pool: MeshPool, rng: Random) -> SceneLayout:
    objects = mesh_pool.sample_objects(_sample_object_count(2, 12, rng), WAREHOUSE_WEIGHTS, rng)
    parts = place_upright(
        objects, compute_floor_extents(objects, _DEFAULT_OBJECT_SIZE, rng.uniform(0.3, 0.9), rng) * (1.2, 0.7), rng
    )
    compartment_size: np.ndarray = np.max(
        [(_DEFAULT_OBJECT_SIZE,) * 3, *(np.abs(part.world_vertices).max(axis=0) for part in parts)], axis=0
    )
    compartment_size = compartment_size * rng.uniform(1.02, 1.5, 3)
    return SceneLayout(
        parts,
        build_shelf(compartment_size, rng),
        compartment_size[:2],
        compartment_size[2],
        (1.0, 1.55),
        0.85,
        is_open_front=True,
        smear_probability=0.07,
    )


_LAYOUT_SAMPLERS: dict[LayoutKind, Callable[[MeshPool, Random], SceneLayout]] = {
    "bin": _sample_bin_layout,
    "tote": _sample_tote_layout,
    "flat": _sample_flat_layout,
    "rack": _sample_rack_layout,
    "table": _sample_table_layout,
    "shelf": _sample_shelf_layout,
    "heap": _sample_heap_layout,
    "layer": _sample_layer_layout,
    "corner": _sample_corner_layout,
}
