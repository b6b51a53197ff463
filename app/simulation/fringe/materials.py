"""Materials, as weights on the light paths of a rendering."""

from dataclasses import dataclass

import numpy as np

from scanmend.app.simulation.fringe.solids import sample_solid_noise
from scanmend.app.simulation.fringe.transport import IMAGE_SIZE, Reflection, Rendering
from scanmend.app.simulation.random_fields import sample_log_uniform

_METAL_FRACTION = 0.22
_OPAQUE_FRACTION = 0.15
_PAINTED_FRACTION = 0.3
_PAINT_ALBEDO_RANGE = (0.03, 0.5)
"""Factors on the albedo under dark print."""


@dataclass(frozen=True)
class Material:
    albedo: float
    """Diffuse reflectance."""
    translucency: float
    """The fraction of the diffuse light that travels below the surface."""
    reflectance: float
    """Specular reflectance at normal incidence."""


def sample_object_material(rng: np.random.Generator) -> Material:
    """Sample a metal, an opaque dielectric or a translucent plastic."""
    choice = rng.random()
    if choice < _METAL_FRACTION:
        return Material(sample_log_uniform(0.08, 0.5, rng), 0, rng.uniform(0.3, 0.8))
    if choice < _METAL_FRACTION + _OPAQUE_FRACTION:
        return Material(sample_log_uniform(0.15, 0.9, rng), rng.uniform(0, 0.2), sample_log_uniform(0.03, 0.15, rng))
    return Material(rng.uniform(0.5, 0.95), rng.uniform(0.3, 0.9), sample_log_uniform(0.03, 0.2, rng))


def sample_support_material(is_bin: bool, rng: np.random.Generator) -> Material:
    """Sample an opaque bin, or a table that is usually black."""
    albedo = sample_log_uniform(0.05, 0.8, rng) if is_bin else sample_log_uniform(0.01, 0.2, rng)
    return Material(albedo, 0, sample_log_uniform(0.02, 0.4, rng))


def compute_signal(rendering: Rendering, material: Material, support: Material, rng: np.random.Generator) -> np.ndarray:
    """Return the H x W x 4 complex amplitudes that reach the lens."""
    hits = rendering.hits

    def select_property(object_value: float, support_value: float) -> np.ndarray:
        return np.where(hits.is_support, np.float32(support_value), np.float32(object_value))[:, None]

    def apply_reflectance(reflection: Reflection, reflectance: float | np.ndarray) -> np.ndarray:
        return reflection.constant + reflectance * reflection.scaled

    albedo = select_property(material.albedo, support.albedo)
    translucency = select_property(material.translucency, 0)
    reflectance = select_property(material.reflectance, support.reflectance)
    if rng.random() < _PAINTED_FRACTION:
        is_painted = sample_solid_noise(hits.points, sample_log_uniform(60, 350, rng), rng) > rng.uniform(0, 1.5)
        is_painted &= sample_solid_noise(hits.points, sample_log_uniform(8, 40, rng), rng) < rng.uniform(0.3, 2.5)
        albedo[is_painted] *= sample_log_uniform(*_PAINT_ALBEDO_RANGE, rng)
    indirect = material.albedo * rendering.diffuse + apply_reflectance(rendering.caustic, material.reflectance)
    indirect += apply_reflectance(rendering.support_caustic, support.reflectance) * rng.uniform(0.3, 1)
    surface_gain = albedo * (1 - translucency) + reflectance * rendering.highlight[:, None]
    signal = surface_gain * rendering.direct + albedo * (translucency * rendering.subsurface + indirect)
    mirrored_albedo = np.where(rendering.mirrors_support, np.float32(support.albedo), np.float32(material.albedo))
    signal += mirrored_albedo[:, None] * apply_reflectance(rendering.mirror_image, reflectance)
    image = np.zeros((IMAGE_SIZE**2, signal.shape[1]), np.complex64)
    image[hits.ray_indices] = signal
    return image.reshape(IMAGE_SIZE, IMAGE_SIZE, -1)
