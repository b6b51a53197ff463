"""Labels follow the content of their source, and stay with the original when it is copied."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scenes import (
    LEFT,
    OUTLIER,
    RIGHT,
    create_block_ids,
    create_blocks_depth,
    create_mask,
    load_stored_labels,
    read_png,
    write_camera,
    write_labels,
    write_png,
)

from scanmend import Project
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.editing.layer_editor import LayerEditor

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture
def scans(tmp_path):
    """Four distinct scans. `a` has 20 artefact pixels, `b` has 1,600, `sub/c` has 2,000, and `d` has no labels."""
    directory = tmp_path / "s"
    write_camera(directory)
    for index, name in enumerate(("a", "b", "sub/c", "d")):
        write_png(
            directory / f"{name}.png", create_blocks_depth() + index * (create_blocks_depth() > 0).astype(np.uint16)
        )
    for name, window in (("a", OUTLIER), ("b", LEFT), ("sub/c", RIGHT)):
        write_labels(directory, name, artefacts=create_mask(window))
    return directory


def count_artefacts(directory, name):
    layer = load_stored_labels(directory, name).get("artefacts")
    return None if layer is None else np.count_nonzero(layer)


@pytest.mark.parametrize(
    ("copy_name", "is_replaced_atomically"), [("backup/a", True), ("a (copy)", True), ("sub/a", False), ("e", False)]
)
def test_labels_stay_with_edited_original(scans, copy_name, is_replaced_atomically):
    (scans / "backup").mkdir()
    shutil.copy2(scans / "a.png", scans / f"{copy_name}.png")
    write_png(scans / ("new.png" if is_replaced_atomically else "a.png"), create_blocks_depth() + 9).replace(
        scans / "a.png"
    )
    with Project(scans) as project:
        project.record_moves()
    assert (count_artefacts(scans, "a"), count_artefacts(scans, copy_name)) == (20, None)
    assert load_stored_labels(scans, "a").outdated_layers == ["artefacts"]


def test_labels_of_format_1_stay_with_edited_original(tmp_path):
    directory = shutil.copytree(FIXTURES / "project-1", tmp_path / "project")
    shutil.copy(directory / "a.png", directory / "a.bak.png")
    write_png(directory / "a.png", create_blocks_depth() + 9)
    assert (count_artefacts(directory, "a"), count_artefacts(directory, "a.bak")) == (20, None)


def test_labels_follow_renamed_original_instead_of_copy(scans):
    shutil.copy2(scans / "a.png", scans / "sub/a.png")
    (scans / "a.png").rename(scans / "z.png")
    assert (count_artefacts(scans, "z"), count_artefacts(scans, "sub/a")) == (20, None)


def test_labels_stay_with_extended_image_set(tmp_path):
    for index in range(3):
        write_png(tmp_path / f"thing/{index}.png", np.full((8, 8, 3), index, np.uint8))
    with Project(tmp_path) as project:
        project.replace_layers(
            project.image_sets[0], {"voxels": (np.ones((2, 2, 2)), LayerMetadata("drawn", resolution=2))}
        )
    shutil.copytree(tmp_path / "thing", tmp_path / "other")
    write_png(tmp_path / "thing/3.png", np.full((8, 8, 3), 3, np.uint8))
    project = Project(tmp_path)
    assert [item.name for item in project.image_sets if project.read_stored_metadata(item)] == ["thing"]


def test_labels_follow_rename_and_move(scans):
    (scans / "a.png").rename(scans / "first.png")
    (scans / "sub").rename(scans / "later")
    (scans / "b.png").rename(scans / "later/b2.png")
    assert [count_artefacts(scans, name) for name in ("first", "later/b2", "later/c", "d")] == [20, 1600, 2000, None]
    assert count_artefacts(scans / "later", "b2") == 1600
    assert Project(scans).list_orphaned_labels() == []


def test_labels_follow_swapped_names(scans, tmp_path, cli):
    (scans / "a.png").rename(scans / "x")
    (scans / "b.png").rename(scans / "a.png")
    (scans / "x").rename(scans / "b.png")
    cli("export", scans, "--format", "png", "--approved", "--out", tmp_path / "out")
    np.testing.assert_array_equal(read_png(tmp_path / "out/a.artefacts.png"), create_mask(LEFT))
    np.testing.assert_array_equal(read_png(tmp_path / "out/b.artefacts.png"), create_mask(OUTLIER))


def test_new_scan_with_reused_name_has_separate_labels(scans):
    (scans / "a.png").rename(scans / "kept.png")
    write_png(scans / "a.png", create_blocks_depth() + 50)
    assert count_artefacts(scans, "a") is None
    write_labels(scans, "a", artefacts=create_mask(RIGHT))
    assert (count_artefacts(scans, "kept"), count_artefacts(scans, "a")) == (20, 2000)


def test_identical_scans_have_separate_labels(scan_directory):
    write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER))
    write_labels(scan_directory, "b", artefacts=create_mask(LEFT))
    (scan_directory / "b.png").rename(scan_directory / "z.png")
    assert [count_artefacts(scan_directory, name) for name in "acz"] == [20, None, 1600]


def test_orphaned_labels_are_listed_until_source_returns(scans, tmp_path, cli):
    (scans / "a.png").rename(tmp_path / "away.png")
    assert "a.png (artefacts)" in cli("info", scans).out
    [lost] = json.loads(cli("info", scans, "--json").out)["labels_without_source"]
    assert (lost["name"], lost["layers"]) == ("a.png", ["artefacts"])
    (tmp_path / "away.png").rename(scans / "sub/back.png")
    assert count_artefacts(scans, "sub/back") == 20


def test_labels_are_outdated_after_rename_and_edit(scans):
    (scans / "a.png").rename(scans / "z.png")
    with Project(scans) as project:
        project.record_moves()
    write_png(scans / "z.png", create_blocks_depth() + 9)
    assert (count_artefacts(scans, "z"), load_stored_labels(scans, "z").outdated_layers) == (20, ["artefacts"])


def test_save_after_rename_follows_source(scans):
    with Project(scans) as project:
        edited = {item: project.labels(item) for item in project if item.stem in ("a", "d")}
        for item, labels in edited.items():
            item.path.rename(item.path.with_stem(f"{item.stem}2"))
            labels.assign_layer("artefacts", create_mask(LEFT, RIGHT), LayerMetadata("drawn"))
            project.save_labels(item, labels)
    assert (count_artefacts(scans, "a2"), count_artefacts(scans, "d2")) == (3600, 3600)


def test_approve_renews_only_one_layer(scans):
    write_labels(scans, "a", parts=create_block_ids())
    write_png(scans / "a.png", create_blocks_depth() + 9)
    with Project(scans) as project:
        item = project.items[0]
        labels = project.read_stored_labels(item)
        LayerEditor(labels, "parts").set_review_status("approved")
        labels.commit_step()
        project.save_labels(item, labels)
    labels = load_stored_labels(scans, "a")
    assert labels.outdated_layers == ["artefacts"]
    labels.undo()
    assert sorted(labels.outdated_layers) == ["artefacts", "parts"]


def test_export_omits_outdated_labels(scans, cli, tmp_path):
    write_png(scans / "a.png", create_blocks_depth() + 9)
    output = cli("export", scans, "--format", "png", "--approved", "--out", tmp_path / "out")
    assert "a.png has outdated artefacts labels: the source has changed" in output.out + output.err
    assert [path.name for path in (tmp_path / "out").glob("*.png")] == ["b.artefacts.png"]


def test_per_scan_unit_follows_rename(scans):
    with Project(scans) as project:
        item = next(item for item in project if item.stem == "d")
        project.get_settings(item).units[project.get_item_key(item)] = 0.0001
        project.save_settings()
    (scans / "d.png").rename(scans / "sub/e.png")
    write_png(scans / "d.png", create_blocks_depth())
    project = Project(scans)
    floors = {item.stem: float(project.read(item).depth[0, 0]) for item in project}
    assert (floors["sub/e"], floors["d"]) == pytest.approx((0.1003, 1.0))
    assert count_artefacts(scans, "sub/e") is None


def test_labels_of_format_1_follow_rename(tmp_path):
    first, second = (shutil.copytree(FIXTURES / name, tmp_path / name) for name in ("project-1", "project-2"))
    (first / "a.png").rename(first / "z.png")
    np.testing.assert_array_equal(load_stored_labels(first, "z").get("parts"), create_block_ids())
    (second / "thing").rename(second / "other")
    (second / "other/1.png").rename(second / "other/1b.png")
    project = Project(second)
    images = project.read_set(project.image_sets[0])
    assert images.turntable
    assert np.argwhere(images.get_mask(1)).tolist() == [[row, column] for row in (2, 3) for column in (3, 4, 5)]


@pytest.mark.parametrize("origin", ["imported", "synthetic"])
def test_import_retains_approved_labels_without_replace(scans, tmp_path, cli, origin):
    write_labels(scans, "a", origin=origin, artefacts=create_mask(OUTLIER))
    write_png(tmp_path / "masks/a.artefacts.png", create_mask(LEFT))
    assert "--replace" in cli("import", scans, tmp_path / "masks", "--approve").out
    assert count_artefacts(scans, "a") == 20
    cli("import", scans, tmp_path / "masks", "--replace")
    assert count_artefacts(scans, "a") == 1600
