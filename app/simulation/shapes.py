"""Built-in procedural parts, with z up and about one unit long."""

from collections.abc import Callable, Sequence

import numpy as np
import trimesh
from trimesh import Trimesh, creation
from trimesh.transformations import rotation_matrix

Random = np.random.Generator


def revolve_profile(profile: Sequence[tuple[float, float]], sections: int = 40) -> Trimesh:
    """Revolve a `profile` of (radius, z) points about the z axis, in `sections` angular steps."""
    return creation.revolve(np.array(profile), sections=sections)


def concatenate_meshes(*meshes: Trimesh) -> Trimesh:
    """Combine `meshes` into one, without merging vertices."""
    return Trimesh(
        *trimesh.util.append_faces([mesh.vertices for mesh in meshes], [mesh.faces for mesh in meshes]), process=False
    )


def _build_box(rng: Random) -> Trimesh:
    return creation.box(rng.permutation([1, rng.uniform(0.35, 1), rng.uniform(0.12, 0.7)]))


def _build_can(rng: Random) -> Trimesh:
    radius, height = rng.uniform(0.15, 0.45), min(rng.uniform(0.2, 1.4), 1)
    lid_height = height - rng.uniform(0, 0.04)
    return revolve_profile(
        [(0, 0), (radius, 0), (radius, height), (0.93 * radius, height), (0.92 * radius, lid_height), (0, lid_height)]
    )


def _build_bottle(rng: Random) -> Trimesh:
    radius, shoulder_height, neck_ratio = rng.uniform((0.13, 0.5, 0.3), (0.28, 0.75, 0.7))
    bottle = revolve_profile(
        [
            (0, 0),
            (radius, 0),
            (radius, shoulder_height),
            (neck_ratio * radius, shoulder_height + 0.13),
            (neck_ratio * radius, 1),
            (0, 1),
        ]
    )
    return bottle.apply_scale((1, rng.choice([1, 0.6]), 1))


def _build_vessel(height: float, base_radius: float, profile_exponent: float) -> Trimesh:
    """Build an open, thin-walled vessel of radius 0.5."""
    outside = [(base_radius + (0.5 - base_radius) * t**profile_exponent, height * t) for t in np.linspace(0, 1, 7)]
    inside = [(radius - 0.03, max(z, 0.03)) for radius, z in reversed(outside)]
    return revolve_profile([(0, 0), *outside, *inside, (0, 0.03)])


def _build_bowl(rng: Random) -> Trimesh:
    return _build_vessel(*rng.uniform((0.15, 0.15, 0.45), (0.6, 0.35, 0.9)))


def _build_mug(rng: Random) -> Trimesh:
    height, base_radius = rng.uniform((0.9, 0.33), (1.4, 0.5))
    cup = _build_vessel(height, base_radius, rng.uniform(0.5, 1))
    if rng.random() < 0.35:
        return cup.apply_scale(0.6)
    handle = creation.revolve(
        [(0.3 + 0.06 * np.cos(angle), 0.08 * np.sin(angle)) for angle in np.linspace(0, 2 * np.pi, 9)], np.pi
    )
    handle.apply_transform(rotation_matrix(np.pi / 2, (0, 1, 0))).apply_translation(
        (0, 0.2 + base_radius / 2, height / 2)
    )
    return concatenate_meshes(cup, handle).apply_scale(0.6)


def _build_ring(rng: Random) -> Trimesh:
    if rng.random() < 0.3:
        return creation.torus(0.4, rng.uniform(0.04, 0.15), 32, 12)
    return creation.annulus(rng.uniform(0.25, 0.45), 0.5, rng.uniform(0.06, 0.6), sections=40).apply_scale(0.8)


def _build_rod(rng: Random) -> Trimesh:
    rod = creation.cylinder(rng.uniform(0.025, 0.09), 1.6, sections=int(rng.choice([4, 6, 20])))
    return rod.apply_transform(rotation_matrix(np.pi / 2, (0, 1, 0)))


def _build_bolt(rng: Random) -> Trimesh:
    radius = rng.uniform(0.07, 0.16)
    head = creation.cylinder(1.9 * radius, 1.3 * radius, sections=6).apply_translation((0, 0, -0.5))
    return concatenate_meshes(creation.cylinder(radius, 1, sections=20), head)


def _build_bracket(rng: Random) -> Trimesh:
    width, thickness, height = rng.uniform((0.25, 0.04, 0.25), (0.8, 0.12, 0.8))
    ends = (-0.5, 0.5)[: rng.integers(1, 3)]
    legs = [
        creation.box((thickness, width, height)).apply_translation((end, 0, (height - thickness) / 2)) for end in ends
    ]
    return concatenate_meshes(creation.box((1, width, thickness)), *legs)


def _build_pebble(rng: Random) -> Trimesh:
    """Build a superellipsoid with a smooth random displacement."""
    sphere = creation.icosphere(3)
    points = np.sign(sphere.vertices) * np.abs(sphere.vertices) ** rng.uniform(0.3, 1.1)
    displacement = np.sin(points @ rng.normal(0, 2, (3, 4)) + rng.uniform(0, 6, 4)).mean(axis=1, keepdims=True)
    size = (0.5, *rng.uniform(0.2, 0.5, 2))
    return Trimesh(points * (1 + rng.uniform(0, 0.35) * displacement) * size, sphere.faces, process=False)


def _build_blister_pack(rng: Random) -> Trimesh:
    width = rng.uniform(0.5, 0.9)
    meshes = [creation.box((1.2, width, 0.015))]
    for _ in range(rng.integers(1, 4)):
        bump = (_build_pebble, _build_box, _build_ring)[rng.integers(3)](rng)
        size = rng.uniform((0.25, 0.3 * width, 0.06), (0.75, 0.75 * width, 0.22))
        bump.apply_translation(-bump.bounds.mean(axis=0)).apply_scale(size / bump.extents)
        meshes.append(bump.apply_translation((*rng.uniform(-0.45, 0.45, 2) * ((1.2, width) - size[:2]), size[2] / 2)))
    return concatenate_meshes(*meshes)


def _build_tool(rng: Random) -> Trimesh:
    """Build arms that meet at a joint, as in pliers, clamps and scissors."""
    thickness = rng.uniform(0.04, 0.18)
    arms = []
    for angle in rng.normal(0, 0.45, rng.integers(2, 4)):
        length, width, offset = rng.uniform((0.7, 0.07, 0.1), (1.3, 0.2, 0.35))
        arm = (creation.box() if rng.random() < 0.5 else _build_pebble(rng)).copy()
        arm.apply_scale((length, width, thickness) / arm.extents).apply_translation((offset * length, 0, 0))
        if rng.random() < 0.3:
            loop = creation.torus(0.13, 0.035, 20, 8).apply_translation(((offset + 0.5) * length + 0.1, 0, 0))
            arm = concatenate_meshes(arm, loop)
        arms.append(arm.apply_transform(rotation_matrix(angle, (0, 0, 1))))
    return concatenate_meshes(*arms)


def build_ribbed_part(rng: Random) -> Trimesh:
    """Build a threaded or grooved body, or a block with fins and pins. Such fine detail resembles artefacts."""
    rib_count, rib_height, thickness = int(rng.integers(3, 16)), *np.exp(rng.uniform((-4.2, -4.4), (-2.3, -3)))
    positions = np.linspace(0.05, rng.uniform(0.5, 0.95), rib_count)
    thickness = min(thickness, 0.7 * (positions[1] - positions[0]))
    if rng.random() < 0.45:
        radius, tip_half_width = rng.uniform(0.12, 0.45), rng.choice([0.1, 1]) * thickness / 2
        rib = np.array(
            [(0, -thickness / 2), (rib_height, -tip_half_width), (rib_height, tip_half_width), (0, thickness / 2)]
        )
        ribs = [
            (radius + radial_offset, position + axial_offset)
            for position in positions
            for radial_offset, axial_offset in rib
        ]
        return revolve_profile([(0, 0), (radius, 0), *ribs, (radius, 1), (0, 1)], 24)
    width, height = rng.uniform((0.15, 0.05), (0.9, 0.5))
    fin = np.array([thickness, width * rng.uniform(0.3, 1), height + 2 * rib_height])
    pin = np.array([thickness, width + rng.uniform(0.2, 0.8), thickness])
    details = (
        creation.box(fin if rng.random() < 0.75 else pin).apply_translation((position - 0.5, 0, 0))
        for position in positions
    )
    return concatenate_meshes(creation.box((1, width, height)), *details)


SHAPE_BUILDERS: dict[str, Callable[[Random], Trimesh]] = {
    "box": _build_box,
    "can": _build_can,
    "bottle": _build_bottle,
    "bowl": _build_bowl,
    "mug": _build_mug,
    "ring": _build_ring,
    "rod": _build_rod,
    "bolt": _build_bolt,
    "bracket": _build_bracket,
    "pebble": _build_pebble,
    "blister": _build_blister_pack,
    "tool": _build_tool,
}

UPRIGHT_SHAPES = ("box",) * 7 + ("can",) * 4 + ("mug", "mug", "bottle", "bowl", "pebble")
"""The shapes of table scenes, repeated in proportion to their probability."""
