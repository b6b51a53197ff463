"""Simulate scans of shiny and matt parts with a colour image, for the calibration of the pose score."""

from dataclasses import replace

import cv2
import numpy as np

from scanmend.app.core.scan import Scan
from scanmend.app.simulation.appearance import render_colour_image, sample_materials
from scanmend.app.simulation.optics import RenderedView, compute_dot_product, render_view
from scanmend.app.simulation.random_fields import sample_log_uniform, sample_noise_field
from scanmend.app.simulation.scenes import SimulatedScene
from scanmend.app.simulation.sensors import Sensor

Random = np.random.Generator
_NO_IMAGE_PROBABILITY = 0.14
_GREY_PROBABILITY = 0.25


def scan_shiny_scene(
    scene: SimulatedScene, sensor: Sensor, metal_probability: float, rng: Random, *, is_smoothed: bool = False
) -> tuple[Scan, np.ndarray]:
    """Return a scan of `scene`, and its H x W true instance ids. The image is RGB, grey or missing.

    Each kind of part is of metal with `metal_probability`. `is_smoothed` selects a stereo camera that fills holes.
    """
    view = render_view(scene, replace(sensor, lateral_jitter_px=0), rng, rng)
    materials = sample_materials(scene, metal_probability, rng)
    image, highlight = render_colour_image(view, materials, rng)
    is_metal = np.array([material.metalness > 0.5 for material in materials])[view.mesh_indices]
    depth = (
        _measure_smoothed_depth(view, is_metal, rng) if is_smoothed else _measure_depth(view, is_metal, highlight, rng)
    )
    depth = _add_sensor_noise(depth, sensor, view.footprint, rng)
    if rng.random() < _GREY_PROBABILITY:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    has_image = is_smoothed or rng.random() > _NO_IMAGE_PROBABILITY
    instance_ids = np.where(view.mesh_indices < len(scene.parts), view.mesh_indices + 1, 0).astype(np.uint16)
    return Scan(depth, sensor.camera, image if has_image else None), instance_ids


def _measure_depth(view: RenderedView, is_metal: np.ndarray, highlight: np.ndarray, rng: Random) -> np.ndarray:
    """Return the depth of a structured-light scanner, which loses points in shadows and on metal."""
    shape = view.depth.shape
    view_cosines = np.abs(compute_dot_product(view.normals, view.rays))
    part_offsets = rng.normal(0, 0.2, view.mesh_indices.max() + 2)[view.mesh_indices]
    quality = view_cosines + part_offsets + 0.12 * sample_noise_field(shape, rng.uniform(2, 14), rng)
    quality += 0.05 * sample_noise_field(shape, 1, rng) - rng.uniform(-0.3, 0.8) * highlight
    is_measured = np.where(is_metal, quality > rng.uniform(0.25, 1), view.signal > rng.uniform(0, 1)) & (
        view.signal > 0
    )
    depth = view.depth.copy()
    if rng.random() < 0.6:  # the lens mixes the two sides of a small step
        blurred = cv2.GaussianBlur(depth, (0, 0), rng.uniform(0.5, 1.5))
        depth = np.where(np.abs(blurred - depth) < rng.uniform(2, 6) * view.footprint, blurred, depth)
    if rng.random() < 0.6:  # a curved mirror returns little light of its own, so its surroundings dominate
        mixture = rng.uniform(0.3, 1) * (cv2.GaussianBlur(depth, (0, 0), rng.uniform(1, 3)) - depth)
        depth += is_metal * mixture.clip(-3 * view.footprint, 6 * view.footprint)
    # Inter-reflection displaces whole patches of metal, and a few by far.
    errors = sample_noise_field(shape, rng.uniform(2, 14), rng) * sample_log_uniform(0.3, 2, rng) + rng.normal(0.3, 0.6)
    errors += (sample_noise_field(shape, rng.uniform(3, 10), rng) > rng.uniform(1.2, 3.5)) * rng.normal(5, 12)
    depth += is_metal * errors * view.footprint
    if rng.random() < 0.6:
        is_step = cv2.morphologyEx(view.depth, cv2.MORPH_GRADIENT, np.ones((rng.integers(2, 4),) * 2, np.uint8))
        is_measured &= is_step < rng.uniform(5, 20) * view.footprint
    return depth * is_measured


def _measure_smoothed_depth(view: RenderedView, is_metal: np.ndarray, rng: Random) -> np.ndarray:
    """Return the depth of a stereo camera with a large matching window, in which thin parts vanish."""
    shape = view.depth.shape
    depth = np.where(view.depth > 0, view.depth, view.depth.max())
    window = np.ones((rng.integers(3, 16),) * 2, np.uint8)
    depth = cv2.morphologyEx(cv2.morphologyEx(depth, cv2.MORPH_CLOSE, window), cv2.MORPH_OPEN, window)
    background = cv2.morphologyEx(depth, cv2.MORPH_CLOSE, np.ones((61, 61), np.uint8))
    flattening = (rng.uniform(0, 0.4) + 0.25 * sample_noise_field(shape, 35, rng)).clip(0, 1)
    depth += (background - depth) * flattening * np.where(is_metal, 1, 0.5).astype(np.float32)
    depth = cv2.GaussianBlur(depth, (0, 0), rng.uniform(1.5, 5))
    depth += sample_noise_field(shape, rng.uniform(10, 25), rng) * rng.uniform(0.4, 1.6) * view.footprint
    return depth * (view.depth > 0)


def _add_sensor_noise(depth: np.ndarray, sensor: Sensor, footprint: float, rng: Random) -> np.ndarray:
    """Return `depth` with the lateral jitter, misregistration, noise and quantisation of `sensor`."""
    shape = depth.shape
    depth = depth.astype(np.float32)
    if sensor.lateral_jitter_px:
        rows, columns = (
            (coordinates + sensor.lateral_jitter_px * (sample_noise_field(shape, 4, rng) + rng.normal(0, 1.3)))
            for coordinates in np.indices(shape, np.float32)
        )
        depth = cv2.remap(depth, columns, rows, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    noise = sensor.noise * sample_noise_field(shape, sensor.noise_correlation_px, rng)
    noise += sensor.lateral_jitter_px * rng.uniform(0.3, 2) * sample_noise_field(shape, rng.uniform(20, 80), rng)
    noisy = depth + noise * footprint
    if step := sensor.depth_step * footprint:
        noisy = np.round(noisy / step) * step
    return (noisy * (depth > 0)).clip(0).astype(np.float32)
