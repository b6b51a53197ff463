"""Generate the fixed simulated datasets that the other benchmarks read: `simulated_sets MESHES SETS`.

MESHES contains `train/` and `test/`. The settings were fixed before any model was scored on them; do not change them.
"""

import itertools
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from scanmend.app.core.camera import transform_points
from scanmend.app.io.meshes.triangles import find_meshes
from scanmend.app.simulation.config import SimulationConfig
from scanmend.app.simulation.output import format_scan_name, save_simulated_scan
from scanmend.app.simulation.ray_casting import RayCaster
from scanmend.app.simulation.scanner import SimulatedScan
from scanmend.app.simulation.sensors import SENSORS
from scanmend.app.utils.atomic_write import write_json
from scanmend.inference.label_values import ARTEFACT

TUNING_SCANS_PER_SENSOR = 6
TEST_SCANS_PER_SENSOR = 40
BIN_COUNT = 200
_RAY_STRIDE_PX = 2


def simulate_artefact_scans(
    mesh_paths: tuple[Path, ...], seed: int, scans_per_sensor: int
) -> Iterator[tuple[str, SimulatedScan]]:
    """Yield, with a file stem, each sensor's first scans in which 0.1% to 10% of the points are artefacts."""
    for seed_offset, sensor in enumerate(SENSORS):
        config = SimulationConfig(
            seed=seed + seed_offset, sensor=sensor, meshes=mesh_paths, parts=(1, 60), artefacts=(0.001, 0.15)
        )
        accepted_scans = (
            simulated
            for simulated in map(config.simulate_scan, itertools.count())
            if 0.001 <= (simulated.artefacts == ARTEFACT).sum() / simulated.scan.valid.sum() <= 0.1
        )
        for index, simulated in enumerate(itertools.islice(accepted_scans, scans_per_sensor)):
            yield f"{sensor}-{index:02d}", simulated


def compute_visible_fractions(simulated: SimulatedScan) -> dict[int, float]:
    """Return, by instance id, each part's pixel count divided by the count that it would have with no occlusion."""
    scene, camera = simulated.scene, simulated.scan.camera
    visible_areas = np.bincount(simulated.parts.ravel(), minlength=len(scene.parts) + 1)
    fractions = {}
    for instance_id, part in enumerate(scene.parts, 1):
        vertices_camera = transform_points(np.linalg.inv(scene.pose), part.world_vertices)
        pixels = camera.project_points(vertices_camera).clip(-500, 2500)
        columns, rows = np.meshgrid(
            *(np.arange(np.floor(axis.min()), axis.max() + _RAY_STRIDE_PX, _RAY_STRIDE_PX) for axis in pixels.T)
        )
        rays = camera.unproject_pixels(columns, rows, np.ones(rows.shape, np.float32))
        is_hit = RayCaster(replace(scene, parts=[part], background=[])).cast_rays(np.zeros(3), rays)[1] >= 0
        fractions[instance_id] = float(visible_areas[instance_id] / max(_RAY_STRIDE_PX**2 * is_hit.sum(), 1))
    return fractions


def main(mesh_directory: Path, output_directory: Path) -> None:
    """Write the projects `tuning`, `artefacts` and `bins` under `output_directory`."""
    training_paths, test_paths = find_meshes(mesh_directory / "train"), find_meshes(mesh_directory / "test")
    for name, scans in (
        ("tuning", simulate_artefact_scans(training_paths, 800, TUNING_SCANS_PER_SENSOR)),
        ("artefacts", simulate_artefact_scans(test_paths, 900, TEST_SCANS_PER_SENSOR)),
    ):
        for stem, simulated in scans:
            save_simulated_scan(output_directory / name, stem, simulated)
    config = SimulationConfig("bin", seed=950, meshes=test_paths, parts=(20, 60), copies=0)
    for index in range(BIN_COUNT):
        stem, simulated = format_scan_name(index), replace(config, copies=index % 2).simulate_scan(index)
        save_simulated_scan(output_directory / "bins", stem, simulated)
        write_json(output_directory / "bins/truth" / f"{stem}.visible.json", compute_visible_fractions(simulated))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
