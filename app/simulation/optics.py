"""Render the direct light from the projector, before any measurement error."""

from dataclasses import dataclass

import cv2
import numpy as np

from scanmend.app.simulation.random_fields import sample_log_uniform, sample_noise_field
from scanmend.app.simulation.ray_casting import RayCaster
from scanmend.app.simulation.scenes import SimulatedScene
from scanmend.app.simulation.sensors import Sensor

Random = np.random.Generator


def compute_dot_product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", first, second)


@dataclass(frozen=True, eq=False)
class RenderedView:
    """H x W images of the true scene."""

    sensor: Sensor
    surfaces: RayCaster
    distance: float
    projector: np.ndarray
    """Its position in the camera frame. It has the camera's orientation."""
    rays: np.ndarray
    depth: np.ndarray
    mesh_indices: np.ndarray
    normals: np.ndarray
    gloss: np.ndarray
    signal: np.ndarray
    """Fringe contrast, where 1 is the minimum that the sensor can decode."""
    intensity: np.ndarray

    @property
    def footprint(self) -> float:
        """The width of a pixel at the working distance, in metres."""
        return self.distance / self.sensor.focal_length


def _compute_lit_mask(surfaces: RayCaster, points: np.ndarray, projector: np.ndarray, footprint: float) -> np.ndarray:
    """Return which H x W x 3 `points` the projector lights. Away from edges, four pixels share a shadow ray."""
    height, width = points.shape[:2]
    is_lit = (
        surfaces.compute_visibility(points[::2, ::2], projector)
        .repeat(2, axis=0)
        .repeat(2, axis=1)[:height, :width]
        .copy()
    )
    kernel = np.ones((3, 3), np.uint8)
    is_near_edge = cv2.morphologyEx(is_lit.view(np.uint8), cv2.MORPH_GRADIENT, kernel) > 0
    is_near_edge |= cv2.morphologyEx(np.ascontiguousarray(points[..., 2]), cv2.MORPH_GRADIENT, kernel) > 5 * footprint
    if is_near_edge.any():
        is_lit[is_near_edge] = surfaces.compute_visibility(points[is_near_edge], projector)
    return is_lit


def render_view(scene: SimulatedScene, sensor: Sensor, material_rng: Random, rng: Random) -> RenderedView:
    """Ray-cast `scene`. Views with equal states of `material_rng` have the same materials."""
    shape = sensor.shape
    surfaces = RayCaster(scene)
    rays = sensor.camera.unproject_depth(np.ones(shape, np.float32))
    jittered_rays = rays
    if sensor.lateral_jitter_px:
        jittered_rays = rays.copy()
        for axis in (0, 1):
            jittered_rays[..., axis] += sample_noise_field(shape, 1.3 * sensor.noise_correlation_px, rng) * (
                sensor.lateral_jitter_px / sensor.focal_length * 0.7
            )
    depth, mesh_indices, normals = surfaces.cast_rays(np.zeros(3), jittered_rays)
    projector = np.zeros(3, np.float32)
    projector[int(material_rng.random() < 0.1)] = material_rng.choice([-1, 1]) * sensor.baseline * scene.distance
    points = jittered_rays * depth[..., None]
    is_lit = _compute_lit_mask(surfaces, points, projector, scene.distance / sensor.focal_length) & (depth > 0)

    # The last entry of each table is for rays that hit nothing.
    material_count = len(scene.parts) + len(scene.background) + 1
    albedo = material_rng.uniform(0.3, 1, material_count) * np.where(material_rng.random(material_count) < 0.08, 0.3, 1)
    gloss = material_rng.random(material_count) ** material_rng.uniform(0.6, 2.5)
    if material_rng.random() < 0.4:
        albedo[: len(scene.parts)], gloss[: len(scene.parts)] = material_rng.uniform(0.4, 1), material_rng.random()
    falloff = 0.35 + gloss * (0.5 if sensor.lateral_jitter_px else 1)
    if scene.background[0].name == "bin" and material_rng.random() < 0.55:  # clear or glossy plastic
        gloss[len(scene.parts)], falloff[len(scene.parts)] = material_rng.uniform(0.6, 1), material_rng.uniform(1.2, 3)
    threshold = sample_log_uniform(0.02, 0.12, material_rng) * (0.4 if sensor.lateral_jitter_px else 1)

    light_vectors = points - projector
    light_distances = np.sqrt(compute_dot_product(light_vectors, light_vectors))
    light_cosines = np.abs(compute_dot_product(normals, light_vectors)) / light_distances
    view_cosines = np.abs(compute_dot_product(normals, rays)) / np.sqrt(compute_dot_product(rays, rays))
    texture = np.exp(
        sample_noise_field(shape, rng.uniform(6, 50), rng, sample_log_uniform(0.3, 3, rng)) * rng.uniform(0.03, 0.4)
    )
    textured_albedo = albedo.astype(np.float32)[mesh_indices] * texture
    attenuation = np.minimum(scene.distance / light_distances, 1.2)
    signal = (
        textured_albedo
        * (light_cosines * view_cosines) ** falloff.astype(np.float32)[mesh_indices]
        * attenuation
        * is_lit
        / threshold
    )
    shading = textured_albedo * (light_cosines * is_lit * attenuation * 0.7 + 0.12 * (depth > 0))
    intensity = cv2.convertScaleAbs(np.sqrt(shading) * 230 + sample_noise_field(shape, 1, rng) * 2)
    pixel_gloss = gloss.astype(np.float32)[mesh_indices]
    return RenderedView(
        sensor, surfaces, scene.distance, projector, rays, depth, mesh_indices, normals, pixel_gloss, signal, intensity
    )
