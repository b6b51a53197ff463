"""Random sensors and sensor poses."""

import numpy as np

from scanmend.app.core.camera import compute_look_at_pose
from scanmend.app.simulation.random_fields import sample_log_uniform
from scanmend.app.simulation.randomisation.layouts import SceneLayout
from scanmend.app.simulation.scenes import SimulatedScene, compute_framing_distance
from scanmend.app.simulation.sensors import Sensor
from scanmend.inference.parts.tiles import TILE_SHAPE

Random = np.random.Generator
_MAX_PART_WIDTH_FRACTION = 0.36
"""The maximum size of a typical part, as a fraction of the image width."""


def sample_downsampled_sensor(is_consumer: bool, rng: Random) -> Sensor:
    """Sample a sensor at the part network's working resolution, where downsampling has reduced its noise."""
    height, width = TILE_SHAPE
    focal_length = width * sample_log_uniform(0.6, 2.6, rng)
    if not is_consumer:
        return Sensor(
            width,
            height,
            focal_length,
            sample_log_uniform(0.08, 0.42, rng),
            sample_log_uniform(0.03, 0.35, rng),
            0,
            1,
            0,
        )
    return Sensor(
        width,
        height,
        focal_length,
        baseline=sample_log_uniform(0.04, 0.2, rng),
        noise=sample_log_uniform(0.08, 1.0, rng),
        depth_step=sample_log_uniform(0.2, 2.0, rng) * (rng.random() < 0.8),
        noise_correlation_px=sample_log_uniform(1.1, 4.5, rng),
        lateral_jitter_px=sample_log_uniform(0.2, 1.1, rng),
    )


def place_sensor(layout: SceneLayout, sensor: Sensor, rng: Random) -> SimulatedScene:
    """Return `layout` as a scene, viewed from a random distance and direction."""
    zoom = sample_log_uniform(0.5, 1.5, rng) if rng.random() < 0.85 else sample_log_uniform(1.5, 3, rng)
    distance = compute_framing_distance(layout.half_extents * zoom, sensor) + 0.6 * layout.height
    if layout.parts:
        part_sizes = np.array([part.compute_footprint_size() for part in layout.parts])
        full_width_distance = (
            (part_sizes**2).sum() / part_sizes.sum() * sensor.focal_length / sensor.width
        )  # the distance at which a typical part spans the image
        min_width_fraction = (
            sample_log_uniform(0.025, 0.07, rng) if rng.random() < 0.4 else sample_log_uniform(0.06, 0.13, rng)
        )
        distance = float(
            np.clip(distance, full_width_distance / _MAX_PART_WIDTH_FRACTION, full_width_distance / min_width_fraction)
        )
    distance = max(distance, 1.4 * layout.height)
    azimuth = rng.normal(-np.pi / 2, 0.3) if layout.is_open_front else rng.uniform(0, 2 * np.pi)
    tilt = rng.uniform(*layout.tilt_range)
    direction = np.array([np.sin(tilt) * np.cos(azimuth), np.sin(tilt) * np.sin(azimuth), np.cos(tilt)])
    target = np.append(rng.normal(0, 0.15, 2) * layout.half_extents, 0.25 * layout.height * rng.random())
    roll = rng.normal(0, 0.12) if rng.random() < 0.7 else rng.uniform(0, 2 * np.pi)
    down_vector = np.array([rng.normal(0, 0.05), 0, -1] if tilt > 0.45 else [np.sin(roll), -np.cos(roll), 0])
    return SimulatedScene(
        layout.parts,
        layout.background,
        compute_look_at_pose(target + distance * direction, target, down_vector),
        distance,
    )
