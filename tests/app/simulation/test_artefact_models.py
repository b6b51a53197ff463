import numpy as np
import pytest

from scanmend.app.simulation.artefact_models import ARTEFACT_MODELS
from scanmend.app.simulation.config import SimulationConfig


def simulate_bin(kind, artefact_fraction):
    config = SimulationConfig(
        "bin", seed=3, sensor="industrial-binned", parts=(6, 6), kinds=(kind,), artefacts=(artefact_fraction,) * 2
    )
    return config.simulate_scan(0)


@pytest.mark.parametrize("kind", ARTEFACT_MODELS)
def test_artefact_model_displaces_points_from_clean_surface(kind):
    clean, corrupted = simulate_bin(kind, 0), simulate_bin(kind, 0.03)
    assert not clean.artefacts.any()
    assert set(np.unique(corrupted.kinds)) == {0, list(ARTEFACT_MODELS).index(kind) + 1}
    is_valid = clean.scan.valid & corrupted.scan.valid
    error_footprints = np.abs(clean.scan.depth - corrupted.scan.depth) * clean.scan.camera.fx / clean.scene.distance
    assert np.percentile(error_footprints[is_valid & (corrupted.artefacts == 0)], 99) < 2
    assert error_footprints[is_valid & (corrupted.artefacts == 255)].min() > 1.5
