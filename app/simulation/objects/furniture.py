"""Built-in objects for image sets, with y up. Furniture is made of boxes."""

from collections.abc import Callable

import numpy as np
import trimesh

from scanmend.app.simulation.objects.object_mesh import ObjectMesh
from scanmend.app.simulation.objects.vehicles import VEHICLE_BUILDERS
from scanmend.app.simulation.shapes import SHAPE_BUILDERS

Random = np.random.Generator
_Box = tuple[tuple[float, float, float], tuple[float, float, float]]
"""Centre and size."""

_UNIT_BOX_TRIANGLES = np.array(trimesh.creation.box().triangles)


def _sample_legs(width: float, depth: float, leg_height: float, rng: Random) -> list[_Box]:
    thickness, inset = rng.uniform(0.03, 0.11), rng.choice([0, 0.08])
    x, z, style = (width - thickness) / 2 - inset, (depth - thickness) / 2 - inset, rng.random()
    if style < 0.12:
        feet = [((0, 0.02, 0), size) for size in ((0.8 * width, 0.04, thickness), (thickness, 0.04, 0.8 * depth))]
        return [((0, leg_height / 2, 0), (thickness, leg_height, thickness)), *feet]
    if style < 0.24:
        return [((leg_x, leg_height / 2, 0), (thickness, leg_height, 2 * z)) for leg_x in (-x, x)]
    legs: list[_Box] = [
        ((leg_x, leg_height / 2, leg_z), (thickness, leg_height, thickness)) for leg_x in (-x, x) for leg_z in (-z, z)
    ]
    rail_height = rng.uniform(0.05, 0.6) * leg_height
    return legs + [
        ((leg_x, rail_height, 0), (0.6 * thickness, 0.6 * thickness, 2 * z)) for leg_x in (-x, x) if style > 0.65
    ]


def _sample_table(rng: Random) -> list[_Box]:
    width, depth, leg_height, top_thickness = rng.uniform((0.7, 0.6, 0.4, 0.02), (2.2, 1.2, 1.1, 0.2))
    shelf: list[_Box] = [((0, 0.3 * leg_height, 0), (0.9 * width, 0.03, 0.9 * depth))] * (rng.random() < 0.2)
    return [
        ((0, leg_height + top_thickness / 2, 0), (width, top_thickness, depth)),
        *_sample_legs(width, depth, leg_height, rng),
        *shelf,
    ]


def _sample_seat(
    width: float, leg_height: float, seat_thickness: float, back_thickness: float, arm_width: float, rng: Random
) -> list[_Box]:
    depth, back_height, arm_height = rng.uniform((0.8, 0.45, 0.2), (1.15, 1.1, 0.4))
    seat_y, back_z, arm_x = leg_height + seat_thickness, (back_thickness - depth) / 2, (width - arm_width) / 2
    boxes = [
        ((0, leg_height + seat_thickness / 2, 0), (width, seat_thickness, depth)),
        *_sample_legs(width, depth, leg_height, rng),
    ]
    panel_height = back_height * (1 if back_thickness > 0.12 else rng.choice([1, rng.uniform(0.15, 0.8)]))
    boxes.append(((0, seat_y + back_height - panel_height / 2, back_z), (width, panel_height, back_thickness)))
    for x in np.linspace(-1, 1, rng.integers(2, 7) if panel_height < back_height else 0) * (width - back_thickness) / 2:
        boxes.append(((x, seat_y + back_height / 2, back_z), (back_thickness, back_height, back_thickness)))
    for x in (-arm_x, arm_x) if rng.random() < 0.45 + 2 * arm_width else ():
        arm_thickness = arm_height if arm_width > 0.09 else arm_width
        boxes.append(((x, seat_y + arm_height - arm_thickness / 2, 0), (arm_width, arm_thickness, depth)))
        boxes.append(((x, seat_y + arm_height / 2, (depth - arm_width) / 2), (arm_width, arm_height, arm_width)))
    return boxes


def _sample_chair(rng: Random) -> list[_Box]:
    width, leg_height, seat_thickness, back_thickness, arm_width = rng.uniform(
        (0.8, 0.55, 0.04, 0.04, 0.04), (1.1, 0.95, 0.2, 0.14, 0.08)
    )
    return _sample_seat(width, leg_height, seat_thickness, back_thickness, arm_width, rng)


def _sample_sofa(rng: Random) -> list[_Box]:
    width, leg_height, seat_thickness, back_thickness, arm_width = rng.uniform(
        (0.9, 0.03, 0.15, 0.1, 0.05), (3, 0.35, 0.45, 0.35, 0.3)
    )
    return _sample_seat(width, leg_height, seat_thickness, back_thickness, arm_width, rng)


FURNITURE: dict[str, Callable[[Random], list[_Box]]] = {
    "chair": _sample_chair,
    "table": _sample_table,
    "sofa": _sample_sofa,
}
FAMILIES = (*FURNITURE, "mug", "bottle", "bracket", "bolt", "bowl", "ring")


def create_built_in_object(family: str, rng: Random) -> ObjectMesh:
    """Sample a normalised object of `family`, which is in `FAMILIES` or `VEHICLE_BUILDERS`."""
    if family in VEHICLE_BUILDERS:
        components = VEHICLE_BUILDERS[family](rng)
        return ObjectMesh(
            np.concatenate(components), np.repeat(range(len(components)), [*map(len, components)])
        ).normalise_bounds()
    if family not in FURNITURE:
        part = SHAPE_BUILDERS[family](rng)
        return ObjectMesh.from_mesh(np.array(part.vertices)[:, [1, 2, 0]], np.array(part.faces))
    centres, sizes = np.array(FURNITURE[family](rng)).transpose(1, 0, 2)[:, :, None, None]
    triangles = (_UNIT_BOX_TRIANGLES * sizes + centres).reshape(-1, 3, 3)
    return ObjectMesh(triangles, np.arange(len(triangles)) // len(_UNIT_BOX_TRIANGLES)).normalise_bounds()
