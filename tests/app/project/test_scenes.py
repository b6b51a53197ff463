import shutil

import numpy as np
import pytest
from distinct_scans import create_distinct_depth, write_distinct_scans
from scenes import OUTLIER, create_mask, write_labels, write_png

from scanmend import Project
from scanmend.app.editing.mask_editor import MaskEditor
from scanmend.app.project.scenes import group_scenes


def get_scene_names(*directories):
    members = [(project, item) for project in map(Project, directories) for item in project.all_items]
    return sorted(" ".join(members[index][1].stem for index in scene.indices) for scene in group_scenes(members))


def write_pose(path, x=0.0, angle=0.0):
    pose = np.eye(4)
    pose[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    pose[0, 3] = x
    np.savetxt(path, pose)


def test_group_scenes_separates_unrelated_scans(tmp_path):
    write_distinct_scans(tmp_path, "abc")
    assert get_scene_names(tmp_path) == ["a", "b", "c"]


def test_group_scenes_separates_scans_of_fixed_camera(tmp_path):
    for index, name in enumerate(write_distinct_scans(tmp_path, "abc")):
        write_pose(tmp_path / f"{name}.pose.txt", x=0.5 + 0.0002 * index)
    assert get_scene_names(tmp_path) == ["a", "b", "c"]


@pytest.mark.parametrize("motion", ["x", "angle"])
def test_group_scenes_joins_views_of_moving_camera(tmp_path, motion):
    for index, name in enumerate(write_distinct_scans(tmp_path, ["one/a", "one/b", "two/a", "two/b"])):
        write_pose(tmp_path / f"{name}.pose.txt", **{motion: 0.1 * index})
    assert get_scene_names(tmp_path) == ["one/a one/b", "two/a two/b"]


def test_group_scenes_joins_frames_of_bop_scene(tmp_path):
    write_distinct_scans(tmp_path, ["1/depth/0", "1/depth/1", "other/0", "other/1"])
    (tmp_path / "1/scene_camera.json").write_text("{}")
    assert get_scene_names(tmp_path) == ["1/depth/0 1/depth/1", "other/0", "other/1"]


def test_group_scenes_joins_propagated_labels_with_their_source(tmp_path):
    write_distinct_scans(tmp_path, ["one/a", "one/b", "two/a", "two/b"])
    write_labels(tmp_path, "one/a", origin="drawn", artefacts=create_mask(OUTLIER))
    write_labels(tmp_path, "one/b", origin="multi-view", artefacts=create_mask(OUTLIER))
    assert get_scene_names(tmp_path) == ["one/a one/b", "two/a", "two/b"]


def test_group_scenes_joins_corrected_views_while_propagated_draft_remains(tmp_path):
    write_distinct_scans(tmp_path, "abc")
    write_labels(tmp_path, "c", origin="multi-view", status="draft", artefacts=create_mask(OUTLIER))
    project = Project(tmp_path)
    assert [scene.indices for scene in group_scenes([(project, item) for item in project.items[:2]])] == [(0, 1)]


def test_group_scenes_joins_near_duplicates_across_projects(tmp_path):
    write_distinct_scans(tmp_path / "first", "ab")
    write_png(tmp_path / "second/copy.png", np.roll(create_distinct_depth(1), 1, axis=1))
    assert get_scene_names(tmp_path / "first", tmp_path / "second") == ["a", "b copy"]


def test_group_scenes_joins_more_duplicates_than_search_candidates(tmp_path):
    for index in range(30):
        write_png(tmp_path / f"{index}.png", np.roll(create_distinct_depth(0), index % 2, axis=1))
    assert len(get_scene_names(tmp_path)) == 1


def test_group_scenes_joins_image_sets_with_common_photo(tmp_path):
    rng = np.random.default_rng(0)
    for name in ("a", "b", "c"):
        for index in range(2):
            write_png(tmp_path / f"{name}/{index}.png", rng.integers(255, size=(8, 8, 3), dtype=np.uint8))
    shutil.copy(tmp_path / "a/0.png", tmp_path / "c/2.png")
    assert get_scene_names(tmp_path) == ["a c", "b"]


def test_group_scenes_keeps_unreadable_scan(tmp_path):
    write_distinct_scans(tmp_path, "a")
    (tmp_path / "b.npy").write_bytes(b"damaged")
    assert get_scene_names(tmp_path) == ["a", "b"]


def test_group_scenes_joins_propagated_labels_after_correction(tmp_path):
    write_distinct_scans(tmp_path, "ab")
    write_labels(tmp_path, "b", origin="multi-view", artefacts=create_mask(OUTLIER))
    with Project(tmp_path) as project:
        labels = project.read_stored_labels(project.items[1])
        MaskEditor(labels, "artefacts", editable_mask=np.ones(labels.shape, bool)).paint_pixels(np.array([0]), 255)
        labels.commit_step()
        project.save_labels(project.items[1], labels)
    assert Project(tmp_path).read_metadata(project.items[1])["artefacts"].origin == "drawn"
    assert get_scene_names(tmp_path) == ["a b"]
