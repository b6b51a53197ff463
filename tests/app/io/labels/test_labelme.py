import json

import numpy as np
from scenes import LEFT, create_mask, load_stored_labels


def test_import_reads_polygon_and_rectangle(cli, scan_directory, tmp_path):
    shapes = [
        {"label": "nut", "points": [[20, 30], [59.9, 30], [59.9, 69.9], [20, 69.9]], "shape_type": "polygon"},
        {"label": "bolt", "points": [[140, 90], [90, 50]], "shape_type": "rectangle"},
    ]
    (tmp_path / "a.json").write_text(json.dumps({"shapes": shapes, "imageHeight": 121, "imageWidth": 161}))
    cli("import", scan_directory, tmp_path / "a.json")
    labels = load_stored_labels(scan_directory, "a")
    np.testing.assert_array_equal(labels.get("parts"), create_mask(LEFT, value=1))
    assert (labels.metadata["parts"].classes, labels.metadata["parts"].boxes) == (
        {1: "nut", 2: "bolt"},
        {2: (90, 50, 50, 40)},
    )
