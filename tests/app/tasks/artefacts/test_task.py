import csv
import json

import numpy as np
from scenes import LEFT, OUTLIER, create_blocks_depth, create_mask, write_block_scans, write_labels, write_png

from scanmend import Project, load_model
from scanmend.app.core.layer_metadata import LayerMetadata

MODEL_OPTIONS = "--task", "artefacts", "--model", "components"


def test_evaluate_excludes_drafts_and_accepted_predictions(cli, tmp_path):
    directory = write_block_scans(tmp_path / "scans")
    write_labels(directory, "a", artefacts=create_mask(OUTLIER, np.s_[0, 20:40]))
    write_labels(directory, "b", status="draft", artefacts=create_mask(LEFT))
    with Project(directory) as project:
        metadata = LayerMetadata("prediction", "approved", load_model("components").id)
        project.replace_layers(project.items[2], {"artefacts": (create_mask(OUTLIER), metadata)})
    result = json.loads(cli("evaluate", directory, *MODEL_OPTIONS, "--json").out)
    assert result["items"] == [{"name": "a.png", "iou": 0.5, "precision": 1, "recall": 0.5}]
    assert result["mean"]["iou"] == 0.5
    assert [row["name"] for row in result["own_prediction"]] == ["c.png"]


def test_evaluate_escapes_names_in_reports(cli, tmp_path):
    directory = write_block_scans(tmp_path / "scans")
    write_png(directory / "=1+<b>.png", create_blocks_depth())
    write_labels(directory, "=1+<b>", artefacts=create_mask(OUTLIER))
    cli("evaluate", directory, *MODEL_OPTIONS, "--csv", tmp_path / "r.csv", "--html", tmp_path / "r.html")
    assert list(csv.reader((tmp_path / "r.csv").read_text().splitlines()))[1][:2] == ["'=1+<b>.png", "1.0000"]
    html = (tmp_path / "r.html").read_text()
    assert "=1+&lt;b&gt;.png" in html and "=1+<b>" not in html
    assert html.count("data:image/png") == 3
