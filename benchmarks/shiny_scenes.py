"""Simulated scenes of shiny and matt parts with true poses, on which the pose score is calibrated."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scanmend import Scan
from scanmend.app.simulation.part_library import SceneMesh, load_part
from scanmend.app.simulation.random_fields import sample_log_uniform
from scanmend.app.simulation.scenes import SimulatedScene, build_bin_scene, build_table_scene
from scanmend.app.simulation.sensors import Sensor
from scanmend.app.simulation.shiny_scanner import scan_shiny_scene

_FASTENER_WORDS = ("screw", "bolt", "dowel", "shaft", "rivet", "spacer", "standoff")
_MAX_FAMILY_SIZE = 2
_MIN_THICKNESS_RATIO = 0.06
_MIN_STANDING_RATIO = 0.3
_MIN_ROD_ELONGATION = 2.8
_LAYOUT_CYCLE = ("mixed", "rods", "mixed", "table")
"""`rods` is a bin of slender metal parts, and `table` a close view of standing objects from a dot-pattern camera."""
_LOOKALIKE_NAME = "lookalike"


class ShinyScene(NamedTuple):
    """A scan with its ground truth."""

    scan: Scan
    instance_ids: np.ndarray
    """H x W. The instance at index i of `instances` has id i + 1."""
    instances: list[tuple[str, np.ndarray]]
    """The mesh name and the 4 x 4 mesh-to-camera pose of each part."""
    searched_names: list[str]
    """The meshes to search for. Some are absent from the scan, and some parts in the scan are not among them."""


def select_meshes(directory: Path, split: str, count: int) -> list[SceneMesh]:
    """Return `count` meshes of the `parts` and `shapes` archives in `directory`: fasteners, other parts and objects."""
    rng = np.random.default_rng(0)
    parts = sorted((directory / "parts" / split).glob("*.ply"))
    fasteners = [path for path in parts if any(word in path.stem for word in _FASTENER_WORDS)]
    objects = [path for path in sorted((directory / "shapes" / split).glob("other/*.ply")) if "ycb" not in path.stem]
    meshes: list[SceneMesh] = []
    for paths, fraction in ((fasteners, 0.22), (parts, 0.78), (objects, 1)):
        for index in rng.permutation(len(paths)):
            mesh = load_part(paths[index])
            family_size = sum(other.name[:14] == mesh.name[:14] for other in meshes)
            if len(meshes) >= fraction * count:
                break
            if family_size < _MAX_FAMILY_SIZE and mesh.extents.min() > _MIN_THICKNESS_RATIO * mesh.extents.max():
                mesh = _stretch_mesh(mesh, rng.uniform(1.3, 2.2)) if rng.random() < 0.2 else mesh
                size = sample_log_uniform(0.05, 0.11, rng)
                meshes.append(
                    replace(mesh.scale_vertices(size / mesh.extents.max()), name=f"{mesh.name}-{len(meshes)}")
                )
    return meshes


def simulate_scene(meshes: list[SceneMesh], seed: int) -> ShinyScene:
    """Simulate a bin or a table with some of `meshes`, from a structured-light, dot-pattern or stereo camera."""
    rng = np.random.default_rng([seed, 28])
    layout = _LAYOUT_CYCLE[seed % len(_LAYOUT_CYCLE)]
    sensor_probabilities = {"mixed": (0.48, 0.2, 0.32), "rods": (0.85, 0, 0.15), "table": (0, 1, 0)}[layout]
    sensor_kind = str(rng.choice(["fringe", "dots", "stereo"], p=sensor_probabilities))
    sensor = _sample_sensor(sensor_kind, rng)
    table_probability = {"fringe": 0.15, "dots": 0.5, "stereo": 0.45}[sensor_kind]
    is_table = layout == "table" or (layout == "mixed" and rng.random() < table_probability)
    if layout == "rods":
        kinds, searched_names = _select_rods(meshes, rng)
        weights = np.array([2.5] + [1] * (len(kinds) - 1))
    else:
        if layout == "table":
            meshes = [mesh for mesh in meshes if mesh.extents.min() > _MIN_STANDING_RATIO * mesh.extents.max()]
        kind_count = int(rng.integers(2, 6) if is_table or sensor_kind == "stereo" else rng.choice([1, 1, 2, 3]))
        kinds, searched_names = _select_kinds(meshes, kind_count, rng)
        weights = np.ones(len(kinds))
    part_count = rng.integers(3, 9) if is_table else rng.integers(10 if layout == "rods" else 6, 28)
    parts = [kinds[index] for index in rng.choice(len(kinds), part_count, p=weights / weights.sum())]
    scene = (build_table_scene if is_table else build_bin_scene)(parts, 0.08, sensor, rng)
    if not is_table and rng.random() < 0.4:  # a bin from which the upper half has been picked
        by_height = sorted(scene.parts, key=lambda part: part.world_vertices[:, 2].mean())
        scene = replace(scene, parts=by_height[: part_count // 2])
    scene = _move_camera(scene, rng.uniform(0.8, 1.0 if layout == "table" else 1.4 if is_table else 1.6))
    world_to_camera = np.linalg.inv(scene.pose)
    instances = [(part.name, world_to_camera @ part.pose) for part in scene.parts]
    if rng.random() < 0.75:  # parts with equal names have equal materials
        parts = [replace(part, name=kinds[0].name) if part.name == _LOOKALIKE_NAME else part for part in scene.parts]
        scene = replace(scene, parts=parts)
    metal_probability = 0.8 if layout == "rods" else {"fringe": 0.45, "dots": 0.1, "stereo": 0.5}[sensor_kind]
    scan, instance_ids = scan_shiny_scene(scene, sensor, metal_probability, rng, is_smoothed=sensor_kind == "stereo")
    if sensor_kind != "stereo" and is_table and rng.random() < 0.12:  # a scan without its background
        scan = replace(scan, depth=scan.depth * (instance_ids > 0), picture=None)
    return ShinyScene(scan, instance_ids, instances, searched_names)


def _select_kinds(meshes: list[SceneMesh], count: int, rng: np.random.Generator) -> tuple[list[SceneMesh], list[str]]:
    """Return `count` of `meshes` for a scene, at times with a larger version of the first, and the names to search."""
    absent, *kinds = (meshes[index] for index in rng.choice(len(meshes), count + 1, replace=False))
    searched_names = [mesh.name for mesh in kinds[:3]] + [absent.name] * (rng.random() < 0.5)
    if rng.random() < 0.35:
        factor = rng.uniform(1.3, 1.9)
        lookalike = _stretch_mesh(kinds[0], factor) if rng.random() < 0.6 else kinds[0].scale_vertices(factor)
        kinds.append(replace(lookalike, name=_LOOKALIKE_NAME))
    return kinds, searched_names


def _select_rods(meshes: list[SceneMesh], rng: np.random.Generator) -> tuple[list[SceneMesh], list[str]]:
    """Return a slender mesh, followed by longer and shorter versions of it and by another rod, and the first's name."""
    rods = [mesh for mesh in meshes if mesh.extents.max() > _MIN_ROD_ELONGATION * np.median(mesh.extents)]
    weights = np.array([1 + 3 * any(word in mesh.name for word in _FASTENER_WORDS) for mesh in rods])
    target, other = (rods[index] for index in rng.choice(len(rods), 2, replace=False, p=weights / weights.sum()))
    distractors = (
        (0.7, replace(_stretch_mesh(target, rng.uniform(1.3, 2.3)), name=_LOOKALIKE_NAME)),
        (0.3, replace(_stretch_mesh(target, rng.uniform(0.5, 0.75)), name=_LOOKALIKE_NAME)),
        (0.5, other.scale_vertices(rng.uniform(1.2, 1.6) * target.extents.max() / other.extents.max())),
    )
    return [target, *(mesh for probability, mesh in distractors if rng.random() < probability)], [target.name]


def _sample_sensor(kind: str, rng: np.random.Generator) -> Sensor:
    focal_length = rng.uniform(480, 1000)
    if kind == "fringe":
        return Sensor(448, 336, focal_length, rng.uniform(0.12, 0.35), sample_log_uniform(0.05, 0.5, rng), 0, 1, 0)
    if kind == "dots":
        return Sensor(
            480, 360, focal_length, 0.09, rng.uniform(0.2, 0.8), rng.uniform(0.5, 2), 3, rng.uniform(0.5, 1.5)
        )
    return Sensor(480, 360, focal_length, 0.09, 0.05, rng.uniform(0.2, 1.8), 6, rng.uniform(0.1, 1))


def _stretch_mesh(mesh: SceneMesh, factor: float) -> SceneMesh:
    return mesh.scale_vertices(np.where(np.arange(3) == mesh.extents.argmax(), factor, 1))


def _move_camera(scene: SimulatedScene, distance_factor: float) -> SimulatedScene:
    pose = scene.pose.copy()
    pose[:3, 3] += (1 - distance_factor) * scene.distance * pose[:3, 2]
    return replace(scene, pose=pose, distance=distance_factor * scene.distance)
