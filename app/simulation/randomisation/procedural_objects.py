"""Procedural objects that mesh collections lack, with z up and about one unit long."""

import numpy as np
from trimesh import Trimesh, creation

from scanmend.app.simulation.random_fields import sample_log_uniform
from scanmend.app.simulation.shapes import concatenate_meshes, revolve_profile

Random = np.random.Generator
_SPHERE = creation.icosphere(4)
_UNIT_BOX = creation.box()


def build_bag(rng: Random) -> Trimesh:
    """Build a creased superellipsoid that resembles a pouch, a sponge or folded cloth."""
    sphere_vertices = np.array(_SPHERE.vertices)
    points = np.sign(sphere_vertices) * np.abs(sphere_vertices) ** (np.array([1, 1, 2]) * rng.uniform(0.25, 0.7))
    points *= rng.uniform((0.5, 0.22, 0.06), (0.5, 0.5, 0.22))
    for _ in range(7):
        wave_vector = rng.normal(0, rng.uniform(2, 11), 3)
        crease = np.abs(np.sin(points @ wave_vector + rng.uniform(0, 2 * np.pi)))
        points[:, 2] += crease * rng.uniform(0, 0.22) / (np.linalg.norm(wave_vector) + 2)
    return Trimesh(points, _SPHERE.faces, process=False)


def build_pin(rng: Random) -> Trimesh:
    """Build a slender lathed part with a few shoulders, such as a shaft or a dowel."""
    ends = np.sort(np.append(rng.random(rng.integers(0, 4)), (0, 1)))
    radii = sample_log_uniform(0.04, 0.17, rng) * rng.uniform(0.55, 1.3, len(ends) - 1)
    profile = [(radius, end) for index, radius in enumerate(radii) for end in ends[index : index + 2]]
    return revolve_profile([(0, 0), *profile, (0, 1)], 16)


def build_stepped_shaft(rng: Random) -> Trimesh:
    """Build a long lathed part with many shoulders and tapers, and usually a gear or a collar."""
    ends = np.sort(np.append(rng.random(rng.integers(2, 8)), (0, 1)))
    base_radius = sample_log_uniform(0.03, 0.1, rng)
    start_radii = base_radius * np.exp(rng.normal(0, 0.25, len(ends) - 1))
    for index in np.argsort(np.diff(ends))[: rng.integers(0, 3)]:
        start_radii[index] = base_radius * rng.uniform(1.4, 3)
    end_radii = start_radii * np.where(rng.random(len(start_radii)) < 0.3, rng.uniform(0.7, 1.3, len(start_radii)), 1)
    profile = np.column_stack([start_radii, ends[:-1], end_radii, ends[1:]]).reshape(-1, 2)
    return revolve_profile([(0, 0), *map(tuple, profile), (0, 1)], 16)


def build_looped_part(rng: Random) -> Trimesh:
    """Build a part that interlocks with its copies: a ring, a chain link, an eye bolt or a hook."""
    tube_radius = rng.uniform(0.04, 0.14)
    profile = [(0.35 + tube_radius * np.cos(angle), tube_radius * np.sin(angle)) for angle in np.arange(9) * np.pi / 4]
    loop = creation.revolve(profile, rng.choice([2 * np.pi, rng.uniform(3.5, 5.5)], p=(0.75, 0.25)), sections=24)
    loop.apply_scale((1, rng.choice([1, rng.uniform(0.5, 1)]), rng.choice([1, rng.uniform(0.5, 2.5)])))
    if rng.random() < 0.4:
        return loop
    shank_radius, shank_end = tube_radius * rng.uniform(0.9, 1.8), rng.uniform(0.6, 1.2)
    collar_radius = shank_radius * rng.choice([1, rng.uniform(1.3, 2.2)])
    shank = creation.cylinder(shank_radius, segment=[(0.35, 0, 0), (shank_end, 0, 0)], sections=12)
    collar = creation.cylinder(collar_radius, segment=[(0.36, 0, 0), (0.5, 0, 0)], sections=12)
    return concatenate_meshes(loop, shank, collar).apply_scale(1 / (0.4 + shank_end))


def build_pulley(rng: Random) -> Trimesh:
    """Build a short lathed part with shoulders and a bore, such as a pulley, a hub or a flange."""
    height = rng.uniform(0.15, 0.9)
    ends = height * np.sort(np.append(rng.random(rng.integers(1, 4)), (0, 1)))
    radii = rng.uniform(0.2, 0.5, len(ends) - 1)
    bore_radius = radii.min() * rng.choice([0, rng.uniform(0.2, 0.8)])
    profile = [(radius, end) for index, radius in enumerate(radii) for end in ends[index : index + 2]]
    return revolve_profile([(bore_radius, 0), *profile, (bore_radius, height), (bore_radius, 0)], 28)


def build_plate(rng: Random) -> Trimesh:
    """Build a flat part with pockets and through holes."""
    x_count, y_count = rng.integers(1, 7), rng.integers(1, 5)
    xs = np.cumsum(np.append(0, rng.uniform(0.4, 1.6, x_count)))
    ys = np.cumsum(np.append(0, rng.uniform(0.4, 1.6, y_count)))
    xs /= xs[-1]
    ys *= sample_log_uniform(0.2, 1, rng) / ys[-1]
    thickness = sample_log_uniform(0.025, 0.22, rng)
    heights = thickness * rng.choice([1, rng.uniform(0.3, 1.8), 0], (x_count, y_count), p=(0.65, 0.2, 0.15))
    heights[:, rng.choice([0, -1])] = thickness  # one solid row keeps the mesh connected
    solid_indices = zip(*np.nonzero(heights), strict=True)
    return concatenate_meshes(
        *(creation.box(bounds=[(xs[i], ys[j], 0), (xs[i + 1], ys[j + 1], heights[i, j])]) for i, j in solid_indices)
    )


def build_housing(rng: Random) -> Trimesh:
    """Build a flat moulded or machined part with an oblique outline, and pockets that a rim and ribs enclose."""
    shape = rng.integers(1, 5), rng.integers(1, 4)
    xs, ys = (np.cumsum(np.append(0, rng.uniform(0.4, 1.6, count))) for count in shape)
    nodes = np.stack(np.meshgrid(xs / xs[-1], ys / ys[-1] * rng.uniform(0.4, 1), indexing="ij"), axis=-1)
    nodes += rng.uniform(-1, 1, nodes.shape) * rng.choice([0, 0.2]) / shape
    thickness = sample_log_uniform(0.05, 0.3, rng)
    pocket_height = thickness * rng.uniform(0.1, 0.7)
    heights = rng.choice([thickness, pocket_height, 0], shape, p=rng.dirichlet((1.5, 2.5, 0.8)))
    heights[:, 0] = np.maximum(heights[:, 0], pocket_height)  # one solid row keeps the mesh connected
    padded_heights = np.pad(heights, 1)
    wall_width, rib_probability = sample_log_uniform(0.02, 0.12, rng), rng.uniform(0, 0.6)
    prisms = []
    for i, j in np.argwhere(heights):
        corners = nodes[[i, i + 1, i + 1, i], [j, j, j + 1, j + 1]]
        prisms.append(_build_prism(corners, heights[i, j]))
        neighbour_heights = padded_heights[[i + 1, i + 2, i + 1, i], [j, j + 1, j + 2, j + 1]]
        for edge, neighbour_height in enumerate(neighbour_heights):
            if heights[i, j] < thickness and (neighbour_height == 0 or rng.random() < rib_probability):
                wall = np.roll(corners, -edge, axis=0)
                inward = wall[[2, 3]] - wall[[1, 0]]
                fractions = np.minimum(wall_width / np.linalg.norm(inward, axis=1, keepdims=True), 1)
                prisms.append(_build_prism(np.vstack([wall[:2], wall[[1, 0]] + fractions * inward]), thickness))
    return concatenate_meshes(*prisms)


def _build_prism(corners: np.ndarray, height: float) -> Trimesh:
    """Extrude a quadrilateral with 4 x 2 anticlockwise `corners` from z = 0 to `height`."""
    x_bits, y_bits, z_bits = (_UNIT_BOX.vertices > 0).T
    corner_indices = np.array([[0, 3], [1, 2]])[x_bits.astype(int), y_bits.astype(int)]
    return Trimesh(np.column_stack([corners[corner_indices], height * z_bits]), _UNIT_BOX.faces, process=False)
