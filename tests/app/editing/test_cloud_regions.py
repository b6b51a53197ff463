import numpy as np
import pytest
from box_cloud import BOX, FLOOR, GHOST, create_box_points

from scanmend.app.core.point_cloud import PointCloud
from scanmend.app.editing import cloud_regions
from scanmend.app.editing.cloud_regions import CloudRegions


@pytest.fixture(scope="module")
def scene():
    points, kinds = create_box_points()
    return CloudRegions(PointCloud.from_points(points, depth_scale=1), np.array([0.5, -1, 2])), points, kinds


def find_point(points, position):
    return int(np.linalg.norm(points - position, axis=1).argmin())


def compute_iou(indices, mask):
    return mask[indices].sum() / (len(indices) + mask.sum() - mask[indices].sum())


def test_select_component_grows_beyond_first_ball(scene, monkeypatch):
    monkeypatch.setattr(cloud_regions, "_BALL_RADII_IN_SPACINGS", (10, 20))
    regions, points, kinds = scene
    assert compute_iou(regions.select_component(int(np.argmax(kinds == GHOST))), kinds == GHOST) == 1
    assert compute_iou(regions.select_component(find_point(points, (0.1, 0.1, 1))), kinds != GHOST) == 1
    region = regions.select_same_label(kinds, int(np.argmax(kinds == BOX)), stop_at_edges=False, include_holes=False)
    assert compute_iou(region, kinds == BOX) == 1


def test_select_convex_segment_includes_hidden_faces_and_excludes_floor(scene):
    regions, points, kinds = scene
    assert compute_iou(regions.select_convex_segment(find_point(points, (0.3, 0.3, 1.2))), kinds == BOX) > 0.85


def test_select_plane_and_smooth_surface_follow_box_top(scene):
    regions, points, kinds = scene
    seed, is_top = find_point(points, (0.3, 0.3, 1.2)), np.isclose(points[:, 2], 1.2, atol=0.003)
    assert compute_iou(regions.select_plane(seed, 3, behind=False), is_top) > 0.99
    assert compute_iou(regions.select_plane(seed, 3, behind=True), points[:, 2] < 1.197) > 0.99
    assert compute_iou(regions.select_smooth_surface(seed, 5, 20), is_top) > 0.6
    assert not (kinds[regions.select_smooth_surface(seed, 5, 20)] == FLOOR).any()
