"""Three-way merges between copies of a project."""

import os
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from directory_contents import read_files
from distinct_scans import write_distinct_scans
from scenes import LEFT, OUTLIER, RIGHT, create_block_ids, create_mask, load_stored_labels, write_labels, write_png

from scanmend import Project
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.workflows.merge import merge_projects
from scanmend.app.workflows.migrate import migrate_store

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture
def copies(tmp_path):
    """Two copies of a project in which `a` and `b` have artefacts."""
    for name in write_distinct_scans(tmp_path / "ours", "abc")[:2]:
        write_labels(tmp_path / "ours", name, artefacts=create_mask(OUTLIER))
    return tmp_path / "ours", shutil.copytree(tmp_path / "ours", tmp_path / "theirs")


def count_artefacts(directory, name):
    return np.count_nonzero(load_stored_labels(directory, name).get("artefacts"))


def set_pixel(directory, layer, index):
    project = Project(directory)
    labels = project.read_stored_labels(project.items[0])
    labels.set_pixels(layer, np.array([index]), 1 if layer == "parts" else 255, labels.metadata[layer])
    labels.commit_step()
    project.save_labels(project.items[0], labels)


def test_merge_takes_their_layers_notes_and_classes_by_content(copies, cli):
    ours, theirs = copies
    write_labels(ours, "a", parts=create_block_ids())
    write_labels(ours, "b", artefacts=create_mask(RIGHT))
    write_labels(theirs, "a", status="submitted", artefacts=create_mask(LEFT))
    write_labels(theirs, "c", artefacts=create_mask(LEFT))
    for directory, word, split in ((ours, "nut", "train"), (theirs, "bolt", "test")):
        project = Project(directory)
        project.add_tags(project.items[0], word)
        project.add_comment(project.items[0], word)
        project.pin_split(project.items[:1], split)
        project.settings.colours[word] = "#111111"
        project.save_settings()
    (ours / "c.png").rename(ours / "z.png")
    their_files = read_files(theirs)

    assert "into 2 items" in cli("merge", ours, theirs).out
    assert [count_artefacts(ours, name) for name in "abz"] == [1600, 2000, 1600]
    labels, project = load_stored_labels(ours, "a"), Project(ours)
    assert {layer: entry.status for layer, entry in labels.metadata.items()} == {
        "artefacts": "submitted",
        "parts": "approved",
    }
    notes = project.read_notes(project.items[0])
    assert (notes.tags, len(notes.comments), notes.split) == (("bolt", "nut"), 2, "test")
    assert list(project.class_colours) == ["nut", "bolt"]
    labels.undo()
    np.testing.assert_array_equal(labels.get("artefacts"), create_mask(OUTLIER))
    assert read_files(theirs) == their_files


@pytest.mark.parametrize(("prefer", "expected_count"), [("ours", 1600), ("theirs", 2000)])
def test_merge_keeps_conflict_until_one_is_preferred(copies, cli, prefer, expected_count):
    ours, theirs = copies
    write_labels(ours, "a", artefacts=create_mask(LEFT))
    write_labels(theirs, "a", artefacts=create_mask(RIGHT))
    assert "artefacts of a.png" in cli("merge", ours, theirs, status=1).err
    project = Project(ours)
    [conflict] = project.list_conflicts(project.items[0])
    assert (count_artefacts(ours, "a"), np.count_nonzero(project.read_conflict(project.items[0], conflict)[0])) == (
        1600,
        2000,
    )
    cli("merge", ours, theirs, "--prefer", prefer)
    cli("merge", ours, theirs)
    cli("merge", theirs, ours)
    assert count_artefacts(ours, "a") == count_artefacts(theirs, "a") == expected_count
    assert project.list_conflicts(project.items[0]) == []


def test_merge_ignores_edit_that_was_undone(copies, cli):
    ours, theirs = copies
    write_labels(ours, "a", artefacts=create_mask(LEFT))
    write_labels(ours, "a", artefacts=create_mask(OUTLIER))
    write_labels(theirs, "a", artefacts=create_mask(RIGHT))
    cli("merge", ours, theirs)
    assert count_artefacts(ours, "a") == 2000


def test_merge_names_and_skips_damaged_newer_and_unmatched(copies, cli):
    ours, theirs = copies
    write_png(theirs / "d.png", np.full((121, 161), 900, np.uint16))
    for name in "abcd":
        write_labels(theirs, name, artefacts=create_mask(LEFT), parts=create_block_ids())
    damaged_path = theirs / ".scanmend/labels/a.png.layers/artefacts.h5"
    damaged_path.write_bytes(damaged_path.read_bytes()[:-1] + b"?")
    with h5py.File(theirs / ".scanmend/labels/b.png.layers/artefacts.h5", "r+") as file:
        file.attrs["version"] = 99
    (theirs / ".scanmend/labels/c.png.layers/0.note.json").write_text("{")
    output = cli("merge", ours, theirs, status=1)
    assert all(text in output.err for text in (str(damaged_path), "newer Scanmend", "0.note.json"))
    assert "(1): d.png" in output.out
    assert [count_artefacts(ours, name) for name in "abc"] == [20, 20, 1600]
    assert "parts" in load_stored_labels(ours, "a").metadata
    assert "same project" in cli("merge", ours, ours, status=1).err


@pytest.mark.parametrize("name", ["project-1", "project-2", "project-3"])
def test_merge_and_migrate_preserve_released_project(tmp_path, cli, name):
    def read_layers(directory):
        project = Project(directory)
        return {
            (item.name, layer): (metadata, labels.values[layer].tobytes(), sorted(labels.orphaned_masks))
            for item in project.all_items
            for labels in [project.read_stored_labels(item)]
            for layer, metadata in labels.metadata.items()
        }

    released, migrated, unlabelled = (shutil.copytree(FIXTURES / name, tmp_path / copy) for copy in "abc")
    shutil.rmtree(unlabelled / ".scanmend/labels")
    released_files = read_files(released)
    cli("migrate", migrated)
    cli("merge", unlabelled, released)
    assert read_layers(migrated) == read_layers(unlabelled) == read_layers(released)
    assert {path.parent.suffix for path in migrated.rglob("*.h5")} == {".layers"}
    first, second = (Project(directory) for directory in (released, migrated))
    for old_item, new_item in zip(first.all_items, second.all_items, strict=True):
        assert len(first.labels(old_item).undo_stack) == len(second.labels(new_item).undo_stack)
    assert "into 0 items" in cli("merge", migrated, released).out
    assert read_files(released) == released_files


def run_git(directory, *arguments):
    command = ["git", "-C", directory, "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments]
    environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    return subprocess.run(command, check=True, capture_output=True, text=True, env=environment).stdout


def commit_files(directory, *switch_arguments):
    """Commit all files, on the branch that the git command `switch_arguments` creates."""
    run_git(directory, *switch_arguments)
    run_git(directory, "add", ".")
    run_git(directory, "commit", "-m", "change")


@pytest.mark.parametrize(
    ("name", "migrated_layers"),
    [("project-1", ()), ("project-1", ("parts",)), ("project-1", ("artefacts", "parts")), ("projected-cloud", ())],
)
def test_git_merges_different_layers_of_released_project(tmp_path, name, migrated_layers):
    """Each layer is edited in a branch, which first converts the store if the layer is in `migrated_layers`."""
    directory = shutil.copytree(FIXTURES / name, tmp_path / "project")
    commit_files(directory, "init", "-b", "base")
    Project(directory).record_moves()
    assert run_git(directory, "status", "--porcelain") == ""
    for layer in ("artefacts", "parts"):
        run_git(directory, "switch", "base")
        if layer in migrated_layers:
            migrate_store(Project(directory))
        set_pixel(directory, layer, 0)
        Project(directory).add_tags(Project(directory).items[0], layer)
        commit_files(directory, "switch", "-c", layer)
    run_git(directory, "merge", "artefacts", "-m", "merge")
    assert "local/" not in run_git(directory, "ls-files")
    project = Project(directory)
    labels = project.labels(project.items[0])
    assert (labels.values["artefacts"].flat[0], labels.values["parts"].flat[0]) == (255, 1)
    assert project.read_notes(project.items[0]).tags == ("artefacts", "parts")
    assert project.list_conflicts(project.items[0]) == []


def test_git_merges_adjacent_settings(copies):
    directory = copies[0]
    for field, key, value, arguments in (
        ("colours", "nut", "#111111", ("init", "-b", "base")),
        ("cameras", "a.png", (100, 100, 80, 60), ("switch", "-c", "cameras")),
        ("units", "a.png", 0.002, ("switch", "-c", "units")),
    ):
        if field != "colours":
            run_git(directory, "switch", "base")
        project = Project(directory)
        getattr(project.settings, field)[key] = value
        project.save_settings()
        commit_files(directory, *arguments)
    run_git(directory, "merge", "cameras", "-m", "merge")
    settings = Project(directory).settings
    assert (settings.cameras["a.png"][0], settings.units["a.png"]) == (100, 0.002)


def test_merge_takes_edit_of_cloud_layer_that_ours_only_converted(tmp_path):
    ours, theirs = (shutil.copytree(FIXTURES / "projected-cloud", tmp_path / name) for name in ("ours", "theirs"))
    set_pixel(ours, "parts", 0)
    set_pixel(theirs, "artefacts", 0)
    assert merge_projects(Project(ours), theirs).errors == []
    labels = Project(ours).labels(Project(ours).items[0])
    assert (labels.values["artefacts"][0], labels.values["parts"][0]) == (255, 1)


def test_save_ignores_concurrent_edit_of_cloud_layer_that_it_only_converted(tmp_path):
    project = Project(shutil.copytree(FIXTURES / "projected-cloud", tmp_path / "project"))
    item = project.items[0]
    labels = project.read_stored_labels(item)
    set_pixel(project.directory, "artefacts", 0)
    labels.set_pixels("parts", np.array([0]), 1, labels.metadata["parts"])
    project.save_labels(item, labels)
    labels = project.labels(item)
    assert (labels.values["artefacts"][0], labels.values["parts"][0], project.list_conflicts(item)) == (255, 1, [])


@pytest.mark.parametrize("seed", range(int(os.environ.get("SCANMEND_MERGE_SEEDS", "3"))))
def test_random_edits_merged_both_ways_lose_no_layer(tmp_path, seed):
    """The reference model has, for each copy and layer, the edits that it knows and those that were replaced."""
    rng = np.random.default_rng(seed)
    for index in range(2):
        write_png(tmp_path / f"0/{index}.png", np.full((8, 8), 1000 + index, np.uint16))
    directories = tmp_path / "0", shutil.copytree(tmp_path / "0", tmp_path / "1")
    projects = [Project(directory) for directory in directories]
    keys = [(index, layer) for index in range(2) for layer in ("artefacts", "parts")]
    known, replaced = ([{key: set() for key in keys} for _ in projects] for _ in range(2))
    deleted_keys = set()

    def read_edit_ids(side, key):
        """Return the number of the edit that made each stored version, the current one first. 0 is a deletion."""
        project, layer = projects[side], key[1]
        item = project.items[key[0]]
        conflicts = [conflict for conflict in project.list_conflicts(item) if conflict.layer == layer]
        versions = [project.labels(item).get(layer), *(project.read_conflict(item, entry)[0] for entry in conflicts)]
        return [0 if values is None else np.count_nonzero(values) for values in versions], conflicts

    def merge_into(side):
        merge_projects(projects[side], directories[1 - side])
        for key in keys:
            known[side][key] |= known[1 - side][key]
            replaced[side][key] |= replaced[1 - side][key]

    for edit_id in range(1, 21):
        side, key, action = (
            rng.integers(2),
            keys[rng.integers(4)],
            rng.choice(["edit"] * 5 + ["delete", "resolve", "merge", "merge"]),
        )
        project, (edit_ids, conflicts) = projects[side], read_edit_ids(side, key)
        item = project.items[key[0]]
        if action == "merge":
            merge_into(side)
        elif action == "resolve":
            for conflict in conflicts:
                project.resolve_conflict(item, conflict)
            replaced[side][key].update(edit_ids[1:])
        else:
            labels = project.labels(item)
            if action == "delete":
                labels.clear_layer(key[1])
                deleted_keys.add(key)
            else:
                labels.assign_layer(key[1], 255 * (np.arange(64).reshape(8, 8) < edit_id), LayerMetadata("drawn"))
                known[side][key].add(edit_id)
            labels.commit_step()
            project.save_labels(item, labels)
            replaced[side][key].add(edit_ids[0])
    merge_into(0)
    merge_into(1)
    for side in range(2):
        for key in keys:
            stored_ids, expected_ids = set(read_edit_ids(side, key)[0]) - {0}, known[side][key] - replaced[side][key]
            assert stored_ids >= expected_ids if key in deleted_keys else stored_ids == expected_ids
    files = [read_files(directory / ".scanmend/labels") for directory in directories]
    merge_into(0)
    merge_into(1)
    assert [read_files(directory / ".scanmend/labels") for directory in directories] == files
