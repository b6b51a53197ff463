"""Render colour images of metal, plastic and printed parts, with highlights, shadows and one reflection."""

from dataclasses import dataclass

import cv2
import numpy as np

from scanmend.app.simulation.optics import RenderedView, compute_dot_product
from scanmend.app.simulation.random_fields import sample_log_uniform, sample_noise_field
from scanmend.app.simulation.scenes import SimulatedScene

Random = np.random.Generator
_CREASE_COSINE = 0.8
"""Neighbouring normals with a larger cosine belong to one smooth surface."""


@dataclass(frozen=True)
class Material:
    """The reflectance of a mesh."""

    colour: np.ndarray
    """Linear RGB from 0 to 1."""
    metalness: float
    """The fraction of the light that is reflected specularly."""
    shininess: float
    """The Phong exponent of highlights."""
    is_printed: bool

    @classmethod
    def sample_variant(cls, metal_probability: float, print_probability: float, rng: Random) -> Material:
        """Sample a metal with `metal_probability`, and otherwise a plastic that may be printed."""
        if rng.random() < metal_probability:
            colour = rng.uniform(0.3, 0.9) * np.exp(rng.normal(0, 0.1, 3))
            return cls(colour, rng.uniform(0.6, 0.99), sample_log_uniform(4, 80, rng), False)
        colour = np.exp(rng.normal(0, rng.choice([0.08, 0.7, 1.6]), 3))
        colour *= sample_log_uniform(0.05, 0.9, rng) / colour.max()
        return cls(colour, rng.uniform(0, 0.08), sample_log_uniform(4, 200, rng), rng.random() < print_probability)


def sample_materials(scene: SimulatedScene, metal_probability: float, rng: Random) -> list[Material]:
    """Return a material for each mesh of `scene`, and one for rays that miss. Equal names have equal materials."""
    by_name = {part.name: Material.sample_variant(metal_probability, 0.3, rng) for part in scene.parts}
    background = [Material.sample_variant(0.08, 0.3, rng) for _ in range(len(scene.background) + 1)]
    return [by_name[part.name] for part in scene.parts] + background


def render_colour_image(view: RenderedView, materials: list[Material], rng: Random) -> tuple[np.ndarray, np.ndarray]:
    """Return the H x W x 3 uint8 RGB image of `view`, and the H x W strength of the projector's highlight, 0 to 1."""
    shape, indices = view.depth.shape, view.mesh_indices
    colours = np.array([material.colour for material in materials], np.float32)
    metalness = np.array([material.metalness for material in materials], np.float32)[indices]
    shininess = np.array([material.shininess for material in materials], np.float32)[indices]
    points = view.rays * np.maximum(view.depth, 0.01 * view.distance)[..., None]
    directions = _normalise_vectors(view.rays)
    normals = _smooth_normals(view.normals * -np.sign(compute_dot_product(view.normals, directions))[..., None])
    reflections = directions - 2 * compute_dot_product(directions, normals)[..., None] * normals

    # Pixels that are deeper than their surroundings receive less ambient light.
    surroundings = cv2.GaussianBlur(view.depth, (0, 0), rng.uniform(3, 9))
    ambient = sample_log_uniform(0.04, 0.8, rng)
    diffuse = ambient * np.exp(-((view.depth - surroundings) / view.footprint).clip(0, 15) * rng.uniform(0.02, 0.12))
    specular = np.zeros(shape, np.float32)
    highlights = []
    other_lights = [np.append(rng.normal(0, 0.5, 2), 0) * view.distance for _ in range(rng.integers(0, 3))]
    for position in (view.projector, *other_lights):
        to_light = _normalise_vectors((position - points).astype(np.float32))
        is_lit = view.surfaces.compute_visibility(points[::2, ::2], position).astype(np.float32)
        illumination = cv2.resize(cv2.GaussianBlur(is_lit, (0, 0), rng.uniform(0.3, 2)), shape[::-1]) * rng.uniform(
            0.2, 1
        )
        highlights.append(compute_dot_product(reflections, to_light).clip(1e-3) ** shininess)
        diffuse += illumination * compute_dot_product(normals, to_light).clip(0)
        specular += illumination * highlights[-1] * np.sqrt(shininess)

    is_metal = metalness > 0.5
    environment = np.zeros((*shape, 3), np.float32)
    if is_metal.any():
        origins = (points + 0.7 * view.footprint * normals)[is_metal]
        hit_indices = view.surfaces.cast_rays(origins, reflections[is_metal])[1]
        sky = ambient * np.exp(
            np.sin(reflections[is_metal] @ rng.normal(0, 3, (3, 4)) + rng.uniform(0, 6, 4)).sum(1) / 2
        )
        reflected = colours[hit_indices] * np.median(diffuse) * sample_log_uniform(0.05, 1, rng)
        environment[is_metal] = np.where(hit_indices[:, None] < 0, 0.5 * sky[:, None], reflected)
    albedo = colours[indices] * _sample_textures(indices, materials, rng)
    tint = np.where(is_metal[..., None], albedo, 1)
    radiance = albedo * ((1 - metalness) * diffuse)[..., None]
    radiance += tint * metalness[..., None] * (specular[..., None] + environment)
    return _develop_image(radiance.astype(np.float32), rng), highlights[0]


def _normalise_vectors(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(compute_dot_product(vectors, vectors) + 1e-20)[..., None]


def _smooth_normals(normals: np.ndarray) -> np.ndarray:
    """Blur the facets of H x W x 3 `normals`, except at creases."""
    blurred = _normalise_vectors(cv2.GaussianBlur(normals, (0, 0), 1))
    return np.where((compute_dot_product(blurred, normals) > _CREASE_COSINE)[..., None], blurred, normals)


def _sample_textures(mesh_indices: np.ndarray, materials: list[Material], rng: Random) -> np.ndarray:
    """Return H x W x 3 factors of the albedo: mottling everywhere, and patches and lines on printed materials."""
    shape = mesh_indices.shape
    mottling = sample_noise_field(shape, rng.uniform(15, 90), rng) * rng.uniform(0.03, 0.3)
    mottling += sample_noise_field(shape, rng.uniform(1.5, 5), rng) * rng.uniform(0, 0.12)
    patterns = np.ones((2, *shape, 3), np.float32)
    for pattern in patterns:
        for _ in range(int(sample_log_uniform(10, 150, rng))):
            factor = np.exp(rng.normal(-0.2, 0.7) + rng.normal(0, 0.4, 3)).tolist()
            start = rng.uniform(0, 1, 2) * shape[::-1]
            stop = start + rng.normal(0, sample_log_uniform(5, 150, rng), 2)
            thickness = int(sample_log_uniform(1, 30, rng))
            cv2.line(pattern, start.astype(int).tolist(), stop.astype(int).tolist(), factor, thickness)
    is_printed = np.array([material.is_printed for material in materials])[mesh_indices]
    # Each mesh samples the patterns at its own offset, so that no line continues across a silhouette.
    rows, columns = np.arange(shape[0])[:, None], np.arange(shape[1])
    printed = patterns[mesh_indices % 2, (rows + 61 * mesh_indices) % shape[0], columns]
    return np.exp(mottling)[..., None] * np.where(is_printed[..., None], printed, 1)


def _develop_image(radiance: np.ndarray, rng: Random) -> np.ndarray:
    """Apply exposure, lens blur, gamma and sensor noise to H x W x 3 linear `radiance`."""
    exposure = rng.uniform(0.35, 1.2) / max(float(np.percentile(radiance[::4, ::4].max(axis=2), 93)), 1e-4)
    blurred = cv2.GaussianBlur((radiance * exposure).clip(0, 3), (0, 0), rng.uniform(0.5, 1.1))
    noise = rng.standard_normal(radiance.shape, np.float32) * sample_log_uniform(0.7, 8, rng)
    return (255 * blurred ** rng.uniform(0.45, 0.9) + noise).clip(0, 255).astype(np.uint8)
