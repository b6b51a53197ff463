"""Steep-walled containers: plastic totes with ribs and grips, storage bins with a low front, and cartons."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from scanmend.app.simulation.containers import Bin, build_box
from scanmend.app.simulation.part_library import SceneMesh
from scanmend.app.simulation.random_fields import sample_log_uniform

Random = np.random.Generator


def sample_tote_shape(half_extents: np.ndarray, rng: Random) -> Bin:
    """Sample a steep-walled bin whose flat floor has the x and y `half_extents`."""
    size = float(half_extents.min())
    height = size * rng.uniform(0.35, 1.7)
    return Bin(
        half_extents,
        height,
        fillet_radius=size * rng.uniform(0.005, 0.06),
        corner_radius=size * rng.choice([0.01, rng.uniform(0.02, 0.25)]),
        flare=height * rng.uniform(0, 0.22),
        rim_width=size * sample_log_uniform(0.012, 0.2, rng),
    )


def build_tote(bin_shape: Bin, rng: Random, *, has_flaps: bool = False, has_low_front: bool = False) -> list[SceneMesh]:
    """Build a container's meshes. `has_flaps` adds a carton's flaps; `has_low_front` lowers and tilts the -y wall."""
    shell = bin_shape.build_mesh(rng)
    if has_low_front:
        return [_lower_front_wall(shell, rng)]
    has_ribs, has_grips, has_ridges = rng.random(3) < (0.4, 0.3, 0.12)
    size = float(bin_shape.half_extents.min())
    rib_count = int(rng.integers(2, 9))
    width = size * rng.uniform(0.01, 0.08)
    depth = size * rng.uniform(0.01, 0.05)
    meshes = [shell]
    for quadrant in range(4):
        half_length = bin_shape.half_extents[quadrant % 2]
        bottom_offset = bin_shape.half_extents[1 - quadrant % 2] + bin_shape.fillet_radius
        top_offset = bottom_offset + bin_shape.flare
        fittings = []
        for x in np.linspace(-half_length, half_length, rib_count + 2)[1:-1] if has_ribs else ():
            rib = build_box(
                "bin", (x - width, bottom_offset - depth, 0), (x + width, bottom_offset, 0.97 * bin_shape.height)
            )
            shear = np.outer(rib.vertices[:, 2] / bin_shape.height, (0, bin_shape.flare, 0))
            fittings.append(replace(rib, vertices=rib.vertices + shear))
        for x in (-0.75 * half_length, 0, 0.75 * half_length) if has_grips else ():
            min_corner = (x - 0.15 * half_length, top_offset, 0.8 * bin_shape.height)
            fittings.append(
                build_box(
                    "bin",
                    min_corner,
                    (x + 0.15 * half_length, top_offset + bin_shape.rim_width + depth, bin_shape.height + depth),
                )
            )
        if has_flaps and rng.random() < 0.8:
            flap = build_box("bin", (-half_length, 0, 0), (half_length, size * rng.uniform(0.5, 1), 0.01 * size))
            rotated_vertices = Rotation.from_euler("x", rng.uniform(-0.9, 1.3)).apply(flap.vertices)
            fittings.append(replace(flap, vertices=rotated_vertices + np.array([0, top_offset, bin_shape.height])))
        meshes += [fitting.apply_planar_transform((0, 0, 0), quadrant * np.pi / 2) for fitting in fittings]
    for x in np.linspace(-1, 1, rib_count + 2)[1:-1] * bin_shape.half_extents[0] if has_ridges else ():
        meshes.append(
            build_box(
                "bin", (x - width, -bin_shape.half_extents[1], 0), (x + width, bin_shape.half_extents[1], 0.25 * depth)
            )
        )
    return meshes


def _lower_front_wall(shell: SceneMesh, rng: Random) -> SceneMesh:
    vertices = shell.vertices.copy()
    is_front = vertices[:, 1] < 0
    vertices[is_front, 1] -= vertices[is_front, 2] * rng.uniform(0, 0.5)
    vertices[is_front, 2] *= rng.uniform(0.4, 0.8)
    return replace(shell, vertices=vertices)
