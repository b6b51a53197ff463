"""An endless stream of labelled close-up scans from the fringe simulation."""

from pathlib import Path

import cv2
import numpy as np

from scanmend.app.simulation.fringe.decoding import Measurement, decode_signal
from scanmend.app.simulation.fringe.layout import create_scene
from scanmend.app.simulation.fringe.materials import compute_signal, sample_object_material, sample_support_material
from scanmend.app.simulation.fringe.solids import Solid, create_solid
from scanmend.app.simulation.fringe.transport import IMAGE_SIZE, Rendering, render_scene
from scanmend.app.simulation.random_fields import sample_log_uniform, sample_noise_field
from scanmend.inference.label_values import ARTEFACT, KEEP, UNKNOWN
from scanmend.inference.training.examples import Example

MAX_GOOD_ERROR = 1.6
MIN_ARTEFACT_ERROR = 2.0
"""Distances to the true surface in pixel footprints. A point between the two is unknown."""
_SCANS_PER_RENDERING = 3
_SOLID_POOL_SIZE = 200
_SOLID_RENEWAL_PROBABILITY = 0.08
_MIN_COVERAGE = 0.06
_MAX_ARTEFACT_FRACTION = 0.2
"""An operator would repeat a worse scan with other settings."""
_BORDER = 4
"""Pixels that are cropped, because blur and filters are wrong there."""
_MAX_PLANAR_ERROR = 4.0
"""Up to this depth error the true surface is approximated by its tangent plane."""
_STRAY_ERROR = 50.0
_CROPPED_FRACTION = 0.8
"""The fraction of the scans of a lone object that are cropped to the space above the table."""


class FringeStream:
    """Simulate a new scan at each call, of solids from the `cad` and `everyday` mesh files."""

    def __init__(self, cad: tuple[Path, ...] = (), everyday: tuple[Path, ...] = ()) -> None:
        self._cad = cad
        self._everyday = everyday
        self._solids: list[Solid] = []
        self._pending: list[Example] = []

    def __call__(self, rng: np.random.Generator) -> Example:
        while not self._pending:
            if rendering := render_scene(create_scene(lambda: self._draw_solid(rng), rng), rng):
                scans = (simulate_scan(rendering, rng) for _ in range(_SCANS_PER_RENDERING))
                self._pending = [scan for scan in scans if scan]
        return self._pending.pop()

    def _draw_solid(self, rng: np.random.Generator) -> Solid:
        """Reuse recent solids, because creating one takes as long as scanning it."""
        if rng.random() < max(1 - len(self._solids) / 30, _SOLID_RENEWAL_PROBABILITY):
            self._solids = [create_solid(self._cad, self._everyday, rng), *self._solids[: _SOLID_POOL_SIZE - 1]]
            return self._solids[0]
        return self._solids[rng.integers(len(self._solids))]


def simulate_scan(rendering: Rendering, rng: np.random.Generator) -> Example | None:
    """Scan `rendering` with random materials and settings. Return None if the scan is almost empty or mostly wrong."""
    scene = rendering.scene
    signal = compute_signal(rendering, sample_object_material(rng), sample_support_material(scene.is_bin, rng), rng)
    measurement = decode_signal(signal, rendering, rng)
    depth = measurement.depth
    if not scene.is_bin and rng.random() < _CROPPED_FRACTION:
        depth *= _find_points_above_support(depth, rendering)
    point_count = np.count_nonzero(depth)
    if point_count < _MIN_COVERAGE * depth.size:
        return None
    errors = compute_errors(depth, rendering)
    if np.count_nonzero(errors > MIN_ARTEFACT_ERROR) > _MAX_ARTEFACT_FRACTION * point_count:
        return None
    _add_stray_returns(measurement, errors, scene.focal_length, rng)
    labels = np.select([errors > MIN_ARTEFACT_ERROR, errors > MAX_GOOD_ERROR], [ARTEFACT, UNKNOWN], KEEP)
    example = Example(
        depth / np.float32(scene.focal_length),
        scene.focal_length,
        _render_intensity(measurement, rng),
        labels.astype(np.uint8),
        confidence=_render_confidence(measurement, rng),
        errors=errors,
    )
    return example.map_images(lambda image: image[_BORDER:-_BORDER, _BORDER:-_BORDER]).flip_randomly(
        rng, transpose_probability=0.2
    )


def compute_errors(depth: np.ndarray, rendering: Rendering) -> np.ndarray:
    """Return the distance from each point of H x W `depth` to the true surface, and 0 where there is no point."""
    hits = rendering.hits
    depth_errors = np.abs(depth.ravel()[hits.ray_indices] - hits.points[:, 2])
    errors = np.full(depth.size, _STRAY_ERROR, np.float32)
    errors[hits.ray_indices] = np.where(depth_errors < _MAX_PLANAR_ERROR, np.abs(hits.normals[:, 2]), 1) * depth_errors
    errors = errors.reshape(depth.shape) * (depth > 0)
    is_uncertain = errors >= _MAX_PLANAR_ERROR
    if is_uncertain.any():
        distances = rendering.scene.surfaces.compute_distances(rendering.rays[is_uncertain] * depth[is_uncertain, None])
        errors[is_uncertain] = np.minimum(errors[is_uncertain], distances)
    return errors


def _find_points_above_support(depth: np.ndarray, rendering: Rendering) -> np.ndarray:
    hits = rendering.hits
    support_indices = np.flatnonzero(hits.is_support)
    if not len(support_indices):
        return np.ones(depth.shape, bool)
    point, normal = hits.points[support_indices[0]], hits.normals[support_indices[0]]
    return rendering.rays @ normal * depth - point @ normal > 5


def _add_stray_returns(
    measurement: Measurement, errors: np.ndarray, focal_length: float, rng: np.random.Generator
) -> None:
    """Paint faint patches into empty pixels, for light that returns from outside the simulated scene."""
    depth, brightness, modulation = measurement
    rows, columns = np.indices(depth.shape, np.float32)
    for _ in range(rng.poisson(1.2)):
        priority = sample_noise_field(depth.shape, rng.uniform(2, 10), rng, sample_log_uniform(0.4, 2.5, rng))
        priority += rng.uniform(0.1, 0.8) * sample_noise_field(depth.shape, 1, rng)
        row, column = rng.integers(IMAGE_SIZE, size=2).tolist()
        radii = np.hypot(rows - row, columns - column)
        is_stray = (priority > rng.uniform(0, 2) + radii / rng.uniform(3, 25)) & (depth == 0) & (brightness < 0.05)
        plane = rng.normal(focal_length, 150) + rng.normal(0, 1) * (rows - row) + rng.normal(0, 1) * (columns - column)
        depth[is_stray] = (plane + rng.uniform(0.1, 0.8) * priority)[is_stray]
        brightness[is_stray] = modulation[is_stray] = sample_log_uniform(0.005, 0.1, rng)
        errors[is_stray] = _STRAY_ERROR


def _render_intensity(measurement: Measurement, rng: np.random.Generator) -> np.ndarray:
    """Return the uint8 texture, with a random gain, gamma and noise."""
    valid = measurement.depth > 0
    white_level = np.percentile(measurement.brightness[valid][::4], rng.uniform(90, 99.9)) * rng.uniform(0.9, 1.5)
    linear = measurement.brightness / np.float32(white_level) + np.float32(sample_log_uniform(0.0005, 0.04, rng))
    noisy = 255 * linear ** np.float32(min(rng.uniform(0.5, 1.3), 1))
    noisy *= 1 + sample_log_uniform(0.005, 0.05, rng) * sample_noise_field(valid.shape, 1, rng)
    intensity = cv2.convertScaleAbs(noisy + rng.uniform(0.3, 2) * sample_noise_field(valid.shape, 2, rng))
    return intensity * valid if rng.random() < 0.5 else intensity


def _render_confidence(measurement: Measurement, rng: np.random.Generator) -> np.ndarray:
    """Return a signal-to-noise ratio on an arbitrary scale, as vendors derive from the fringe modulation."""
    ratio = measurement.modulation / (0.1 + measurement.brightness) ** np.float32(rng.uniform(0, 1))
    return ratio ** np.float32(rng.uniform(0.5, 1.2)) * np.exp(
        rng.uniform(0.05, 0.3) * sample_noise_field(ratio.shape, 1, rng)
    )
