import json

import pytest
from objects import create_ground_truth_grid, write_binvox, write_image_set
from prediction_files import create_labelled_project, write_predictions
from scenes import OUTLIER, create_mask, write_png

from scanmend import evaluate, load_model


@pytest.mark.parametrize(("task", "metric"), [("artefacts", "recall"), ("parts", "overlap_recall")])
def test_evaluate_counts_missing_prediction_as_miss(tmp_path, scan_directory, task, metric):
    project = create_labelled_project(scan_directory)
    result = evaluate(project, load_model(write_predictions(tmp_path / "partial", task, "a"), task, project))
    assert result.mean[metric] == 0.5
    assert result.to_json()["without_prediction"] == ["b.png"]
    assert not result.report.errors and "no prediction for 1 of 2 scans" in result.report.notes[0]


def test_evaluate_counts_missing_grid_as_miss(tmp_path, cli):
    for name in ("chair", "table"):
        write_binvox(write_image_set(tmp_path / "sets" / name) / "model.binvox", create_ground_truth_grid())
    (tmp_path / "grids").mkdir()
    write_binvox(tmp_path / "grids/chair.binvox", create_ground_truth_grid())
    output = cli("evaluate", tmp_path / "sets", "--task", "voxels", "--model", tmp_path / "grids", "--json").out
    assert json.loads(output)["mean"]["recall"] == 0.5


def test_evaluate_counts_failed_prediction_as_miss_and_error(tmp_path, scan_directory):
    project = create_labelled_project(scan_directory)
    directory = write_predictions(tmp_path / "predictions", "artefacts", "a")
    write_png(directory / "b.artefacts.png", create_mask(OUTLIER)[:50])
    result = evaluate(project, load_model(directory, "artefacts", project))
    assert result.mean["recall"] == 0.5
    assert "161 x 50" in result.report.errors[0]
