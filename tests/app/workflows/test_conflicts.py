import shutil

import numpy as np
import pytest
from scenes import LEFT, RIGHT, create_mask, write_labels

from scanmend import Project, ScanmendError
from scanmend.app.workflows.conflicts import compare_versions, settle_conflict
from scanmend.app.workflows.merge import merge_projects


@pytest.fixture
def comparison(scan_directory, tmp_path, monkeypatch):
    other_directory = shutil.copytree(scan_directory, tmp_path / "other")
    monkeypatch.setenv("SCANMEND_AUTHOR", "them")
    write_labels(other_directory, "a", status="submitted", artefacts=create_mask(RIGHT))
    monkeypatch.setenv("SCANMEND_AUTHOR", "us")
    write_labels(scan_directory, "a", artefacts=create_mask(LEFT))
    with Project(scan_directory) as project:
        merge_projects(project, other_directory)
        loaded = project.load_item(project.items[0])
        return compare_versions(
            project, loaded.item, loaded.sample, loaded.labels, *project.list_conflicts(loaded.item)
        )


@pytest.mark.parametrize(
    ("taken_indices", "region", "signature"), [([], LEFT, ("approved", "us")), ([0, 1], RIGHT, ("submitted", "them"))]
)
def test_settle_retains_status_and_author_of_whole_version(
    scan_directory, comparison, taken_indices, region, signature
):
    with Project(scan_directory) as project:
        settle_conflict(project, comparison, taken_indices)
        labels = project.labels(comparison.item)
        assert not project.list_conflicts(comparison.item)
    np.testing.assert_equal(labels.values["artefacts"], create_mask(region))
    assert (labels.metadata["artefacts"].status, labels.metadata["artefacts"].author) == signature


def test_settle_rejects_labels_that_changed_since_comparison(scan_directory, comparison):
    write_labels(scan_directory, "a", artefacts=create_mask())
    with Project(scan_directory) as project:
        with pytest.raises(ScanmendError, match="have changed"):
            settle_conflict(project, comparison, [0])
        assert project.list_conflicts(comparison.item)
