import numpy as np
import pytest

from scanmend import ScanmendError
from scanmend.app.simulation.config import SimulationConfig


def test_simulate_scan_is_determined_by_seed():
    first, repeated, other = (
        SimulationConfig(seed=seed, sensor="industrial-binned", parts=(6, 6)).simulate_scan(0).scan.depth
        for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, repeated)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("fields", "invalid_value"),
    [
        ({"sensor": "lidar"}, "'lidar'"),
        ({"kinds": ("ghost", "fog")}, "'ghost,fog'"),
        ({"parts": (9, 3)}, "9-3"),
        ({"parts": (1, 301)}, "1-301"),
        ({"artefacts": (0.1, 0.6)}, "10-60%"),
    ],
)
def test_config_rejects_invalid_value(fields, invalid_value):
    with pytest.raises(ScanmendError, match=invalid_value):
        SimulationConfig(**fields)
