"""The parameters of a scan simulation. Equal parameters and an equal index always give the same scan."""

from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import InstanceOf

from scanmend.app.core.errors import ScanmendError
from scanmend.app.simulation.artefact_models import ARTEFACT_MODELS
from scanmend.app.simulation.part_library import sample_part
from scanmend.app.simulation.random_fields import sample_log_uniform
from scanmend.app.simulation.scanner import SimulatedScan, scan_scene
from scanmend.app.simulation.scenes import SimulatedScene, build_bin_scene, build_table_scene, build_turntable_scenes
from scanmend.app.simulation.sensors import SENSORS, Sensor, select_sensor
from scanmend.app.simulation.workcell_model import WorkcellModel

MAX_PARTS = 300
_MAX_ARTEFACT_FRACTION = 0.5
_MAX_MIXED_TABLE_PARTS = 16
_CONSUMER_TABLE_PROBABILITY = 0.65
_INDUSTRIAL_TABLE_PROBABILITY = 0.12
_TABLE_COPIES_FACTOR = 0.2
"""Scales `SimulationConfig.copies` for table scenes."""


@dataclass(frozen=True)
class SimulationConfig:
    """The layout, sensor, parts and artefacts to simulate. The field names are also keys of training recipes."""

    layout: Literal["mixed", "bin", "table", "turntable"] = "mixed"
    count: int = 1
    seed: int = 0
    sensor: str = "industrial"
    meshes: tuple[Path, ...] = ()
    parts: tuple[int, int] = (1, 60)
    """The minimum and maximum number of parts in a scene."""
    artefacts: tuple[float, float] = (0.001, 0.1)
    """The minimum and maximum fraction of the points that are artefacts."""
    kinds: tuple[str, ...] = tuple(ARTEFACT_MODELS)
    copies: float = 0.5
    """The fraction of bins that contain copies of a single part."""
    generic: bool = False
    """Vary the parts' sizes and give them all the class "part", to train for unseen parts."""
    fine: bool = False
    """Whether built-in parts have threads, fins and pins."""
    workcell: InstanceOf[WorkcellModel] | None = None
    """A workcell that overrides the sensor, the bin and the number of parts."""

    def __post_init__(self) -> None:
        if self.sensor not in (*SENSORS, "mixed"):
            raise ScanmendError(f"Unknown sensor {self.sensor!r}. Choose from {', '.join(SENSORS)} and mixed.")
        if not self.kinds or not set(self.kinds) <= set(ARTEFACT_MODELS):
            raise ScanmendError(
                f"Invalid artefact kinds {','.join(self.kinds)!r}. Choose from {', '.join(ARTEFACT_MODELS)}."
            )
        if not 0 <= self.parts[0] <= self.parts[1] <= MAX_PARTS:
            raise ScanmendError(
                f"Invalid parts range {self.parts[0]}-{self.parts[1]}. Give MIN-MAX between 0 and {MAX_PARTS}."
            )
        if not 0 <= self.artefacts[0] <= self.artefacts[1] <= _MAX_ARTEFACT_FRACTION:
            raise ScanmendError(
                f"Invalid artefacts range {100 * self.artefacts[0]:g}-{100 * self.artefacts[1]:g}%. "
                f"Give MIN-MAX between 0 and {_MAX_ARTEFACT_FRACTION:.0%}."
            )

    def simulate_scan(self, index: int) -> SimulatedScan:
        """Simulate the scan at `index`, with its ground truth."""
        rng = np.random.default_rng([self.seed, index, 1])
        if self.layout == "turntable":
            sensor, scenes = _build_turntable(self)
            scene, material_rng = scenes[index], np.random.default_rng([self.seed, 2])
        elif self.workcell:
            sample_next_part = partial(sample_part, self.meshes, rng, generic=self.generic)
            part_count = self.workcell.sample_part_count(first_part := sample_next_part(), rng)
            parts = (
                [first_part] * part_count
                if rng.random() < self.copies
                else [sample_next_part() for _ in range(part_count)]
            )
            sensor, scene, material_rng = self.workcell.sensor, self.workcell.build_scene(parts, rng), rng
        else:
            sensor = select_sensor(self.sensor, rng)
            scene, material_rng = self._build_pile_scene(sensor, rng), rng
        minimum, maximum = self.artefacts
        artefact_fraction = sample_log_uniform(max(minimum, maximum / 1000), maximum, rng) if maximum else 0
        return scan_scene(scene, sensor, artefact_fraction, self.kinds, material_rng, rng)

    def _build_pile_scene(self, sensor: Sensor, rng: np.random.Generator) -> SimulatedScene:
        """Sample parts, and put them in a bin or on a table."""
        table_probability = _CONSUMER_TABLE_PROBABILITY if sensor.lateral_jitter_px else _INDUSTRIAL_TABLE_PROBABILITY
        is_table = self.layout == "table" or (self.layout == "mixed" and rng.random() < table_probability)
        minimum, maximum = self.parts
        if is_table and self.layout == "mixed":
            maximum = max(minimum, min(maximum, _MAX_MIXED_TABLE_PARTS))
        part_count = int(rng.integers(minimum, maximum + 1))
        sample_next_part = partial(
            sample_part, self.meshes, rng, generic=self.generic, standing=is_table, fine=self.fine
        )
        first_part = sample_next_part()
        if rng.random() < self.copies * (_TABLE_COPIES_FACTOR if is_table else 1):
            parts = [first_part] * part_count
        else:
            parts = [sample_next_part() for _ in range(part_count)]
        return (build_table_scene if is_table else build_bin_scene)(parts, float(first_part.extents.max()), sensor, rng)


@lru_cache(maxsize=1)
def _build_turntable(config: SimulationConfig) -> tuple[Sensor, list[SimulatedScene]]:
    """Return the sensor and one scene for each view. Cached, because all views show the same world."""
    rng = np.random.default_rng([config.seed, 3])
    sensor = select_sensor(config.sensor, rng)
    return sensor, build_turntable_scenes(
        sample_part(config.meshes, rng, generic=config.generic), config.count, sensor, rng
    )
