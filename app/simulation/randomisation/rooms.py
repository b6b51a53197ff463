"""Background meshes around the objects and their containers, in metres."""

import numpy as np

from scanmend.app.simulation.containers import build_box, build_surroundings
from scanmend.app.simulation.part_library import SceneMesh
from scanmend.app.simulation.randomisation.mesh_pool import MeshPool

Random = np.random.Generator


def build_room(half_extents: np.ndarray, table_z: float, mesh_pool: MeshPool, rng: Random) -> list[SceneMesh]:
    """Build a table at `table_z` that covers `half_extents`, and sometimes a floor with distant furniture."""
    meshes = build_surroundings(half_extents, table_z, rng)
    size = float(half_extents.max())
    if rng.random() < 0.4:
        floor_z = table_z - size * rng.uniform(0.8, 3)
        meshes.append(build_box("floor", (-20 * size, -20 * size, floor_z - size), (20 * size, 20 * size, floor_z)))
        for _ in range(rng.integers(0, 6)):
            furniture = mesh_pool.sample_furniture((table_z - floor_z) * rng.uniform(1, 2) + size, rng)
            furniture = furniture.apply_planar_transform(
                -np.append(furniture.centre[:2], furniture.vertices[:, 2].min())
            )
            angle = rng.uniform(-0.3, 3.5)
            distance = 1.9 * size + furniture.extents.max() * rng.uniform(0.6, 2)
            meshes.append(
                furniture.apply_planar_transform(
                    (distance * np.cos(angle), distance * np.sin(angle), floor_z), rng.uniform(0, 2 * np.pi)
                )
            )
    return meshes


def build_walls(half_extents: np.ndarray, rng: Random) -> list[SceneMesh]:
    """Build one to three walls and partitions behind and beside a table at z = 0 with the x and y `half_extents`."""
    radius = float(np.linalg.norm(half_extents))
    meshes = []
    for yaw in rng.permutation([0, -1.3, 1.3])[: rng.integers(1, 4)] + rng.normal(0, 0.25):
        distance = radius * rng.uniform(1, 1.7)
        left, right, height = radius * rng.choice([6, rng.uniform(1.5, 3)], 3)
        boxes = [((-left, distance, -4 * radius), (right, distance + 0.1 * radius, height))]
        if rng.random() < 0.35:  # a skirting board or a cable duct
            boxes.append(((-left, distance - radius * rng.uniform(0.01, 0.1), 0), (right, distance, 0.15 * radius)))
        meshes += [build_box("wall", *box).apply_planar_transform((0, 0, 0), yaw) for box in boxes]
    return meshes


def build_fixtures(half_extents: np.ndarray, table_z: float, rng: Random) -> list[SceneMesh]:
    """Build the rails, posts and slats of a robot workcell, outside the x and y `half_extents`."""
    size = float(half_extents.min())
    meshes = []
    for quadrant in range(4):
        half_length, offset = half_extents[quadrant % 2], half_extents[1 - quadrant % 2]
        beam_width = size * rng.uniform(0.05, 0.25)
        offset += size * rng.choice([0, rng.uniform(0, 0.6)])
        fixtures = []
        if rng.random() < 0.45:
            rail_half_length = half_length * rng.uniform(1, 4)
            fixtures.append(
                build_box(
                    "rail",
                    (-rail_half_length, offset, table_z),
                    (rail_half_length, offset + beam_width, table_z + beam_width * rng.uniform(0.3, 3)),
                )
            )
        if rng.random() < 0.15:
            fixtures.append(
                build_box(
                    "post",
                    (half_length, offset, table_z),
                    (half_length + beam_width, offset + beam_width, table_z + size * rng.uniform(1, 3)),
                )
            )
        if rng.random() < 0.12:
            for y in offset + np.arange(8) * beam_width * 1.3:
                fixtures.append(
                    build_box(
                        "slat",
                        (-4 * half_length, y, table_z),
                        (4 * half_length, y + beam_width, table_z + 0.2 * beam_width),
                    )
                )
        meshes += [fixture.apply_planar_transform((0, 0, 0), quadrant * np.pi / 2) for fixture in fixtures]
    return meshes


def build_shelf(compartment_size: np.ndarray, rng: Random) -> list[SceneMesh]:
    """Build a shelf that is open towards -y. `compartment_size` is its half width, half depth and height."""
    x, y, z = compartment_size
    thickness = z * rng.uniform(0.01, 0.1)
    half_width = x * rng.choice([1, 3])
    levels = np.arange(-1, 3) * (z + thickness)
    meshes = [build_box("shelf", (-half_width, -y, level - thickness), (half_width, y, level)) for level in levels]
    meshes += [
        build_box("shelf", (divider_x - thickness, -y, -z), (divider_x + thickness, y, 2 * z))
        for divider_x in (-x - thickness, x + thickness)
    ]
    meshes.append(
        build_box("shelf", (-half_width, -y - thickness, -thickness), (half_width, -y, z * rng.uniform(0, 0.1)))
    )
    if rng.random() < 0.85:
        meshes.append(build_box("shelf", (-half_width, y, -z), (half_width, y + thickness, 2 * z)))
    return meshes
