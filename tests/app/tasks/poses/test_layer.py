import numpy as np
from trimesh.transformations import translation_matrix

from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.tasks.poses.layer import Pose, get_poses, replace_poses, sort_by_picking_order
from scanmend.app.tasks.poses.mesh_library import open_mesh_library


def test_sort_by_picking_order_ranks_visibility_before_depth(cad_directory):
    poses = [
        Pose("bracket", translation_matrix((0, 0, depth)), instance_id, visible=visible_fraction)
        for instance_id, depth, visible_fraction in [(1, 0.4, 0.5), (2, 0.6, 1.0), (3, 0.5, 0.92)]
    ]
    assert [pose.id for pose in sort_by_picking_order(poses, open_mesh_library(cad_directory))] == [3, 2, 1]


def test_replace_poses_round_trips_stored_keys():
    attributes = {7: {"pose": np.eye(4).tolist(), "visible": 0.5, "residual_m": 0.002, "score": 0.75}}
    [pose] = get_poses(LayerMetadata("imported", classes={7: "bracket"}, attributes=attributes))
    assert (pose.object, pose.id, pose.score, pose.visible, pose.residual_m) == ("bracket", 7, 0.75, 0.5, 0.002)
    assert replace_poses(LayerMetadata("imported"), [pose]).attributes == attributes
