"""Scenes of parts in a bin, on a table or on a turntable, with a sensor pose. Lengths are in metres."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation
from trimesh import creation

from scanmend.app.core.camera import compute_look_at_pose
from scanmend.app.simulation.containers import Bin, build_surroundings
from scanmend.app.simulation.part_library import SceneMesh
from scanmend.app.simulation.physics import drop_parts
from scanmend.app.simulation.sensors import Sensor

Random = np.random.Generator


@dataclass(frozen=True, eq=False)
class SimulatedScene:
    """Posed meshes and the camera that views them."""

    parts: list[SceneMesh]
    background: list[SceneMesh]
    pose: np.ndarray
    """Camera-to-world."""
    distance: float
    """The working distance, from the camera to its target."""
    shared: bool = False
    """Whether other views show the same world, in which case the scan stores `pose`."""


def build_bin_scene(parts: list[SceneMesh], part_size: float, sensor: Sensor, rng: Random) -> SimulatedScene:
    """Build a pile of `parts` in a bin, viewed from above. `part_size` sets the scale if `parts` is empty."""
    half_extents = compute_floor_extents(
        parts, part_size, coverage=float(np.exp(rng.uniform(np.log(0.35), np.log(1.8)))), rng=rng
    )
    container = Bin.sample_shape(half_extents, rng)
    outer_half_extents = half_extents + container.wall_overhang + 1.5 * container.rim_width
    pile = drop_parts(parts, [], half_extents * rng.uniform(0.7, 1), container, rng)
    background = [container.build_mesh(rng)]
    if rng.random() < 0.7:
        background += build_surroundings(outer_half_extents, -0.02 * container.height, rng)
    distance = compute_framing_distance(outer_half_extents * rng.uniform(0.72, 1.05), sensor) + container.height * 0.6
    tilt, roll = abs(rng.normal(0, 0.2)), rng.normal(0, 0.12)
    target = np.append(rng.normal(0, 0.06, 2) * half_extents, 0)
    return SimulatedScene(
        pile, background, _compute_camera_pose(target, distance, tilt, rng.uniform(0, 2 * np.pi), roll), distance
    )


def build_table_scene(parts: list[SceneMesh], part_size: float, sensor: Sensor, rng: Random) -> SimulatedScene:
    """Build an oblique view of `parts` standing, stacked or dropped on a table. `part_size` is a typical length."""
    half_extents = compute_floor_extents(parts, part_size, coverage=rng.uniform(0.2, 0.8), rng=rng)
    upright_count = len(parts) if rng.random() < 0.55 else rng.integers(len(parts) + 1)
    standing = place_upright(parts[:upright_count], half_extents, rng)
    dropped = drop_parts(parts[upright_count:], standing, half_extents * 0.8, None, rng)
    all_parts = [*standing, *dropped]
    occupied_half_extents = np.max(
        [half_extents, *(np.abs(part.world_vertices[:, :2]).max(axis=0) for part in all_parts)], axis=0
    )
    distance = compute_framing_distance(occupied_half_extents * rng.uniform(0.65, 1.25), sensor) + part_size
    target = np.append(rng.normal(0, 0.15, 2) * half_extents, 0.3 * part_size)
    pose = _compute_camera_pose(
        target, distance, rng.uniform(0.15, 1.15), rng.normal(-np.pi / 2, 0.3), rng.normal(0, 0.04)
    )
    return SimulatedScene(all_parts, build_surroundings(occupied_half_extents, 0, rng), pose, distance)


def build_turntable_scenes(part: SceneMesh, view_count: int, sensor: Sensor, rng: Random) -> list[SimulatedScene]:
    """Build `view_count` scenes of `part` on a disc, at evenly spaced azimuths and alternating elevations."""
    size = float(np.linalg.norm(part.extents))
    [resting_part] = drop_parts([part], [], np.full(2, 0.01 * size), None, rng)
    low, high = resting_part.world_vertices.min(axis=0), resting_part.world_vertices.max(axis=0)
    resting_part.pose[:2, 3] -= (low + high)[:2] / 2
    disc = creation.cylinder(0.6 * size, 0.04 * size, sections=96)
    plate = SceneMesh("turntable", disc.vertices - (0, 0, 0.02 * size), np.array(disc.faces))
    distance = compute_framing_distance(np.full(2, 0.65 * size), sensor)
    target = np.array([0, 0, high[2] / 3])
    azimuths = np.linspace(0, 2 * np.pi, view_count, endpoint=False)
    poses = [
        _compute_camera_pose(target, distance, (0.95, 0.55)[index % 2], azimuth, None)
        for index, azimuth in enumerate(azimuths)
    ]
    return [SimulatedScene([resting_part], [plate], pose, distance, shared=True) for pose in poses]


def compute_floor_extents(parts: list[SceneMesh], default_size: float, coverage: float, rng: Random) -> np.ndarray:
    """Sample the x and y half extents of a floor whose area is the parts' projected area divided by `coverage`.

    The floor is enlarged to fit the parts' volume and the longest part, or `default_size` if there is none.
    """
    area = sum(part.compute_footprint_size() ** 2 for part in parts) / coverage
    max_length = max((float(part.extents.max()) for part in parts), default=default_size)
    volume = sum(float(np.prod(part.extents)) for part in parts)
    aspect = rng.uniform(1, 1.6)
    short_edge = max(np.sqrt(area / aspect), np.cbrt(3.5 * volume / aspect), max_length * rng.uniform(1.2, 2.2))
    return np.array([short_edge * aspect, short_edge]) / 2


def compute_framing_distance(half_extents: np.ndarray, sensor: Sensor) -> float:
    """Return the distance at which a rectangle with `half_extents` exactly fits the image."""
    return float(2 * sensor.focal_length * max(half_extents / (sensor.width, sensor.height)))


def _compute_camera_pose(
    target: np.ndarray, distance: float, tilt: float, azimuth: float, roll: float | None
) -> np.ndarray:
    """Return a camera-to-world pose `tilt` radians off the vertical. Image up is +y, or +z if `roll` is None."""
    direction = np.array([np.sin(tilt) * np.cos(azimuth), np.sin(tilt) * np.sin(azimuth), np.cos(tilt)])
    down_vector = (0, 0, -1) if roll is None else (np.sin(roll), -np.cos(roll), -2 * tilt * (tilt > 0.5))
    return compute_look_at_pose(target + distance * direction, target, np.array(down_vector))


def place_upright(
    parts: list[SceneMesh], half_extents: np.ndarray, rng: Random, *, adjacent_probability: float = 0.6
) -> list[SceneMesh]:
    """Return `parts` with upright poses that do not overlap: separate, adjacent or stacked."""
    placed: list[SceneMesh] = []
    for part in sorted(parts, key=lambda part: -float(np.prod(part.extents[:2])) * rng.uniform(0.3, 1)):
        for attempt in range(200):
            rotation = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi)).as_matrix()
            position = np.append(rng.uniform(-0.75, 0.75, 2) * half_extents * (1 + attempt / 40), part.extents[2] / 2)
            if placed and attempt < 20 and rng.random() < adjacent_probability:
                other = placed[rng.integers(len(placed))]
                axis = rng.choice(3, p=(0.3, 0.3, 0.4))
                offset = rng.uniform(-0.2, 0.2, 3) * other.extents
                offset[axis] = (other.extents + part.extents)[axis] / 2 * (1 if axis == 2 else rng.choice([-1, 1]))
                if axis != 2 or rng.random() < 0.4:
                    rotation = other.pose[:3, :3]
                adjacent_position = other.pose[:3] @ (*(other.centre + offset), 1)
                position = adjacent_position if axis == 2 else np.append(adjacent_position[:2], position[2])
                if position[2] > 1.3 * max(half_extents) or (
                    axis == 2 and min(other.extents[:2] / part.extents[:2]) < 0.5
                ):
                    continue
            pose = np.eye(4)
            pose[:3] = np.column_stack([rotation, position - rotation @ part.centre])
            candidate = replace(part, pose=pose)
            if not any(_has_box_overlap(candidate, other) for other in placed):
                break
        placed.append(candidate)
    return placed


def _has_box_overlap(first: SceneMesh, second: SceneMesh) -> bool:
    """Return whether the bounding boxes of two upright meshes overlap, by the separating-axis test."""
    axes = np.concatenate([first.pose[:3, :3].T, second.pose[:3, :3].T])
    centre_offset = first.pose[:3] @ (*first.centre, 1) - second.pose[:3] @ (*second.centre, 1)
    radius_sum = sum(np.abs(axes @ mesh.pose[:3, :3]) @ mesh.extents / 2 for mesh in (first, second))
    return bool(np.all(np.abs(axes @ centre_offset) < 0.995 * radius_sum))
