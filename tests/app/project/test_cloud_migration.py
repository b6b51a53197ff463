import shutil
from pathlib import Path

import numpy as np
import pytest

from scanmend import Project

FIXTURE = Path(__file__).parents[2] / "fixtures/projected-cloud"
"""An ellipsoid in millimetres, of which version 0.3 projected 550 points. Its labels are half-spaces."""


@pytest.fixture
def project(tmp_path):
    with Project(shutil.copytree(FIXTURE, tmp_path / "project")) as project:
        yield project


def test_labels_move_from_projected_pixels_to_points(project):
    labels, (x, y, _) = project.labels(project.items[0]), project.read(project.items[0]).points.T
    is_known = labels.values["artefacts"] != 128
    assert is_known.sum() == 550
    assert np.array_equal(labels.values["artefacts"], np.where(is_known, 255 * (x > 0.35), 128))
    assert np.array_equal(labels.values["parts"], np.where(is_known, (y > -0.02) + 2 * (y < -0.08), 65535))
    assert labels.metadata["artefacts"].status == "approved"
    assert labels.metadata["parts"].classes == {1: "lid", 2: "base"}
    expected_pose = [[1, 0, 0, 0.3], [0, 1, 0, -0.05], [0, 0, 1, 0.7], [0, 0, 0, 1]]
    np.testing.assert_allclose(labels.metadata["poses"].attributes[1]["pose"], expected_pose, atol=1e-9)


def test_migrated_labels_keep_undo_history_and_survive_saving(project):
    item = project.items[0]
    labels = project.load_item(item, include_outdated=True).labels
    original_ids = labels.values["parts"].copy()
    labels.undo()
    assert np.array_equal(labels.values["parts"], np.where(original_ids == 2, 0, original_ids))
    labels.undo()
    assert not labels.values["parts"].any()
    project.save_labels(item, labels)
    saved_labels = project.read_stored_labels(item)
    saved_labels.redo()
    saved_labels.redo()
    assert np.array_equal(saved_labels.values["parts"], original_ids)
