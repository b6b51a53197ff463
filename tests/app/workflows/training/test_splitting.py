import numpy as np
import pytest
from distinct_scans import write_distinct_scans

from scanmend import Project, ScanmendError
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.workflows.training.splitting import split_by_items, split_by_scene
from scanmend.app.workflows.training.training_set import TrainingItem


def create_samples(directory, view_counts, get_origin=lambda name: "drawn"):
    """Write one directory of posed views for each of `view_counts`, with names such as `3/0`."""
    names = [f"{scene}/{view}" for scene, view_count in enumerate(view_counts) for view in range(view_count)]
    for index, name in enumerate(write_distinct_scans(directory, names)):
        pose = np.eye(4)
        pose[0, 3] = 0.1 * index
        np.savetxt(directory / f"{name}.pose.txt", pose)
    project = Project(directory)
    return [TrainingItem(project, item, LayerMetadata(get_origin(item.stem), "approved")) for item in project]


def get_scenes(samples):
    return {sample.item.path.parent.name for sample in samples}


@pytest.mark.parametrize(("scene_count", "min_count", "max_count"), [(1, 0, 0), (2, 0, 0), (3, 1, 1), (9, 3, 4)])
def test_split_by_scene_keeps_views_together(tmp_path, scene_count, min_count, max_count):
    samples = create_samples(tmp_path, [3] * scene_count)
    split = split_by_scene(samples)
    assert min_count <= len(split.validation_scenes) <= max_count
    assert not get_scenes(split.training) & get_scenes(split.validation)
    assert len(split.training) + len(split.validation) == len(samples)


def test_split_by_scene_is_stable_as_dataset_grows(tmp_path):
    samples = create_samples(tmp_path, [2] * 40)
    earlier, later = split_by_scene(samples[:60]), split_by_scene(samples)
    assert set(earlier.validation) & set(later.validation)
    assert not set(earlier.training) & set(later.validation)


def test_split_by_scene_is_stable_after_renaming(tmp_path):
    def get_validation_contents(directory):
        project = Project(directory)
        split = split_by_scene([TrainingItem(project, item, LayerMetadata("drawn")) for item in project])
        return sorted(sample.item.path.read_bytes() for sample in split.validation)

    write_distinct_scans(tmp_path / "before", range(12))
    expected = get_validation_contents(tmp_path / "before")
    for index in range(12):
        (tmp_path / f"before/{index}.png").rename(tmp_path / f"before/scan-{20 - index}.png")
    assert expected
    assert get_validation_contents((tmp_path / "before").rename(tmp_path / "after")) == expected


def test_split_by_scene_excludes_scenes_that_parent_saw_one_view_of(tmp_path):
    samples = create_samples(tmp_path, [2] * 9)
    parent_hashes = {sample.get_hash() for sample in samples[:10:2]}
    validation_scenes = get_scenes(split_by_scene(samples, parent_hashes).validation)
    assert len(validation_scenes) >= 3
    assert validation_scenes <= set("5678")


def test_split_by_scene_drops_accepted_predictions_of_validation_scene(tmp_path):
    samples = create_samples(tmp_path, [2] * 4, lambda name: "prediction" if name.endswith("/0") else "drawn")
    split = split_by_scene(samples)
    assert {sample.item.path.stem for sample in split.validation} == {"1"}
    assert not get_scenes(split.training) & get_scenes(split.validation)


def test_split_by_scene_validates_on_real_scenes_only(tmp_path):
    samples = create_samples(tmp_path, [1] * 23, lambda name: "drawn" if int(name[:-2]) < 3 else "synthetic")
    assert {sample.metadata.origin for sample in split_by_scene(samples).validation} == {"drawn"}


def test_split_by_scene_trains_on_dominant_scene(tmp_path):
    for dominant_index in range(3):
        samples = create_samples(tmp_path / str(dominant_index), np.roll([10, 2, 2], dominant_index))
        assert len(split_by_scene(samples).training) >= 10


def test_split_by_items_holds_out_views_of_one_scene(tmp_path):
    samples = create_samples(tmp_path, [4])
    split = split_by_items(samples, [samples[1].item, samples[3].item])
    assert (split.training, split.validation_scenes) == (samples[::2], [samples[1::2]])
    with pytest.raises(ScanmendError, match="no approved labels"):
        split_by_items(samples[:2], [samples[3].item])
    with pytest.raises(ScanmendError, match="at least one"):
        split_by_items(samples[:1], [samples[0].item])


def test_split_obeys_pins_of_whole_scenes(tmp_path):
    samples = create_samples(tmp_path, [2] * 4)
    project = samples[0].project
    project.pin_split([samples.pop(0).item], "test")  # The pinned view itself has no approved labels.
    project.pin_split([project["1/0.png"]], "validation")
    split = split_by_scene(samples)
    assert list(map(get_scenes, (split.test, split.validation, split.training))) == [{"0"}, {"1"}, {"2", "3"}]
    assert get_scenes(split_by_items(samples, [project["2/0.png"]]).training) == {"2", "3"}
    with pytest.raises(ScanmendError, match="test split"):
        split_by_items(samples, [project["0/1.png"]])
    with pytest.raises(ScanmendError, match="at least one for training"):
        split_by_scene(samples[:1])


def test_split_excludes_copy_of_test_item_of_project_without_samples(tmp_path):
    samples = create_samples(tmp_path / "train", [1] * 3)
    (tmp_path / "test").mkdir()
    (tmp_path / "test/copy.png").write_bytes(samples[0].item.path.read_bytes())
    test_project = Project(tmp_path / "test", depth_scale=0.002)
    test_project.pin_split(test_project.items, "test")
    assert split_by_scene(samples, projects=[test_project]).test == samples[:1]
    assert split_by_items(samples, [samples[1].item], projects=[test_project]).training == samples[2:]
