"""Snapshots are immutable, share unchanged data, and can be compared."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from distinct_scans import write_distinct_scans
from scenes import LEFT, OUTLIER, create_block_ids, create_mask, write_labels

from scanmend import Export, Project, ScanDataset, ScanmendError, export
from scanmend.app.project.splits import find_pinned_splits


@pytest.fixture
def directory(tmp_path, cli):
    """A project with the snapshot `v1`, in which `a` and `b` have artefacts, and `b` is a test item."""
    for name in write_distinct_scans(tmp_path / "scans", "abc")[:2]:
        write_labels(tmp_path / "scans", name, artefacts=create_mask(OUTLIER))
    cli("split", tmp_path / "scans", "b.png", "--pin", "test")
    assert "2 labelled items" in cli("snapshot", tmp_path / "scans", "v1").out
    return tmp_path / "scans"


def change_labels(directory):
    write_labels(directory, "a", artefacts=create_mask(LEFT))
    write_labels(directory, "c", parts=create_block_ids())
    project = Project(directory)
    labels = project.labels(project["b.png"])
    labels.clear_layer("artefacts")
    project.save_labels(project["b.png"], labels)
    project.pin_split([project["b.png"]], None)
    project.settings.colours["nut"] = "#111111"
    project.save_settings()


def test_snapshot_is_unaffected_by_edits_and_renames(directory, cli):
    change_labels(directory)
    shutil.rmtree(directory / ".scanmend/labels")
    (directory / "a.png").rename(directory / "z.png")
    view = pickle.loads(pickle.dumps(Project(directory).at_snapshot("v1")))
    for name in ("z.png", "b.png"):
        np.testing.assert_array_equal(view.labels(view[name]).get("artefacts"), create_mask(OUTLIER))
    assert (view.read_metadata(view["c.png"]), view.read_notes(view["b.png"]).split, view.class_colours) == (
        {},
        "test",
        {},
    )
    with pytest.raises(ScanmendError, match="read-only"):
        view.set_status(view["b.png"], "artefacts", "draft")
    for name, message in (("V1", "cannot be changed"), ("../x", "invalid")):
        assert message in cli("snapshot", directory, name, status=1).err
    assert "Choose from v1" in cli("diff", directory, "v2", status=1).err


def test_diff_lists_layers_and_pins(directory, cli):
    def get_pack_size():
        return sum(path.stat().st_size for path in directory.rglob("*.pack"))

    size = get_pack_size()
    cli("snapshot", directory, "same")
    assert get_pack_size() == size
    assert json.loads(cli("diff", directory, "v1", "--json").out) == {"changes": []}
    change_labels(directory)
    cli("snapshot", directory, "v2")
    expected = {
        "changes": [
            {"name": "a.png", "layer": "artefacts", "change": "modified"},
            {"name": "b.png", "layer": "artefacts", "change": "removed"},
            {"name": "c.png", "layer": "parts", "change": "added"},
        ],
        "pins": [{"name": "b.png", "old": "test", "new": None}],
    }
    assert json.loads(cli("diff", directory, "v1", "--json").out) == expected
    assert json.loads(cli("diff", directory, "v1", "v2", "--json").out) == expected
    (directory / "c.png").rename(directory / "z.png")
    (directory / "a.png").unlink()
    assert cli("diff", directory, "v2").out.split() == ["removed", "a.png", "artefacts"]


def test_snapshot_of_released_project_survives_migration(tmp_path, cli):
    directory = shutil.copytree(Path(__file__).parents[2] / "fixtures/project-3", tmp_path / "project")
    cli("snapshot", directory, "v1")
    cli("migrate", directory)
    assert "Nothing has changed" in cli("diff", directory, "v1").out
    project = Project(directory)
    view = project.at_snapshot("v1")
    for item in project.all_items:
        assert view.labels(item).metadata == project.labels(item).metadata
    assert view.read(view.items[1]).camera.fx == 110


def test_snapshot_of_subdirectory_includes_whole_store(directory, cli):
    (directory / "copies").mkdir()
    shutil.copy(directory / "b.png", directory / "copies/b.png")
    write_labels(directory, "copies/b", artefacts=create_mask(LEFT))
    assert "3 labelled items" in cli("snapshot", directory / "copies", "v2").out
    for path in (directory, directory / "copies"):
        assert "Nothing has changed" in cli("diff", path, "v2").out
    view = Project(directory / "copies").at_snapshot("v2")
    assert find_pinned_splits([(view, view.items[0])]) == ["test"]


def test_snapshot_names_deleted_scan(directory, tmp_path):
    (directory / "a.png").unlink()
    report = export(Project(directory).at_snapshot("v1"), Export("png", tmp_path / "out"))
    assert any("a.png is in the snapshot v1, but is missing" in note for note in report.notes)
    with pytest.raises(ScanmendError, match=r"a\.png is in the snapshot v1, but is missing"):
        ScanDataset(Project(directory), "artefacts", snapshot="v1")
