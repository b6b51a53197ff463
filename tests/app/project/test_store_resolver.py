"""A scan has the same labels, settings and lock whichever path was opened."""

import pytest
from scenes import LEFT, OUTLIER, create_blocks_depth, create_mask, load_stored_labels, write_labels, write_png

from scanmend import Project, ScanmendError
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.project.classes import assign_class_colours
from scanmend.app.project.item_locks import ItemLockedError


@pytest.fixture
def nested(tmp_path):
    for number, name in enumerate(("a", "d2/x", "d3/y")):
        write_png(tmp_path / f"s/{name}.png", create_blocks_depth() + number)
    return tmp_path / "s"


def test_subdirectory_shares_lock_and_store(nested, tmp_path):
    (tmp_path / "link").symlink_to(nested / "d2")
    with Project(nested) as project:
        project.acquire_lock(project["d2/x.png"])
        for path in (nested / "d2", nested / "d2/x.png", tmp_path / "link"):
            with pytest.raises(ItemLockedError):
                write_labels(path, "x", artefacts=create_mask(OUTLIER))
    write_labels(tmp_path / "link", "x", artefacts=create_mask(OUTLIER))
    assert load_stored_labels(nested, "d2/x").get("artefacts").any()
    assert list(nested.rglob(".scanmend")) == [nested / ".scanmend"]


def test_parent_shares_lock_of_nested_project(nested):
    with Project(nested / "d2") as inner:
        inner.acquire_lock(inner.items[0])
        with pytest.raises(ItemLockedError):
            write_labels(nested, "d2/x", artefacts=create_mask(OUTLIER))
        assert not (nested / ".scanmend").exists()
    with Project(nested) as outer:
        outer.acquire_lock(outer["d2/x.png"])
        with pytest.raises(ItemLockedError):
            write_labels(nested / "d2", "x", artefacts=create_mask(OUTLIER))


def test_put_uses_store_created_after_opening(nested):
    with Project(nested) as project:
        item = next(item for item in project if item.stem == "d2/x")
        assert project.read_metadata(item) == {}
        write_labels(nested / "d2", "x", artefacts=create_mask(OUTLIER))
        project.replace_layers(item, {"artefacts": (create_mask(LEFT), LayerMetadata("drawn"))}, overwrite=True)
    labels = load_stored_labels(nested / "d2", "x")
    assert labels.get("artefacts").sum() == 1600 * 255
    labels.undo()
    assert labels.get("artefacts").sum() == 20 * 255


@pytest.mark.parametrize("saved_in", ["", "d2"])
@pytest.mark.parametrize("opened", ["..", "", "d2", "d2/x.png"])
def test_settings_apply_from_any_opened_path(nested, saved_in, opened):
    with Project(nested / saved_in) as project:
        project.settings.units["*"] = 0.0001
        project.settings.cameras["*"] = (300, 300, 80, 60)
        project.settings.colours = {"washer": "#111111", "axle": "#222222"}
        project.save_settings()
    project = Project(nested / opened)
    scan = project.read(next(item for item in project if item.name.endswith("x.png")))
    assert (scan.depth[0, 0], scan.camera.fx) == (pytest.approx(0.1001), 300)
    assert list(assign_class_colours(project)) == ["washer", "axle"]


def test_record_moves_transfers_labels_between_stores(nested):
    write_labels(nested / "d2", "x", artefacts=create_mask(OUTLIER))
    write_labels(nested / "d3", "y", artefacts=create_mask(LEFT))
    (nested / "d2/x.png").rename(nested / "d3/x.png")
    with Project(nested) as project:
        project.record_moves()
        assert project.list_orphaned_labels() == []
    assert load_stored_labels(nested / "d3", "x").get("artefacts").sum() == 20 * 255


@pytest.mark.parametrize("edited_before", [False, True])
def test_save_follows_renamed_directory(nested, tmp_path, edited_before):
    with Project(nested) as project:
        item = project.items[0]
        labels = project.labels(item)
        labels.assign_layer("artefacts", create_mask(OUTLIER), LayerMetadata("drawn"))
        if edited_before:
            project.acquire_lock(item)
            project.save_labels(item, labels)
        nested.rename(tmp_path / "t")
        labels.assign_layer("artefacts", create_mask(LEFT), LayerMetadata("drawn"))
        project.save_labels(item, labels)
        if not edited_before:
            project.acquire_lock(item)
        with pytest.raises(ItemLockedError):
            write_labels(tmp_path / "t", "a", artefacts=create_mask(OUTLIER))
    assert not nested.exists()
    assert load_stored_labels(tmp_path / "t", "a").get("artefacts").sum() == 1600 * 255


def test_save_does_not_recreate_moved_directory(nested, tmp_path):
    with Project(nested) as project:
        item = project.items[0]
        labels = project.labels(item)
        project.save_labels(item, labels)
        (tmp_path / "far").mkdir()
        nested.rename(tmp_path / "far/s")
        labels.assign_layer("artefacts", create_mask(LEFT), LayerMetadata("drawn"))
        with pytest.raises(ScanmendError, match="moved"):
            project.save_labels(item, labels)
        assert not nested.exists()
        (tmp_path / "far/s").rename(nested)
        project.save_labels(item, labels)
    assert load_stored_labels(nested, "a").get("artefacts").any()


def test_save_settings_merges_concurrent_changes(nested):
    with Project(nested) as first:
        with Project(nested) as second:
            second.settings.units["*"] = 0.0001
            second.settings.colours["bolt"] = "#222222"
            second.save_settings()
        first.settings.colours = {"nut": "#111111"}
        first.save_settings()
    settings = Project(nested).settings
    assert (settings.units, list(settings.colours)) == ({"*": 0.0001}, ["bolt", "nut"])
