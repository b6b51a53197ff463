import re
from pathlib import Path

import numpy as np
import pytest
import torch
from distinct_scans import write_distinct_scans
from scenes import LEFT, OUTLIER, create_block_ids, create_mask

from scanmend import Project, ScanDataset, ScanmendError


@pytest.fixture
def project(tmp_path):
    """Scans a, b and c have approved parts, and d has a draft."""
    write_distinct_scans(tmp_path, "abcd")
    project, ids = Project(str(tmp_path)), create_block_ids()
    ids[OUTLIER] = 65535
    for item in project:
        status = "draft" if item.stem == "d" else "approved"
        project.write_labels(item, "parts", ids, classes={1: "nut", 2: "bolt"}, status=status)
    return project


def list_stems(dataset):
    return [item.stem for item in dataset.items]


def test_getitem_returns_tensors_that_loader_batches(project):
    dataset = ScanDataset(project, task="parts")
    batch = next(iter(torch.utils.data.DataLoader(dataset, batch_size=3)))
    assert (list_stems(dataset), dataset.classes) == (["a", "b", "c"], ["bolt", "nut"])
    np.testing.assert_array_equal(batch["depth"][1], project.read(project["b"]).depth)
    assert [batch["labels"][0][region].unique().tolist() for region in (LEFT, OUTLIER)] == [[1], [-100]]
    assert batch["class_labels"][0][LEFT].unique().tolist() == [2]


def test_getitem_maps_mask_to_class_indices(project):
    project.write_labels(
        project[0], "artefacts", create_mask(LEFT) + create_mask(OUTLIER, value=128), status="approved"
    )
    labels = ScanDataset(project, task="artefacts")[0]["labels"]
    assert (labels[LEFT].unique().tolist(), labels.unique().tolist(), labels.dtype) == ([1], [-100, 0, 1], torch.int64)


def test_dataset_omits_test_items_unless_requested(project):
    project.pin_split([project["a"]], "test")
    project.pin_split([project["b"]], "validation")
    stems = [list_stems(ScanDataset(project, split=split)) for split in (None, "train", "validation", "test")]
    assert stems == [["b", "c"], ["c"], ["b"], ["a"]]


def test_dataset_at_snapshot_ignores_later_edits(project):
    project.create_snapshot("v1")
    current, frozen = ScanDataset(project), ScanDataset(project, snapshot="v1")
    project.set_classes(project[0], {1: "bolt"})
    assert (project.get_status(project[0], "parts"), project.get_classes(project[0])) == (
        "draft",
        {1: "bolt", 2: "bolt"},
    )
    assert frozen[0]["class_labels"][LEFT].unique().tolist() == [2]
    with pytest.raises(ScanmendError, match="no longer approved"):
        current[0]


def test_write_labels_protects_approved_labels(project):
    empty_ids = np.zeros_like(create_block_ids())
    with pytest.raises(ScanmendError, match="overwrite=True"):
        project.write_labels(project[0], "parts", empty_ids)
    project.write_labels(project[0], "parts", empty_ids, overwrite=True)
    assert list_stems(ScanDataset(project)) == ["b", "c"]


def test_manual_example_trains_and_scores_test_item(tmp_path, monkeypatch):
    write_distinct_scans(tmp_path / "scans", "abc")
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[4] / "docs/python.md").read_text()
    variables = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], variables)
    result = variables["evaluation"].to_json()
    assert list_stems(variables["dataset"]) == ["b", "c"]
    assert ([Path(row["name"]).stem for row in result["items"]], result["snapshot"]) == (["a"], "v1")
    assert (result["without_prediction"], variables["loss"].isfinite()) == ([], True)
