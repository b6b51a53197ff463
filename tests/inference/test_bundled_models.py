import subprocess
import sys

import numpy as np
import pytest

from scanmend import Project, Scan, evaluate, load_model
from scanmend.app.simulation.config import SimulationConfig
from scanmend.resources import MODELS


@pytest.fixture(scope="module", params=["artefacts", "parts"])
def model(request):
    return load_model(request.param)


def test_predict_outperforms_baseline_on_unseen_scans(model, simulated_bin_directory):
    baseline = load_model("components" if model.name == "artefacts" else "clustering")
    model_score, baseline_score = (
        next(iter(evaluate(Project(simulated_bin_directory), candidate).mean.values()))
        for candidate in (model, baseline)
    )
    assert model_score > max(baseline_score + 0.1, 0.75)


def test_predict_is_invariant_to_depth_unit(model, simulated_bin_directory):
    scan = Project(simulated_bin_directory).read(Project(simulated_bin_directory).items[0])
    metres, eighths = (model.predict(Scan.from_depth(scan.depth, scan.camera, depth_scale=unit)) for unit in (1, 8))
    assert ((metres.values > 0) != (eighths.values > 0)).sum() < 0.02 * (metres.values > 0).sum()


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (37, 1), (3, 5), (131, 77)])
@pytest.mark.parametrize("fill", [np.nan, 0, 1, "noise"])
def test_predict_accepts_degenerate_scans(model, shape, fill):
    depth = np.random.default_rng(0).uniform(-1, 3, shape) if fill == "noise" else np.full(shape, float(fill))
    scan = Scan.from_depth(depth)
    prediction = model.predict(scan)
    assert prediction.values.shape == shape
    assert not prediction.values[~scan.valid].any()
    assert np.isfinite(prediction.probability).all()


def test_predict_finds_no_parts_in_empty_bin():
    scan = (
        SimulationConfig("bin", seed=5, sensor="industrial-binned", parts=(0, 0), artefacts=(0, 0))
        .simulate_scan(0)
        .scan
    )
    assert (load_model("parts").predict(scan).values > 0).mean() < 0.002


def test_bundled_models_total_under_40_megabytes():
    assert 0 < sum(path.stat().st_size for path in MODELS.glob("*/*")) < 40e6


def test_predict_with_cached_graphs_does_not_import_torch(scan_directory, tmp_path):
    code = f"import sys, scanmend; scan = scanmend.read_scan({str(scan_directory / 'a.png')!r}); " + "; ".join(
        [
            *(f"scanmend.load_model('{task}').predict(scan)" for task in ("artefacts", "parts")),
            "print('torch' in sys.modules)",
        ]
    )
    results = [
        subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, text=True, check=True) for _ in range(2)
    ]
    assert results[1].stdout == "False\n"
