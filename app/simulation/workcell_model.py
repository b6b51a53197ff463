"""A model of the user's workcell: its sensor, the sensor's pose and the bin's size."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from scanmend.app.core.scan import Scan
from scanmend.app.project.settings import WorkArea
from scanmend.app.simulation.containers import Bin, build_surroundings
from scanmend.app.simulation.part_library import SceneMesh
from scanmend.app.simulation.physics import drop_parts
from scanmend.app.simulation.scenes import SimulatedScene
from scanmend.app.simulation.sensors import SENSORS, Sensor

_MAX_PIXEL_COUNT = 1_300_000
"""Larger sensors are simulated with binning. The models' working resolution is lower still."""
_MAX_CONSUMER_WIDTH = 900
_MIN_CONSUMER_NOISE = 0.2
"""In pixel footprints."""
_COVERAGE_RANGE = 0.3, 1.6
"""The parts' total projected area, divided by the area of the bin's floor."""
_MAX_PART_COUNT = 80


@dataclass(frozen=True, eq=False)
class WorkcellModel:
    """A sensor above a bin, with lengths in metres."""

    sensor: Sensor
    pose: np.ndarray
    """Camera-to-world. The world's origin is the middle of the bin's floor, and its z points up."""
    half_extents: np.ndarray
    """Half the bin's inner width and length, in metres."""
    height: float

    @classmethod
    def from_scan(cls, scan: Scan, work_area: WorkArea, noise: float) -> Self:
        """Estimate the model from `scan`, the bin's `work_area` and the scan's `noise` in metres.

        A low-resolution, noisy scan selects the consumer sensor preset.
        """
        scan.require_camera("Simulating the workcell")
        binning = math.ceil(math.sqrt(scan.depth.size / _MAX_PIXEL_COUNT))
        height, width = (size // binning for size in scan.shape)
        noise_footprints = float(np.nan_to_num(noise)) / scan.point_spacing / binning
        preset = SENSORS[
            "consumer-dots" if width < _MAX_CONSUMER_WIDTH and noise_footprints > _MIN_CONSUMER_NOISE else "industrial"
        ]
        sensor = replace(preset, width=width, height=height, focal_length=scan.camera.focal_length / binning)

        axes = np.array(work_area.axes) * (1, -1, -1)
        half_extents = np.array(work_area.size[:2]) / 2
        points = (scan.points[::4, ::4][scan.valid[::4, ::4]] - work_area.centre) @ axes
        relative_offsets = np.abs(points[:, :2] / half_extents).max(axis=1)
        floor_z = np.percentile(points[relative_offsets < 1, 2], 2)
        rim_z = np.percentile(points[relative_offsets < 1.15, 2], 98)
        pose = np.eye(4)
        pose[:3] = np.column_stack([axes.T, -axes.T @ work_area.centre - (0, 0, floor_z)])
        return cls(
            replace(sensor, noise=max(noise_footprints, preset.noise / 2)),
            pose,
            half_extents,
            max(rim_z - floor_z, 0.1 * half_extents.min()),
        )

    def sample_part_count(self, part: SceneMesh, rng: np.random.Generator) -> int:
        """Sample the number of copies of `part` that fills the bin."""
        return int(
            np.clip(
                rng.uniform(*_COVERAGE_RANGE) * 4 * self.half_extents.prod() / part.compute_footprint_size() ** 2,
                1,
                _MAX_PART_COUNT,
            )
        )

    def build_scene(self, parts: list[SceneMesh], rng: np.random.Generator) -> SimulatedScene:
        """Drop `parts` into a bin of the workcell's size, with random wall details."""
        size = float(self.half_extents.min())
        fillet, flare = min(self.height, size) * rng.uniform(0.02, 0.2, 2)
        floor_half_extents = self.half_extents - fillet - flare
        container = Bin(
            floor_half_extents,
            self.height,
            fillet,
            floor_half_extents.min() * rng.uniform(0.02, 0.3),
            flare,
            size * rng.uniform(0.03, 0.12),
        )
        pile = drop_parts(parts, [], floor_half_extents * rng.uniform(0.7, 1), container, rng)
        background = [container.build_mesh(rng), *build_surroundings(1.2 * self.half_extents, -0.02 * self.height, rng)]
        pose = self.pose.copy()
        pose[:3, 3] += rng.normal(0, 0.03 * size, 3)  # the bin's position varies between scans
        return SimulatedScene(pile, background, pose, float(np.linalg.norm(pose[:3, 3])))
