import json

import numpy as np
import trimesh
from posed_views import write_wall_views
from scenes import LEFT, OUTLIER, create_mask, load_stored_labels, write_labels

from scanmend import Project


def test_learn_writes_model_and_meshes(cli, tmp_path, rehearsal_cache):
    directory, output_directory = write_wall_views(tmp_path / "views"), tmp_path / "out"
    write_labels(directory, "v2", origin="drawn", artefacts=create_mask(LEFT))
    result = cli("learn", directory, "--out", output_directory, "--minutes", 0.005)
    assert "same object" in result.out
    np.testing.assert_array_equal(load_stored_labels(directory, "v2").get("artefacts"), create_mask(LEFT))
    assert load_stored_labels(directory, "v1").get("artefacts")[OUTLIER].all()
    card = json.loads((output_directory / "model/card.json").read_text())
    assert (len(card["scores"]["held_out"]), len(card["seen"])) == (1, 4)
    for name in ("unfiltered", "before", "after"):
        assert abs(np.median(trimesh.load_mesh(output_directory / f"{name}.ply").vertices[:, 2]) - 1) < 0.01
    assert not Project(directory).settings.models


def test_learn_rejects_two_views(cli, tmp_path):
    result = cli("learn", write_wall_views(tmp_path / "views", 2), "--out", tmp_path / "out", status=1)
    assert "requires 3 overlapping views" in result.err
    assert not (tmp_path / "out").exists()


def test_learn_unknown_model_changes_no_labels(cli, tmp_path):
    directory = write_wall_views(tmp_path / "views")
    cli("learn", directory, "--out", tmp_path / "out", "--from", "missing", status=1)
    assert load_stored_labels(directory, "v0").get("artefacts") is None
