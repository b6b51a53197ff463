import numpy as np
from steel_pins import create_pin_mesh

from scanmend.app.simulation.part_library import SceneMesh
from scanmend.app.simulation.scenes import build_bin_scene
from scanmend.app.simulation.sensors import Sensor
from scanmend.app.simulation.shiny_scanner import scan_shiny_scene


def test_scan_shiny_scene_loses_points_on_metal():
    mesh, sensor = create_pin_mesh(), Sensor(128, 96, 200, 0.2, 0.1, 0, 1, 0)
    parts = [SceneMesh("pin", np.array(mesh.vertices), np.array(mesh.faces))] * 4
    scene = build_bin_scene(parts, 0.03, sensor, np.random.default_rng(0))

    def measure_valid_fraction(metal_probability):
        results = (scan_shiny_scene(scene, sensor, metal_probability, np.random.default_rng(seed)) for seed in range(5))
        return np.mean([scan.valid[instance_ids > 0].mean() for scan, instance_ids in results])

    assert measure_valid_fraction(1) < 0.8 * measure_valid_fraction(0)
