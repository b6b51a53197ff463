"""Pins apply to whole scenes, in every export and evaluation."""

import json
import shutil

import h5py
import numpy as np
import pytest
import yaml
from distinct_scans import write_distinct_scans
from scenes import OUTLIER, create_block_ids, create_mask, write_labels

from scanmend import Project, ScanmendError
from scanmend.app.project.splits import assign_splits, find_pinned_splits
from scanmend.app.utils.progress import ignore_progress
from scanmend.app.workflows.learn_from_views import prepare_views


def create_scenes(directory, scene_count, view_count):
    """Return a project with one directory of posed views for each scene, with names such as `3/0`."""
    names = [f"{scene}/{view}" for scene in range(scene_count) for view in range(view_count)]
    for index, name in enumerate(write_distinct_scans(directory, names)):
        pose = np.eye(4)
        pose[0, 3] = 0.1 * index
        np.savetxt(directory / f"{name}.pose.txt", pose)
    return Project(directory)


def test_assign_splits_approximates_fraction_with_whole_scenes(tmp_path):
    project = create_scenes(tmp_path, 10, 2)
    for fraction, expected_count in [(0.01, 2), (0.2, 4), (0.5, 10), (0.99, 18)]:
        selected = [item for item, split in assign_splits(project, project.items, fraction).items() if split != "train"]
        assert len(selected) == expected_count == 2 * len({item.path.parent for item in selected})


def test_pin_applies_to_copy_and_from_outside_opened_path(tmp_path):
    project = create_scenes(tmp_path, 2, 2)
    project.pin_split([project["0/0.png"]], "test")
    shutil.copy(tmp_path / "0/0.png", tmp_path / "copy.png")
    for name, expected in (("0/1.png", "test"), ("copy.png", "test"), ("1/0.png", None)):
        opened = Project(tmp_path / name)
        assert find_pinned_splits([(opened, opened.items[0])]) == [expected]
    views = Project(tmp_path / "0")
    with pytest.raises(ScanmendError, match="pinned to validation or test"):
        prepare_views(views, views.items, refine=False, progress_callback=ignore_progress)


def test_export_and_evaluate_use_split_of_snapshot(tmp_path, cli):
    directory, output = tmp_path / "scans", tmp_path / "out"
    for item in create_scenes(directory, 2, 2):
        write_labels(directory, item.stem, artefacts=create_mask(OUTLIER), parts=create_block_ids())
    cli("split", directory, "1/0.png", "--pin", "test")
    cli("snapshot", directory, "v1")
    options = "--out", output, "--format"
    assert "at least two scenes" in cli("export", directory, "--validation", 0.2, *options, "coco", status=1).err
    cli("split", directory, directory / "1", "--pin", "none")
    assert {row["split"] for row in json.loads(cli("split", directory, "--json").out)["items"]} == {
        "train",
        "validation",
    }

    for name in ("coco", "yolo", "hdf5"):
        cli("export", directory, "--snapshot", "v1", *options, name)
        assert json.loads((output / f"snapshot.{name}.json").read_text())["snapshot"] == "v1"
    for name, scene in (("annotations.json", "0"), ("annotations.train.json", "0"), ("annotations.test.json", "1")):
        assert {image["file_name"].split("/")[1] for image in json.loads((output / name).read_text())["images"]} == {
            scene
        }
    config = yaml.safe_load((output / "data.yaml").read_text())
    assert [{path.name for path in (output / config[key]).iterdir()} for key in ("train", "val", "test")] == [
        {"0"},
        {"0"},
        {"1"},
    ]
    with h5py.File(output / "training-set.h5") as file:
        assert [group.attrs["subset"] for group in file.values()] == ["train", "train", "test", "test"]
    cli("export", directory, *options, "hdf5")
    assert not (output / "snapshot.hdf5.json").exists()

    arguments = "--task", "artefacts", "--model", "components", "--split", "test", "--json"
    scores = json.loads(cli("evaluate", directory, "--snapshot", "v1", *arguments).out)
    assert (scores["snapshot"], [row["name"] for row in scores["items"]]) == ("v1", ["1/0.png", "1/1.png"])
