"""Saves write only what changed, and never discard another process's save."""

import numpy as np
import pytest
from scenes import LEFT, OUTLIER, RIGHT, create_block_ids, create_mask, load_stored_labels, write_labels

from scanmend import Project
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.editing.layer_editor import LayerEditor
from scanmend.app.project.record_writer import StaleLabelsError


def read_tracked_files(directory):
    paths = [path for path in (directory / ".scanmend").rglob("*") if path.is_file() and "local" not in path.parts]
    return {path.name: (path.stat().st_ino, path.read_bytes()) for path in paths}


@pytest.fixture
def opened(scan_directory):
    """A project with the labels of `a`, which has artefacts and parts."""
    write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER), parts=create_block_ids())
    project = Project(scan_directory)
    return project, project.items[0], project.labels(project.items[0])


def test_save_replaces_only_changed_layer(opened, scan_directory):
    project, item, labels = opened
    before = read_tracked_files(scan_directory)
    project.record_moves()
    project.save_labels(item, labels)
    assert read_tracked_files(scan_directory) == before
    labels.assign_layer("artefacts", create_mask(LEFT), LayerMetadata("drawn"))
    labels.commit_step()
    project.save_labels(item, labels)
    assert [name for name, entry in read_tracked_files(scan_directory).items() if entry != before[name]] == [
        "artefacts.h5"
    ]


def test_save_retains_layer_that_other_process_changed(opened, scan_directory):
    project, item, labels = opened
    assert project.pop_changed_items(project.items) == []
    labels.clear_layer("parts")
    project.save_labels(item, labels)
    assert project.pop_changed_items(project.items) == []
    write_labels(scan_directory, "a", artefacts=create_mask(LEFT))
    write_labels(scan_directory, "c", artefacts=create_mask(LEFT))
    labels.undo()
    project.save_labels(item, labels)
    stored = load_stored_labels(scan_directory, "a")
    np.testing.assert_array_equal(stored.get("artefacts"), create_mask(LEFT))
    np.testing.assert_array_equal(stored.get("parts"), create_block_ids())
    project.list_items()
    assert [changed.name for changed in project.pop_changed_items(project.items)] == ["a.png", "c.png"]
    assert project.has_other_layers(item, labels.saved_layers)
    assert not project.has_other_layers(item, stored.saved_layers)


def test_stale_save_raises_or_keeps_conflict(opened, scan_directory):
    project, item, labels = opened
    write_labels(scan_directory, "a", artefacts=create_mask(LEFT))
    labels.assign_layer("artefacts", create_mask(RIGHT), LayerMetadata("drawn"))
    with pytest.raises(StaleLabelsError, match=r"artefacts labels of a\.png were changed"):
        project.save_labels(item, labels)
    np.testing.assert_array_equal(project.labels(item).get("artefacts"), create_mask(LEFT))

    project.save_labels(item, labels, keep_conflicts=True)
    [conflict] = project.list_conflicts(item)
    np.testing.assert_array_equal(project.read_conflict(item, conflict)[0], create_mask(LEFT))
    project.resolve_conflict(item, conflict)
    assert project.list_conflicts(item) == []
    assert not list(scan_directory.rglob("*conflict*"))
    np.testing.assert_array_equal(project.labels(item).get("artefacts"), create_mask(RIGHT))


def test_save_records_labeller_and_reviewer(scan_directory, monkeypatch):
    def act_as(author, action):
        monkeypatch.setenv("SCANMEND_AUTHOR", author)
        project = Project(scan_directory)
        labels = project.labels(project.items[0])
        action(labels)
        labels.commit_step()
        project.save_labels(project.items[0], labels)
        metadata = load_stored_labels(scan_directory, "a").metadata["artefacts"]
        return metadata.status, metadata.author, metadata.reviewer

    def draw(window):
        return lambda labels: labels.assign_layer("artefacts", create_mask(window), LayerMetadata("drawn"))

    def set_status(status):
        return lambda labels: LayerEditor(labels, "artefacts").set_review_status(status)

    assert act_as("first", draw(LEFT)) == ("draft", "first", "")
    assert act_as("second", set_status("submitted")) == ("submitted", "first", "")
    assert act_as("second", set_status("approved")) == ("approved", "first", "second")
    assert act_as("third", draw(RIGHT)) == ("draft", "third", "")
    assert act_as("third", lambda labels: labels.undo()) == ("approved", "first", "second")
    assert act_as("fourth", lambda labels: labels.values["artefacts"].fill(0))[1] == "fourth"
