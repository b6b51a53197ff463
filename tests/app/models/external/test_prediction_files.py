import json

import numpy as np
import pytest
from scenes import OUTLIER, create_mask, write_png

from scanmend import Project, load_model


def test_evaluate_prediction_directory_names_invalid_items(tmp_path, labelled_directory, cli):
    write_png(tmp_path / "predictions/a.artefacts.png", create_mask(OUTLIER, np.s_[20:24, 70:75]))
    write_png(tmp_path / "predictions/b.artefacts.png", create_mask(OUTLIER)[:50])
    output = cli(
        "evaluate", labelled_directory, "--task", "artefacts", "--model", tmp_path / "predictions", "--json", status=1
    )
    assert json.loads(output.out)["items"][0] == {"name": "a.png", "iou": 0.5, "precision": 0.5, "recall": 1}
    assert "b.png" in output.err and "161 x 50" in output.err
    assert json.loads(output.out)["without_prediction"] == ["b.png", "c.png"]


def test_predict_filters_instances_by_threshold(tmp_path, labelled_directory):
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/a.txt").write_text(
        "0 0.1 0.2 0.4 0.2 0.4 0.6 0.1 0.6 0.9\n0 0.6 0.4 0.9 0.4 0.9 0.7 0.6 0.7 0.3\n"
    )
    project = Project(labelled_directory)
    model, scan = load_model(tmp_path / "labels", "parts", project), project.read(project.items[0])
    assert list(model.predict(scan).scores.values()) == pytest.approx([0.9, 0.3])
    assert [model.at(threshold).predict(scan).values.max() for threshold in (0.2, 0.5, 0.95)] == [2, 1, 0]
