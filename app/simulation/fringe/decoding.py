"""The camera and the scanner's software: lens blur, noise, phase unwrapping, triangulation and validity tests."""

from typing import NamedTuple

import cv2
import numpy as np

from scanmend.app.simulation.fringe.transport import Rendering
from scanmend.app.simulation.random_fields import sample_log_uniform, sample_noise_field

_BLUR_RANGE = (0.45, 1.3)
"""The standard deviation of the lens blur, in pixels at full resolution."""
_GLARE_RANGE = (0.003, 0.04)
"""The fraction of the light that the lens scatters over several pixels."""
_MAX_DEPTH_OFFSET_RATIO = 0.3
"""Half the depth of the measuring volume, as a fraction of the working distance."""


class Measurement(NamedTuple):
    """H x W float32 images."""

    depth: np.ndarray
    """0 where the scanner reports no point."""
    brightness: np.ndarray
    """Linear, with 1 at the exposure's white level."""
    modulation: np.ndarray
    """The amplitude of the finest fringes, in the unit of `brightness`."""


def decode_signal(signal: np.ndarray, rendering: Rendering, rng: np.random.Generator) -> Measurement:
    """Measure H x W x 4 complex `signal` with a random camera and random scanner settings."""
    image = _expose_image(signal, rendering, rng)
    brightness = np.abs(image[..., -1])
    # Phase noise is scaled so that its depth equivalent is independent of the fringe period.
    noise_level = sample_log_uniform(0.005, 0.05, rng) * rendering.frequencies[0]
    noise = cv2.GaussianBlur(rng.standard_normal((*brightness.shape, 8), np.float32), (3, 3), rng.uniform(0.3, 0.9))
    image += noise.view(np.complex64) * (noise_level / noise[::8].std() * np.sqrt(0.1 + brightness))[..., None]

    scene = rendering.scene
    baseline = -float(scene.projector[0])
    ray_columns = rendering.rays[..., 0] * np.float32(scene.focal_length)
    phases = cv2.phase(np.ascontiguousarray(image.real), np.ascontiguousarray(image.imag))  # faster than np.angle
    columns, residual = _unwrap_phase(phases, rendering.frequencies, ray_columns + baseline)
    depth = baseline * scene.focal_length / (columns - ray_columns).clip(1)
    modulation = np.abs(image[..., 0])

    # Binary-coded scanners accept a pixel by the contrast of coarser patterns, where indirect light survives.
    coarse_weight = float(rng.choice([0, rng.random()]))
    contrast = modulation ** (1 - coarse_weight) * np.abs(image[..., 1]) ** coarse_weight
    jitter = sample_noise_field(depth.shape, 1, rng)
    if rng.random() < 0.5:  # Some scanners test pairs of pixels.
        jitter[:, 1::2] = jitter[:, ::2]
    valid = contrast > sample_log_uniform(0.004, 0.04, rng) * np.exp(rng.uniform(0.3, 0.7) * jitter)
    valid &= (contrast > rng.uniform(0, 0.2) * brightness) & (residual < rng.uniform(1.5, 3))
    valid &= np.abs(depth - scene.focal_length) < _MAX_DEPTH_OFFSET_RATIO * scene.focal_length
    valid &= brightness > rng.uniform(0.1, 0.5) * cv2.dilate(brightness, np.ones((3, 3), np.uint8))
    valid &= brightness < sample_log_uniform(2, 20, rng)  # Highlights saturate the sensor.
    max_step = sample_log_uniform(4, 25, rng)
    for axis in (0, 1):  # The scanner's own filter for flying pixels.
        valid &= ~((np.abs(depth - np.roll(depth, 1, axis)) > max_step) & np.roll(valid, 1, axis))
    return Measurement((depth * valid).astype(np.float32), brightness, modulation)


def _expose_image(signal: np.ndarray, rendering: Rendering, rng: np.random.Generator) -> np.ndarray:
    """Apply lens blur and veiling glare, and scale the amplitudes to a random exposure."""
    channels = signal.view(np.float32)
    half_size = cv2.resize(channels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_LINEAR)
    glare = cv2.resize(cv2.GaussianBlur(half_size, (0, 0), rng.uniform(1, 3)), channels.shape[1::-1])
    blurred = cv2.GaussianBlur(
        channels, (7, 7), sample_log_uniform(*_BLUR_RANGE, rng) * np.sqrt(rendering.scene.resolution)
    )
    image = (blurred + sample_log_uniform(*_GLARE_RANGE, rng) * glare).view(np.complex64)
    hits = rendering.hits
    object_brightness = np.abs(image[..., -1].ravel()[hits.ray_indices[~hits.is_support][::8]])
    # The brightest part of an object may lie outside the simulated window.
    white_level = max(float(np.percentile(object_brightness, 90)), 0.05) * sample_log_uniform(0.8, 2, rng)
    return image / np.float32(white_level)


def _unwrap_phase(phases: np.ndarray, frequencies: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Refine H x W projector `columns` with H x W x 4 `phases`, from the lowest frequency to the highest.

    Returns:
        The projector columns, and the largest disagreement between consecutive frequencies in radians.
    """
    residual = np.zeros_like(columns)
    for index in reversed(range(len(frequencies))):
        difference = phases[..., index] - frequencies[index] * columns
        difference -= np.float32(2 * np.pi) * np.rint(difference / np.float32(2 * np.pi))
        columns = columns + difference / frequencies[index]
        if index < len(frequencies) - 1:
            residual = np.maximum(residual, np.abs(difference))
    return columns, residual
