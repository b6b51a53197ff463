"""Simulate a scan of a scene, with painted artefacts and ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from scanmend.app.core.scan import Scan
from scanmend.app.simulation.artefact_models import ARTEFACT_MODELS
from scanmend.app.simulation.optics import RenderedView, render_view
from scanmend.app.simulation.random_fields import sample_noise_field
from scanmend.app.simulation.scenes import SimulatedScene
from scanmend.app.simulation.sensors import Sensor
from scanmend.inference.label_values import ARTEFACT, UNKNOWN, UNKNOWN_PART

Random = np.random.Generator
_MIN_DEPTH_RATIO, _MAX_DEPTH_RATIO = 0.3, 3
"""The measuring range, as multiples of the working distance."""
_BOUNDARY_BLANKING_PROBABILITY = 0.65
"""Many scanners drop a line of pixels along each depth discontinuity."""


@dataclass(frozen=True, eq=False)
class SimulatedScan:
    """A scan and its H x W ground truth."""

    scene: SimulatedScene
    scan: Scan
    artefacts: np.ndarray
    kinds: np.ndarray
    parts: np.ndarray
    """The part at index i of the scene has id i + 1. Artefacts are `UNKNOWN_PART`."""


def scan_scene(
    scene: SimulatedScene,
    sensor: Sensor,
    artefact_fraction: float,
    kinds: Sequence[str],
    material_rng: Random,
    rng: Random,
) -> SimulatedScan:
    """Scan `scene` so that about `artefact_fraction` of the points are artefacts of the given `kinds`."""
    view = render_view(scene, sensor, material_rng, rng)
    measured = _compute_decodable_mask(view, rng)
    depth = view.depth * measured
    kind_ids = np.zeros(sensor.shape, np.uint8)
    artefact_count = artefact_fraction * np.count_nonzero(measured)
    for name, kind_fraction in zip(kinds, rng.dirichlet(np.full(len(kinds), 1.2)), strict=True):
        artefact_depth = ARTEFACT_MODELS[name](view, measured, artefact_count * kind_fraction, rng)
        is_artefact = (artefact_depth > _MIN_DEPTH_RATIO * view.distance) & (
            artefact_depth < _MAX_DEPTH_RATIO * view.distance
        )
        if name != "flying" and rng.random() < _BOUNDARY_BLANKING_PROBABILITY:
            depth *= cv2.dilate(is_artefact.view(np.uint8), np.ones((3, 3), np.uint8)) == 0
        depth[is_artefact], kind_ids[is_artefact] = artefact_depth[is_artefact], list(ARTEFACT_MODELS).index(name) + 1
    kind_ids *= depth > 0

    # Disparity noise is uniform, so depth noise grows with the square of the distance.
    depth_scale = (depth / view.distance) ** 2 * view.footprint
    sigma = sensor.noise * depth_scale * (1 + 0.8 / np.maximum(view.signal, 1))
    noise = sample_noise_field(sensor.shape, sensor.noise_correlation_px, rng)
    if sensor.noise_correlation_px == 1:
        noise = 0.7 * noise + 0.7 * sample_noise_field(sensor.shape, 2, rng)
    depth += noise * sigma
    if sensor.depth_step:
        step = sensor.depth_step * view.footprint / view.distance**2
        depth[depth > 0] = 1 / (np.round(1 / (depth[depth > 0] * step)).clip(1) * step)
    scan = Scan(depth.clip(0), sensor.camera, view.intensity, scene.pose if scene.shared else None)

    painted_indices = np.flatnonzero(kind_ids)
    tolerance = 3 * sigma.ravel()[painted_indices] + (1 + sensor.depth_step / 2) * depth_scale.ravel()[
        painted_indices
    ].clip(view.footprint)
    relative_error = (
        view.surfaces.compute_distances(scan.get_points_at(painted_indices)) / tolerance
        if len(painted_indices)
        else tolerance
    )
    # No light returns from behind a surface, so a point there is wrong even if it is near an occluded surface.
    occluder_depth = cv2.dilate(view.depth, np.ones((5, 5), np.uint8)).ravel()[painted_indices]
    relative_error = np.maximum(
        relative_error, (scan.depth.ravel()[painted_indices] - occluder_depth) * (occluder_depth > 0) / tolerance / 2
    )
    artefacts = np.zeros(sensor.shape, np.uint8)
    artefacts.ravel()[painted_indices] = np.select([relative_error > 2, relative_error > 1], [ARTEFACT, UNKNOWN], 0)
    parts = np.where(view.mesh_indices < len(scene.parts), view.mesh_indices + 1, 0).astype(np.uint16) * scan.valid
    parts[artefacts > 0] = UNKNOWN_PART
    return SimulatedScan(scene, scan, artefacts, kind_ids * (artefacts == ARTEFACT), parts)


def _compute_decodable_mask(view: RenderedView, rng: Random) -> np.ndarray:
    """Return the mask where the signal exceeds the noise. Near that limit a surface is sparse but correct."""
    shape, correlation_px = view.sensor.shape, view.sensor.noise_correlation_px
    log_gain = sample_noise_field(shape, correlation_px, rng) * rng.uniform(0.1, 0.45)
    log_gain += sample_noise_field(shape, 3 * correlation_px, rng, float(rng.choice([0.3, 1, 4]))) * rng.uniform(
        0.05, 0.35
    )
    measured = view.signal * np.exp(log_gain) > 1
    if rng.random() < _BOUNDARY_BLANKING_PROBABILITY:
        kernel = np.ones((2, 2) if rng.random() < 0.6 else (3, 3), np.uint8)
        is_edge = cv2.morphologyEx(view.depth, cv2.MORPH_GRADIENT, kernel) > rng.uniform(4, 14) * view.footprint
        measured &= ~(is_edge & (log_gain < rng.uniform(0, 1.2)))
    if rng.random() < 0.3:  # the projector does not cover the whole image
        measured[:, : int(shape[1] * rng.uniform(0, 0.07))] = False
        measured[: int(shape[0] * rng.uniform(0, 0.07))] = False
    return measured
