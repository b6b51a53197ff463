"""Light transport from the projector to the camera, as one complex amplitude per pixel and fringe frequency.

Each kind of path is rendered separately, so that one rendering serves several materials.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from scanmend.app.simulation.fringe.layout import FringeScene, Hits, normalise_vectors
from scanmend.app.simulation.random_fields import sample_log_uniform
from scanmend.inference.geometry.kernels import compiled

IMAGE_SIZE = 208
PERIOD_RATIOS = (1, 4, 16, 128)
"""Fringe periods as multiples of the shortest."""
_FREQUENCY_COUNT = len(PERIOD_RATIOS)
_TEXEL_SIZE = 3
"""Projector pixels along the edge of a texel of the light map."""
_GATHER_RADIUS = 12
"""Texels around a point that contribute subsurface and diffuse light."""
_LIGHT_MAP_MARGIN = 100
"""Projector pixels around the visible surface that can reflect light into view."""
_MAX_LIGHT_MAP_RADIUS = 330
_RAY_OFFSET = np.float32(0.25)
"""Distance along the normal at which a secondary ray starts, so that it misses its own surface."""
_MIN_OBJECT_COVERAGE = 0.12


class Reflection(NamedTuple):
    """The amplitudes of one specular bounce: `constant + reflectance * scaled`, by Schlick's approximation."""

    constant: np.ndarray
    scaled: np.ndarray


@dataclass(frozen=True, eq=False)
class Rendering:
    """The true geometry at the N pixels that see a surface, and N x 4 complex amplitudes for each kind of path."""

    scene: FringeScene
    frequencies: np.ndarray
    """Radians per projector column."""
    rays: np.ndarray
    """H x W x 3, with z = 1."""
    hits: Hits
    direct: np.ndarray
    highlight: np.ndarray
    """N gains of the glossy lobe over `direct`."""
    subsurface: np.ndarray
    diffuse: np.ndarray
    """Light that another matte surface scatters onto the point."""
    caustic: Reflection
    """Light that another part of an object mirrors onto the point."""
    support_caustic: Reflection
    mirror_image: Reflection
    """Light from the surface that the camera sees mirrored in the point."""
    mirrors_support: np.ndarray
    """N: whether that surface is the support."""


def render_scene(scene: FringeScene, rng: np.random.Generator) -> Rendering | None:
    """Render `scene` with a random fringe period and roughness. Return None if too little of an object is in view."""
    pixel_coordinates = np.indices((IMAGE_SIZE, IMAGE_SIZE))[::-1] - (IMAGE_SIZE - 1) / 2
    rays = np.dstack([*pixel_coordinates / scene.focal_length, np.ones((IMAGE_SIZE, IMAGE_SIZE))]).astype(np.float32)
    hits = scene.find_hits(np.zeros(3, np.float32), rays.reshape(-1, 3))
    if np.count_nonzero(~hits.is_support) < _MIN_OBJECT_COVERAGE * IMAGE_SIZE**2:
        return None
    frequencies = (2 * np.pi / (sample_log_uniform(16, 56, rng) * scene.resolution) / np.array(PERIOD_RATIOS)).astype(
        np.float32
    )
    roughness = sample_log_uniform(0.015, 0.3, rng)
    view_directions = normalise_vectors(hits.points)
    direct, highlight = _compute_direct_light(scene, hits, view_directions, frequencies, roughness)

    coordinates = scene.project_to_projector(hits.points)
    light_map = _create_light_map(scene, coordinates[~hits.is_support])
    subsurface, diffuse = _gather_indirect_light(
        hits.points,
        hits.normals,
        ((coordinates - light_map.origin) / _TEXEL_SIZE).astype(np.int32),
        light_map.geometry,
        np.ascontiguousarray(_compute_phasors(light_map.columns, frequencies).view(np.float32).T),
        np.float32(max(sample_log_uniform(4, 18, rng) * scene.resolution, _TEXEL_SIZE)),
    ).view(np.complex64)

    mirror_hits, directions, fresnel, attenuation = _trace_reflection(
        scene, hits, view_directions, frequencies, roughness
    )
    mirrored_light, mirrored_highlight = _compute_direct_light(scene, mirror_hits, directions, frequencies, roughness)
    mirrored_light *= attenuation * (1 + 0.2 * mirrored_highlight[:, None])
    mirror_image = np.zeros((2, *direct.shape), np.complex64)
    mirror_image[:, mirror_hits.ray_indices] = mirrored_light * fresnel, mirrored_light * (1 - fresnel)
    mirrors_support = np.zeros(len(direct), bool)
    mirrors_support[mirror_hits.ray_indices] = mirror_hits.is_support
    caustic, support_caustic = _splat_caustics(scene, hits, light_map.hits, frequencies, roughness)
    return Rendering(
        scene=scene,
        frequencies=frequencies,
        rays=rays,
        hits=hits,
        direct=direct,
        highlight=highlight,
        subsurface=subsurface,
        diffuse=diffuse,
        caustic=caustic,
        support_caustic=support_caustic,
        mirror_image=Reflection(*mirror_image),
        mirrors_support=mirrors_support,
    )


class _LightMap(NamedTuple):
    """The surface that the projector lights, on a grid of texels whose first is at projector pixel `origin`."""

    origin: np.ndarray
    columns: np.ndarray
    geometry: np.ndarray
    """6 x rows x columns: points and normals. Zero on the support, whose albedo the materials choose later."""
    hits: Hits


def _create_light_map(scene: FringeScene, coordinates: np.ndarray) -> _LightMap:
    centre = np.median(coordinates[::16], axis=0)
    origin = np.maximum(coordinates.min(0) - _LIGHT_MAP_MARGIN, centre - _MAX_LIGHT_MAP_RADIUS)
    end = np.minimum(coordinates.max(0) + _LIGHT_MAP_MARGIN, centre + _MAX_LIGHT_MAP_RADIUS)
    columns, rows = (
        np.arange(first, last, _TEXEL_SIZE, dtype=np.float32) for first, last in zip(origin, end, strict=True)
    )
    directions = np.dstack(
        [*np.meshgrid(columns, rows), np.full((len(rows), len(columns)), scene.focal_length, np.float32)]
    )
    hits = scene.find_hits(scene.projector, normalise_vectors(directions.reshape(-1, 3)))
    geometry = np.zeros((6, len(rows) * len(columns)), np.float32)
    geometry[:, hits.ray_indices] = np.vstack([hits.points.T, hits.normals.T]) * ~hits.is_support
    return _LightMap(origin, columns, geometry.reshape(6, len(rows), len(columns)), hits)


def _compute_phasors(columns: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    phases = columns[:, None] * frequencies
    return np.stack([np.cos(phases), np.sin(phases)], -1).view(np.complex64)[..., 0]


def _compute_direct_light(
    scene: FringeScene, hits: Hits, view_directions: np.ndarray, frequencies: np.ndarray, roughness: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the N x 4 irradiance at `hits`, and the N gains of the glossy lobe for rays along `view_directions`."""
    light_directions = normalise_vectors(scene.projector - hits.points)
    irradiance = np.einsum("ij,ij->i", light_directions, hits.normals).clip(0)
    irradiance *= scene.surfaces.compute_visibility(hits.points + 2 * _RAY_OFFSET * hits.normals, scene.projector)
    half_cosine = np.einsum("ij,ij->i", normalise_vectors(light_directions - view_directions), hits.normals)
    squared_width = np.float32((roughness + 0.1) ** 2)
    highlight = 0.5 * squared_width / (half_cosine**2 * (squared_width - 1) + 1.0001) ** 2  # GGX distribution
    return irradiance[:, None] * _compute_phasors(scene.project_to_projector(hits.points)[:, 0], frequencies), highlight


def _trace_reflection(
    scene: FringeScene, hits: Hits, directions: np.ndarray, frequencies: np.ndarray, roughness: float
) -> tuple[Hits, np.ndarray, np.ndarray, np.ndarray]:
    """Mirror unit `directions` at `hits`.

    Returns:
        The M new hits, their ray directions, the M x 1 Fresnel terms, and the M x 4 fringe contrast that `roughness`
        leaves after the path length.
    """
    cosines = -np.einsum("ij,ij->i", directions, hits.normals)[:, None]
    reflected = directions + 2 * cosines * hits.normals
    targets = scene.find_hits(hits.points + _RAY_OFFSET * hits.normals, reflected)
    paths = targets.points - hits.points.take(targets.ray_indices, 0)
    blur_radii = np.sqrt(np.einsum("ij,ij->i", paths, paths))[:, None] * np.float32(roughness)
    fresnel = (1 - cosines[targets.ray_indices].clip(0, 1)) ** 5
    return targets, reflected.take(targets.ray_indices, 0), fresnel, 1 / (1 + (blur_radii * frequencies) ** 2)


def _splat_caustics(
    scene: FringeScene, camera_hits: Hits, light_hits: Hits, frequencies: np.ndarray, roughness: float
) -> list[Reflection]:
    """Follow the projector's rays through one mirror bounce. Return the light from objects and from the support."""
    directions = normalise_vectors(light_hits.points - scene.projector)
    targets, _, fresnel, attenuation = _trace_reflection(scene, light_hits, directions, frequencies, roughness)
    columns = scene.project_to_projector(light_hits.points.take(targets.ray_indices, 0))[:, 0]
    amplitudes = attenuation * _compute_phasors(columns, frequencies)
    # Irradiance is flux per surface area, and a pixel covers more area where the surface is inclined.
    amplitudes *= _TEXEL_SIZE**2 * np.abs(targets.normals[:, 2:])
    photons = np.hstack([amplitudes * fresnel, amplitudes * (1 - fresnel)]).view(np.float32)
    pixels = targets.points[:, :2] * (scene.focal_length / targets.points[:, 2:].clip(1)) + (IMAGE_SIZE - 1) / 2
    depth = np.zeros(IMAGE_SIZE**2, np.float32)
    depth[camera_hits.ray_indices] = camera_hits.points[:, 2]
    is_from_support = light_hits.is_support[targets.ray_indices]
    reflections = []
    for selected in (~is_from_support, is_from_support):
        image = _splat_photons(
            pixels[selected], targets.points[selected, 2], photons[selected], depth.reshape(IMAGE_SIZE, -1)
        )
        image = cv2.GaussianBlur(image, (3, 3), 0).reshape(IMAGE_SIZE**2, -1).take(camera_hits.ray_indices, 0)
        reflections.append(Reflection(*np.hsplit(image.view(np.complex64), 2)))
    return reflections


@compiled
def _splat_photons(pixels: np.ndarray, depths: np.ndarray, photons: np.ndarray, depth_image: np.ndarray) -> np.ndarray:
    """Spread N x C `photons` around their N x 2 `pixels`, where `depth_image` is near their `depths`."""
    radius = 2 * _TEXEL_SIZE
    size = len(depth_image)
    image = np.zeros((size, size, photons.shape[1]), np.float32)
    for index in range(len(photons)):
        column, row = pixels[index]
        if not (-radius < column < size + radius and -radius < row < size + radius):
            continue
        for y in range(max(int(row) - radius + 1, 0), min(int(row) + radius + 1, size)):
            for x in range(max(int(column) - radius + 1, 0), min(int(column) + radius + 1, size)):
                squared_distance = (x - column) ** 2 + (y - row) ** 2 + ((depth_image[y, x] - depths[index]) / 3) ** 2
                if squared_distance < radius**2:
                    weight = np.float32((1 - squared_distance / radius**2) ** 2 * 3 / (np.pi * radius**2))
                    for channel in range(photons.shape[1]):
                        image[y, x, channel] += weight * photons[index, channel]
    return image


@compiled
def _gather_indirect_light(
    points: np.ndarray,
    normals: np.ndarray,
    texels: np.ndarray,
    geometry: np.ndarray,
    phasors: np.ndarray,
    scatter_length: np.float32,
) -> np.ndarray:
    """Sum the subsurface and the diffuse light around each of N `points`, into 2 x N x 8 real and imaginary parts.

    `texels` is N x 2 positions in the light map `geometry`, and `phasors` is 8 x its columns.
    """
    window_size = 2 * _GATHER_RADIUS
    zero, one = np.float32(0), np.float32(1)
    inverse_squared_radius = np.float32(1 / (_GATHER_RADIUS * _TEXEL_SIZE) ** 2)
    softening = np.float32(_TEXEL_SIZE**2)
    result = np.zeros((2, len(points), 2 * _FREQUENCY_COUNT), np.float32)
    subsurface, diffuse = np.empty(window_size, np.float32), np.empty(window_size, np.float32)
    for index in range(len(points)):
        left, top = texels[index, 0] - _GATHER_RADIUS + 1, texels[index, 1] - _GATHER_RADIUS + 1
        if not (0 <= left <= geometry.shape[2] - window_size and 0 <= top <= geometry.shape[1] - window_size):
            continue
        point_x, point_y, point_z = points[index]
        normal_x, normal_y, normal_z = normals[index]
        subsurface[:] = 0
        diffuse[:] = 0
        for row in range(top, top + window_size):
            v = np.uint64(row)  # Unsigned indices need no wraparound test, so the inner loop is vectorised.
            for offset in range(window_size):
                u = np.uint64(left + offset)
                x, y, z = geometry[0, v, u] - point_x, geometry[1, v, u] - point_y, geometry[2, v, u] - point_z
                squared_distance = x * x + y * y + z * z
                window = max(one - squared_distance * inverse_squared_radius, zero)
                profile = scatter_length / (scatter_length * scatter_length + squared_distance)
                incoming = max(x * normal_x + y * normal_y + z * normal_z, zero)
                outgoing = max(-x * geometry[3, v, u] - y * geometry[4, v, u] - z * geometry[5, v, u], zero)
                falloff = squared_distance + softening
                subsurface[offset] += window * profile * profile
                diffuse[offset] += window * incoming * outgoing / (falloff * falloff)
        for channel in range(2 * _FREQUENCY_COUNT):
            subsurface_sum, diffuse_sum = zero, zero
            for offset in range(window_size):
                phasor = phasors[channel, np.uint64(left + offset)]
                subsurface_sum += subsurface[offset] * phasor
                diffuse_sum += diffuse[offset] * phasor
            result[0, index, channel], result[1, index, channel] = subsurface_sum, diffuse_sum
    return result * np.float32(_TEXEL_SIZE**2 / np.pi)
