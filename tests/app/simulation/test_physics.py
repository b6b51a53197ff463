import numpy as np

from scanmend.app.simulation.config import SimulationConfig
from scanmend.app.simulation.containers import Bin, build_box
from scanmend.app.simulation.physics import drop_parts


def test_drop_parts_rest_on_floor_and_on_each_other():
    parts = SimulationConfig("bin", seed=4, sensor="industrial-binned", parts=(25, 25)).simulate_scan(0).scene.parts
    bottom_heights = np.array([part.world_vertices[:, 2].min() for part in parts])
    assert bottom_heights.min() > -0.01
    assert (bottom_heights < 0.004).sum() >= 5
    assert bottom_heights.max() < 0.2


def test_drop_parts_stay_inside_container_walls():
    half_extents = np.full(2, 0.06)
    container = Bin(half_extents, height=0.3, fillet_radius=0, corner_radius=0, flare=0, rim_width=0.01)
    cubes = [build_box("cube", (0, 0, 0), (0.04, 0.04, 0.04))] * 16
    parts = drop_parts(cubes, [], half_extents, container, np.random.default_rng(0))
    assert max(np.abs(part.world_vertices[:, :2]).max() for part in parts) < 0.065
