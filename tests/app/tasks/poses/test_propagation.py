from dataclasses import replace

import numpy as np
import pytest
import trimesh
from brackets import (
    CAMERA,
    FLOOR_DEPTH,
    POSES,
    SHAPE,
    compute_pose_distance_mm,
    create_resting_pose,
    render_brackets,
    write_cad,
    write_poses,
    write_scan,
)
from objects import compute_iou
from scenes import load_stored_labels

from scanmend import Scan
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.tasks.poses.layer import Pose, create_pose_layer, get_poses
from scanmend.app.tasks.poses.mesh_library import open_mesh_library
from scanmend.app.tasks.poses.propagation import PosePropagator


@pytest.fixture
def library(tmp_path):
    trimesh.creation.box((60, 60, 2)).export(write_cad(tmp_path) / "plate.stl")
    return open_mesh_library(tmp_path)


def create_scan(depth):
    return replace(Scan.from_depth(depth.astype(np.float32), CAMERA), pose=np.eye(4))


def create_source(library, depth, object_name, matrices):
    scan = create_scan(depth)
    poses = [Pose(object_name, matrix, pose_id) for pose_id, matrix in enumerate(matrices, 1)]
    return scan, create_pose_layer(scan, library, poses, LayerMetadata("drawn"))[1]


def create_plate_source(library, top_depth, centre_depths):
    depth = np.full(SHAPE, FLOOR_DEPTH)
    depth[100:140, 140:180] = top_depth
    matrices = [trimesh.transformations.translation_matrix((0, 0, z)) for z in centre_depths]
    return create_source(library, depth, "plate", matrices)


def propagate_poses(library, sources, depth):
    return PosePropagator(library, sources).label_view(create_scan(depth))[1]


def test_label_view_static_scene_keeps_all_poses(library):
    depth = render_brackets(POSES)[0]
    metadata = propagate_poses(library, [create_source(library, depth, "bracket", POSES)], depth)
    assert (list(metadata.classes), metadata.status) == ([1, 2], "approved")


def test_label_view_drops_moved_part(library):
    source = create_source(library, render_brackets(POSES)[0], "bracket", POSES)
    metadata = propagate_poses(library, [source], render_brackets([create_resting_pose(-0.13, 0.06, 60), POSES[1]])[0])
    assert (list(metadata.classes), metadata.status) == ([2], "draft")


def test_label_view_drops_part_under_new_occluder(library):
    depth = render_brackets(POSES)[0]
    source = create_source(library, depth, "bracket", POSES)
    depth[:, :150] = FLOOR_DEPTH - 0.05
    assert list(propagate_poses(library, [source], depth).classes) == [2]


def test_label_view_uses_source_with_same_arrangement(library):
    moved = [create_resting_pose(0, 0.08, 60), POSES[1]]
    sources = [create_source(library, render_brackets(poses)[0], "bracket", poses) for poses in (POSES, moved)]
    poses = get_poses(propagate_poses(library, sources, render_brackets(moved)[0]))
    np.testing.assert_allclose([pose.pose for pose in poses], moved[::-1], atol=1e-9)


def test_label_view_drops_removed_thin_part(library):
    source = create_plate_source(library, FLOOR_DEPTH - 0.002, [FLOOR_DEPTH - 0.001])
    assert not propagate_poses(library, [source], np.full(SHAPE, FLOOR_DEPTH)).classes


@pytest.mark.parametrize("centre_depths", [[0.597], [0.597, 0.599]])
def test_label_view_merges_thin_parts_one_to_one(library, centre_depths):
    """The two views' labels differ by more than half the plate's thickness."""
    sources = [create_plate_source(library, 0.596, np.add(centre_depths, offset)) for offset in (0, 0.0015)]
    assert len(propagate_poses(library, sources, sources[0][0].depth).classes) == len(centre_depths)


@pytest.mark.parametrize("task", ["poses", "parts"])
def test_label_propagates_to_other_posed_view(tmp_path, cad_directory, cli, task):
    camera_to_world = create_resting_pose(0.02, 0.01, 20) @ np.linalg.inv(create_resting_pose(0, 0, 0))
    expected_poses = [np.linalg.inv(camera_to_world) @ pose for pose in POSES]
    directory = write_scan(write_scan(tmp_path / "scans", "a"), "b", expected_poses)
    np.savetxt(directory / "a.pose.txt", np.eye(4))
    np.savetxt(directory / "b.pose.txt", camera_to_world)
    cli("import", directory, write_poses(tmp_path / "ground_truth", "a"), "--cad", cad_directory, "--approve")
    cli("label", directory, "--from", "poses", "--approve")
    cli("label", directory, "--task", task)
    labels, expected_ids = load_stored_labels(directory, "b"), render_brackets(expected_poses)[1]
    assert labels.metadata[task].status == "draft"
    assert labels.metadata[task].classes == {1: "bracket", 2: "bracket"}
    assert all(compute_iou(labels.values[task] == part_id, expected_ids == part_id) > 0.9 for part_id in (1, 2))
    if task == "poses":
        assert compute_pose_distance_mm(get_poses(labels.metadata[task])[0].pose, expected_poses[0]) < 0.1
